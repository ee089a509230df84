<?php

declare(strict_types=1);

// cargo bench -p redlatch-php -- [one] [contended] [memory] [--time=SECONDS] [--rounds=N]
//
// Sides take turns within each round, and the tables show the median of the rounds.

use Redlatch\Symfony\Store;
use Redlatch\Tests\Support\Fpm;
use Redlatch\Tests\Support\Stage;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\PersistingStoreInterface;
use Symfony\Component\Lock\Store\RedisStore;

require __DIR__ . '/../tests/Support/autoload.php';

[$settings, $wanted] = [['time' => 2.0, 'rounds' => 5], []];
foreach (array_slice($argv, 1) as $argument) {
    if (preg_match('/^--(time|rounds)=([\d.]+)$/', $argument, $match) && $match[2] >= 0.1) {
        $settings[$match[1]] = (float) $match[2];
    } elseif (in_array($argument, ['one', 'contended', 'memory'], true)) {
        $wanted[] = $argument;
    } else {
        fwrite(STDERR, "Unknown argument $argument; give one, contended, memory, --time=SECONDS or --rounds=N.\n");
        exit(2);
    }
}
['time' => $time, 'rounds' => $rounds] = $settings;
$now = fn (): float => hrtime(true) / 1e9;

// Each side connects, and gives a function that waits for a lock, does some work and releases it.
$symfony = function (PersistingStoreInterface $store): Closure {
    $factory = new LockFactory($store);
    return function (string $name, Closure $work) use ($factory): void {
        $lock = $factory->createLock($name);
        $lock->acquire(blocking: true);
        $work();
        $lock->release();
    };
};
$laravel = function (string $store): Closure {
    $cache = Stage::laravel()['cache']->store($store)->getStore();
    return fn (string $name, Closure $work) => $cache->lock($name, 300)->block(600, $work);
};
$sides = [
    'Redlatch' => fn () => Stage::client()->synchronized(...),
    'Symfony on phpredis' => fn () => $symfony(new RedisStore(Stage::redis())),
    'Laravel on phpredis' => fn () => $laravel('stock'),
    'Symfony on Redlatch' => fn () => $symfony(new Store(Stage::client())),
    'Laravel on Redlatch' => fn () => $laravel('redlatch'),
];

$compare = function (string $title, array $columns, Closure $turn) use ($sides, $rounds): void {
    $turns = array_map(fn () => array_map($turn, $sides), range(1, (int) ceil($rounds)));
    $median = function (string $side, int $column) use ($turns): float {
        $figures = array_column(array_column($turns, $side), $column);
        sort($figures);
        return $figures[intdiv(count($figures), 2)];
    };
    echo "\n### $title\n\n| | ", implode(' | ', $columns), " | first row ÷ this |\n";
    echo '|---|', str_repeat('---:|', count($columns) + 1), "\n";
    foreach (array_keys($sides) as $side) {
        $figures = array_map(fn (int $column) => $median($side, $column), array_keys($columns));
        $cells = array_map(fn (float $figure) => number_format($figure, $figure < 100 ? 1 : 0), $figures);
        printf("| %s | %s | %.2f |\n", $side, implode(' | ', $cells), $median('Redlatch', 0) / $figures[0]);
    }
};

$one = function (Closure $connect) use ($now, $time): array {
    [$locked, $nothing] = [$connect(), fn () => null];
    $locked('warm-up', $nothing);
    for ([$count, $start] = [0, $now()]; $now() - $start < $time; $count++) {
        $locked("lock:$count", $nothing);
    }
    return [$count / ($now() - $start)];
};

$contended = function (Closure $connect) use ($now, $time): array {
    $work = function (float $start) use ($connect, $now, $time): array {
        [$locked, $grants, $worst] = [$connect(), 0, 0.0];
        $locked('warm-up ' . getmypid(), fn () => null);
        usleep((int) max(0, ($start - $now()) * 1e6));
        while (($asked = $now()) < $start + $time) {
            $locked('contended', function () use (&$grants, &$worst, $asked, $start, $now, $time): void {
                $worst = max($worst, min($now(), $start + $time) - $asked);
                $grants += (int) ($now() < $start + $time);
                usleep(1000);
            });
        }
        return [$grants, $worst];
    };
    [$start, $pipes] = [$now() + 0.3, []];
    foreach (range(1, 16) as $worker) {
        [$pipes[], $report] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        if (pcntl_fork() === 0) {
            fwrite($report, json_encode($work($start)));
            exit;
        }
        fclose($report);
    }
    $reports = array_map(fn ($pipe) => json_decode(stream_get_contents($pipe), flags: JSON_THROW_ON_ERROR), $pipes);
    while (pcntl_wait($status) > 0) {
        continue;
    }
    $grants = array_column($reports, 0);
    $even = array_sum($grants) / count($grants);
    $unevenness = max(max($grants) - $even, $even - min($grants)) / $even;
    return [array_sum($grants) / $time, max(array_column($reports, 1)) * 1000, $unevenness * 100];
};

$memory = function (): void {
    $fpm = new Fpm();
    $script = Stage::script('
        $name = "order:" . hrtime(true);
        $client->synchronized($name, fn () => $client->status($name));
        $kept = $client->lock("kept $name");
        try { $again = $client->lock("kept $name", ttl: 0); } catch (Redlatch\InvalidException) { echo getmypid(); }');
    touch($script, time() - 60);
    $worker = $fpm->request($script);
    echo "\n### One FPM worker, two locks a request\n\n| requests | own memory, KiB |\n|---:|---:|\n";
    for ($count = 1; $count <= 100_000; $count++) {
        $fpm->request($script) === $worker || throw new RuntimeException('The request failed, or the worker changed.');
        if (in_array($count, [1000, 10_000, 50_000, 100_000], true)) {
            // Not the resident size, in which pages of files that the kernel drops could hide a leak.
            preg_match_all('/(?:RssAnon|VmSwap):\s*(\d+)/', file_get_contents("/proc/$worker/status"), $sizes);
            printf("| %s | %s |\n", number_format($count), number_format(array_sum($sizes[1])));
        }
    }
};

echo 'PHP ', PHP_VERSION, ', phpredis ', phpversion('redis'), ".\n";
echo "Median of $rounds turns of $time s; default settings.\n";
Stage::client()->ready();
foreach ($wanted ?: ['one', 'contended', 'memory'] as $scenario) {
    match ($scenario) {
        'one' => $compare('Lock and unlock, one process', ['per second'], $one),
        'contended' => $compare(
            'One lock held for 1 ms, 16 processes',
            ['grants per second', 'worst wait, ms', 'furthest from an even share, %'],
            $contended,
        ),
        'memory' => $memory(),
    };
}
