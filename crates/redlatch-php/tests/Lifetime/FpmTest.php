<?php

declare(strict_types=1);

namespace Redlatch\Tests\Lifetime;

use Redlatch\Tests\Support\Fpm;
use Redlatch\Tests\Support\Stage;
use Redlatch\Tests\Support\TestCase;

final class FpmTest extends TestCase
{
    private static ?Fpm $fpm;

    public static function setUpBeforeClass(): void
    {
        self::$fpm = new Fpm();
    }

    public static function tearDownAfterClass(): void
    {
        self::$fpm = null;
    }

    /** @return iterable<string, array{string, string}> */
    public static function endings(): iterable
    {
        $endings = [
            'the last line' => ['', ''],
            'an exception' => ['throw new Exception("thrown");', 'thrown'],
            'exit' => ['exit("left");', 'left'],
            'a fatal error' => ['trigger_error("fatal", E_USER_ERROR);', 'fatal'],
            'the memory limit' => ['ini_set("memory_limit", "8M"); for (;;) $all[] = [rand()];', 'memory size'],
            'the time limit' => ['posix_kill(getmypid(), ' . SIGPROF . '); for (;;);', 'execution time'],
        ];
        $holds = [
            'a variable' => '$lease = $client->lock($name, ttl: 600); echo "held "; %s',
            'a cycle' => '$all = [$client->lockAll([$name], ttl: 600)]; $all[] = &$all; echo "held "; %s',
            'a callback' => '$client->synchronized($name, function () { echo "held "; %s }, ttl: 600);',
            'a fiber' => '$fiber = new Fiber(fn () => $client->synchronized($name, Fiber::suspend(...), ttl: 600));
                $fiber->start(); (new Fiber(function () { echo "held "; %s }))->start();',
        ];
        foreach ($endings as $ending => [$code, $said]) {
            foreach ($holds as $hold => $template) {
                yield "$ending, held by $hold" => [sprintf($template, $code), $said];
            }
        }
    }

    /** @dataProvider endings */
    public function testALockIsReleasedHoweverTheRequestEnds(string $code, string $said): void
    {
        $worker = $this->request('echo getmypid();');
        $this->assertMatchesRegularExpression("/^held.*$said/s", $this->request($code));
        $this->assertState('free');
        $this->assertSame($worker, $this->request('echo getmypid();'));
    }

    public function testAWorkerKeepsItsConnectionsBetweenRequests(): void
    {
        $redis = Stage::redis();
        $connections = function () use ($redis): int {
            $this->assertSame('ran', $this->request('echo $client->script("return \'ran\'")->run();'));
            return $redis->info('stats')['total_connections_received'];
        };
        Stage::eventually('five requests make no connection', function () use ($connections): bool {
            return count(array_unique(array_map($connections, range(0, 5)))) === 1;
        });
    }

    public function testAWorkerClosesTheClientsThatItUsedLeastRecently(): void
    {
        $this->request('foreach (range(1, 40) as $n) Redlatch\Client::connect(Stage::url() . "&prefix=$n");');
        $info = $this->request('(new ReflectionExtension("redlatch"))->info();');
        $this->assertMatchesRegularExpression('/Clients kept by this process\D+17\b/', $info);
    }

    public function testTheNextRequestIsAnotherOwner(): void
    {
        $this->request('$lease = $client->lock($name, ttl: 600); $lease->detachAtEnd();');
        $this->assertSame('NULL', $this->request('var_dump($client->tryLock($name));'));
    }

    public function testAKilledWorkersLockIsFreeAfterOneTtl(): void
    {
        $this->request('$lease = $client->lock($name, ttl: 2); file_put_contents(sys_get_temp_dir() . "/$name", "held");
            posix_kill(getmypid(), 9);');
        $this->assertStringEqualsFile(sys_get_temp_dir() . "/$this->name", 'held');
        $this->assertLessThanOrEqual(2.0, (float) $this->client->status($this->name)->remaining);
        $this->awaitFree();
    }

    public function testBackendsThatWorkersWouldNotShareAreRefused(): void
    {
        $this->assertStringContainsString('under fpm-fcgi', $this->request('Redlatch\Client::connect("memory:");'));
        $this->assertStringContainsString('relative', $this->request('Redlatch\Client::connect("local:locks");'));
    }

    public function testMetricsAreSummedOverWorkersThatComeAndGo(): void
    {
        $fpm = new Fpm();
        $request = fn (string $code) => $fpm->request(Stage::script($code, $this->name));
        // Each worker uses 60 groups of its own, and is then killed.
        foreach (['a', 'b'] as $worker) {
            $request('$client->synchronized("order:payment:$name", fn () => usleep(20000));
                foreach (range(10, 69) as $n) $client->synchronized("' . $worker . '$n:$name", fn () => 0);
                posix_kill(getmypid(), 9);');
        }
        $text = $request('echo Redlatch\Client::metrics();') . "\n";
        $has = fn (string $sample) => $this->assertStringContainsString("redlatch_$sample\n", $text);
        $has('acquires_total{group="order:payment",outcome="acquired"} 2');
        $has('hold_seconds_bucket{group="order:payment",le="0.01"} 0');
        $has('hold_seconds_bucket{group="order:payment",le="600"} 2');
        $has('hold_seconds_count{group="order:payment"} 2');
        $has('acquires_total{group="other",outcome="acquired"} 21');
        $this->assertSame(101, preg_match_all('/^redlatch_acquires_total/m', $text));
    }

    private function request(string $code): string
    {
        return self::$fpm->request(Stage::script($code, $this->name));
    }
}
