<?php

declare(strict_types=1);

// SECONDS SIDE: 16 processes each hold one lock for 1 ms, over and over. It prints the grants per
// second, the worst wait in ms, and how far the furthest share is from even, in percent.

$time = (float) $argv[1];
$now = fn (): float => hrtime(true) / 1e9;
$work = function (float $start) use ($now, $time): array {
    [$locked, $grants, $worst] = [require __DIR__ . '/sides.php', 0, 0.0];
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

[$start, $pipes] = [$now() + 0.5, []];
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
echo array_sum($grants) / $time, ' ', max(array_column($reports, 1)) * 1000, ' ', $unevenness * 100;
