<?php

declare(strict_types=1);

namespace Redlatch\Tests\Extension;

use ArgumentCountError;
use Closure;
use Error;
use Exception;
use Redlatch\Client;
use Redlatch\InvalidException;
use Redlatch\Lease;
use Redlatch\RecoveringException;
use Redlatch\RefusedException;
use Redlatch\Tests\Support\Process;
use Redlatch\Tests\Support\Stage;
use Redlatch\Tests\Support\TestCase;
use Redlatch\UnavailableException;
use Redlatch\UnknownOutcomeException;
use ReflectionExtension;
use TypeError;

final class ExtensionTest extends TestCase
{
    public function testTheStubsDescribeTheExtension(): void
    {
        $describe = __DIR__ . '/../Support/describe.php';
        $built = (new Process([PHP_BINARY, $describe]))->output();
        $stubs = new Process(['env', 'PHP_INI_SCAN_DIR=', PHP_BINARY, $describe, ...glob('stubs/*.php')]);
        $this->assertStringContainsString('Redlatch\Client::tryLock(', $built);
        $this->assertSame($built, $stubs->output());
    }

    public function testPhpinfoHasASection(): void
    {
        $set = $this->client->lockAll([$this->name, "$this->name 2"]);
        $this->expectOutputRegex('/Redlatch support => enabled.*Leases held by this request => 2/s');
        (new ReflectionExtension('redlatch'))->info();
        $set->release();
    }

    public function testAnExceptionHasItsFileLineAndTraceButNoPassword(): void
    {
        $url = 'redis://:sesame@127.0.0.1:' . Stage::port();
        $refusal = $this->assertThrows(RefusedException::class, fn () => Client::connect($url));
        $this->assertSame([__FILE__, __LINE__ - 1], [$refusal->getFile(), $refusal->getLine()]);
        $this->assertSame('connect', $refusal->getTrace()[0]['function']);
        $this->assertStringNotContainsString('sesame', $refusal . print_r($refusal->getTrace()[0], true));
    }

    /** @return iterable<array{class-string, string, Closure}> */
    public static function badCalls(): iterable
    {
        $invalid = InvalidException::class;
        yield [TypeError::class, '#1 ($name) must be of type string', fn ($client) => $client->lock(7)];
        yield [TypeError::class, '($work)', fn ($client) => $client->synchronized('x', 'no such function')];
        yield [TypeError::class, '($names)', fn ($client) => $client->lockAll(['x', null])];
        yield [TypeError::class, '($guardedBy)', fn ($client) => $client->script('')->run(guardedBy: $client)];
        yield [TypeError::class, '($debits)', fn ($client) => $client->ledger('x')->post(['a' => 1.5], [])];
        yield [ArgumentCountError::class, 'at least 1', fn ($client) => $client->lock()];
        yield [Error::class, 'Unknown named parameter', fn ($client) => $client->lock('x', max_hold: 1)];
        yield [Error::class, 'readonly', fn ($client) => $client->status('x')->waiters = 1];
        yield [Exception::class, 'not allowed', fn ($client) => serialize($client->lock('x'))];
        yield [$invalid, 'name', fn ($client) => $client->lock('')];
        yield [$invalid, '$wait must be 0 or more', fn ($client) => $client->lock('x', wait: -1)];
        yield [$invalid, '$ttl must be 0 or more', fn ($client) => $client->lock('x', ttl: NAN)];
        yield [$invalid, 'TTL', fn ($client) => $client->lock('x', ttl: INF)];
        yield [$invalid, 'TTL', fn ($client) => $client->lock('x', ttl: 0)];
        yield [$invalid, '$limit must be from', fn ($client) => $client->lock('x', limit: -1)];
        yield [$invalid, 'shared or limit', fn ($client) => $client->lock('x', shared: true, limit: 2)];
        yield [$invalid, 'limit too', fn ($client) => $client->lock('x', permits: 2)];
        yield [$invalid, '32 hexadecimal', fn ($client) => $client->resume('x', 'abc')];
        yield [$invalid, 'UTF-8', fn ($client) => Client::connect("redis://\xff")];
        yield [$invalid, 'nothing keeps', fn ($client) => $client->tryLock('x') ? 'unprotected' : 'busy'];
        yield [$invalid, 'nothing keeps', fn ($client) => $client->tryLockAll(['x']) === null];
        yield [$invalid, 'nothing keeps', fn ($client) => null != $client->tryLock('x')];
        yield [$invalid, 'nothing keeps', fn ($client) => $client->tryLock('x') instanceof Lease];
        yield [$invalid, 'nothing keeps', function ($client): void {
            $client->tryLock('x') ?? throw new Exception('busy');
        }];
        yield [$invalid, 'nothing keeps', function ($client): void {
            $client->tryLock('x') ?: throw new Exception('busy');
        }];
        yield [$invalid, 'nothing keeps', function ($client): void {
            $client->lock('x');
        }];
    }

    /** @dataProvider badCalls */
    public function testABadCallIsRefusedWithItsCause(string $class, string $cause, Closure $call): void
    {
        $this->assertThrows($class, fn () => $call($this->client), $cause);
    }

    public function testArgumentsAreCoercedWithoutStrictTypes(): void
    {
        $script = $this->spawn('$lease = $client->lock(42, ttl: "600", renew: 0); echo json_encode($lease->name());');
        $this->assertSame('"42"', $script->output());
    }

    public function testAnAmountIsNeverRoundedWithoutStrictTypes(): void
    {
        $script = $this->spawn('
            $ledger = $client->ledger($name);
            $ledger->open("a", balance: 1000);
            $ledger->open("b");
            foreach ([12.5, "12.50", 1.15 * 100, "1e2", true, null, "7", 20] as $amount) {
                try {
                    $ledger->transfer("a", "b", $amount);
                } catch (TypeError) {
                    echo "refused ";
                }
            }
            echo $ledger->balance("b");');
        $this->assertSame(str_repeat('refused ', 6) . '27', $script->output());
    }

    public function testAKeptLeaseIsNotMistakenForADiscardedOneOnceOptimised(): void
    {
        $path = Stage::script('
            function run($client, $name) {
                $lease = $client->tryLock("other $name") ?? throw new Exception("busy");
                $third = $client->tryLock("third $name") ?: throw new Exception("busy");
                if ($held = $client->tryLock($name)) {
                    return $client->status($name)->state . " " . $client->status("other $name")->state;
                }
            }
            for ($i = 0; $i < 200; $i++) $states[run($client, $name)] = opcache_is_script_cached(__FILE__);
            echo json_encode($states);', $this->name);
        $settings = ['enable_cli=1', 'file_update_protection=0', 'jit=tracing', 'jit_buffer_size=8M'];
        $script = new Process([PHP_BINARY, ...preg_filter('/^/', '-dopcache.', $settings), $path]);
        $this->assertSame('{"exclusive exclusive":true}', $script->output());
    }

    public function testARecoveringServerIsNotBusy(): void
    {
        $client = Client::connect(Stage::promote());
        $recovering = $this->assertThrows(RecoveringException::class, fn () => $client->tryLock($this->name));
        $this->assertEqualsWithDelta(0.3, $recovering->retryAfter, 0.3);
        $client->ready();
        $this->assertNotNull($client->tryLock($this->name));
    }

    public function testAKeptClientReplacesAConnectionThatWasClosedWhileItWasIdle(): void
    {
        $count = fn () => $this->client->script('return redis.call("INCR", KEYS[1])')->run([$this->name]);
        $this->assertSame(1, $count());
        Stage::redis()->rawCommand('CLIENT', 'KILL', 'TYPE', 'normal');
        usleep(10_000);
        $this->assertSame(2, $count());
    }

    public function testASilentServerIsUnavailableOrLeavesTheOutcomeUnknown(): void
    {
        $client = Client::connect(Stage::url() . '&timeout=1s');
        $sale = $client->sale($this->name);
        $sale->create(stock: 5);
        $redis = Stage::redis();
        $redis->rawCommand('CLIENT', 'PAUSE', '60000', 'WRITE');
        try {
            $unknown = $this->assertThrows(UnknownOutcomeException::class, fn () => $sale->reserve('ann'));
            $this->assertThrows(UnavailableException::class, fn () => $client->tryLock($this->name));
        } finally {
            $redis->rawCommand('CLIENT', 'UNPAUSE');
        }
        $patient = $this->client->sale($this->name);
        $this->assertSame($unknown->id, $patient->reserve('ann', id: $unknown->id)->id);
        $this->assertSame(1, $patient->status()->reserved);
    }
}
