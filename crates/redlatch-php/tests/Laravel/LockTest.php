<?php

declare(strict_types=1);

namespace Redlatch\Tests\Laravel;

use DomainException;
use Illuminate\Bus\UniqueLock;
use Illuminate\Console\Scheduling\CacheEventMutex;
use Illuminate\Console\Scheduling\Event;
use Illuminate\Contracts\Cache\LockTimeoutException;
use Illuminate\Queue\Middleware\WithoutOverlapping;
use Illuminate\Support\Facades\Cache;
use InvalidArgumentException;
use Redlatch\Laravel\Server;
use Redlatch\Tests\Support\Process;
use Redlatch\Tests\Support\Stage;
use Redlatch\Tests\Support\TestCase;

final class LockTest extends TestCase
{
    protected function setUp(): void
    {
        parent::setUp();
        Stage::laravel();
    }

    protected function key(): string
    {
        return "app_cache:$this->name";
    }

    /** @return iterable<string, array{string}> */
    public static function stores(): iterable
    {
        yield 'Redlatch' => ['redlatch'];
        yield "Laravel's own, as the reference" => ['stock'];
    }

    /** @dataProvider stores */
    public function testTheSameOwnerCannotAcquireTwiceAndOnlyItReleases(string $store): void
    {
        $as = fn (string $owner) => Cache::store($store)->lock($this->name, 600, $owner);
        $lock = $as("a:\xff");
        $this->assertSame([true, false, false], [$lock->get(), $lock->get(), $as("a:\xff")->get()]);
        $this->assertSame([false, false], [$as('b')->release(), $as('')->release()]);
        $this->assertTrue((fn () => $this->isOwnedByCurrentProcess())->call($as("a:\xff")));
        $this->assertSame([true, false], [$lock->release(), $lock->release()]);
    }

    /** @dataProvider stores */
    public function testALockOutlivesItsObjectAndIsRestoredByItsOwner(string $store): void
    {
        $lock = Cache::store($store)->lock($this->name, 600);
        $lock->get();
        $owner = $lock->owner();
        unset($lock);
        $this->assertRemaining(500, 600);
        $this->assertTrue(Cache::store($store)->restoreLock($this->name, $owner)->release());
        $this->assertState('free');

        Cache::store($store)->lock($this->name, 1)->get();
        $this->awaitFree();
    }

    /** @dataProvider stores */
    public function testACallbackHoldsTheLockUntilItReturnsOrThrows(string $store): void
    {
        $lock = fn () => Cache::store($store)->lock($this->name, 600);
        $this->assertSame([false], $lock()->get(fn () => [$lock()->get()]));
        $this->assertThrows(DomainException::class, fn () => $lock()->block(1, fn () => throw new DomainException()));
        $this->assertTrue($lock()->block(1));
        $this->assertThrows(LockTimeoutException::class, fn () => $lock()->block(0));
        $lock()->forceRelease();
        $this->assertState('free');
    }

    /** @dataProvider stores */
    public function testJobsDoNotOverlapAndUniqueOnesStayLockedUntilForced(string $store): void
    {
        Cache::setDefaultDriver($store);
        [$middleware, $job, $runs] = [(new WithoutOverlapping($this->name))->dontRelease(), new \stdClass(), 0];
        $run = function () use (&$run, &$runs, $middleware, $job): void {
            $middleware->handle($job, function () use ($run, &$runs): void {
                ++$runs < 5 && $run();
            });
        };
        $run();
        $run();
        $this->assertSame(2, $runs);

        [$unique, $job->uniqueId] = [new UniqueLock(Cache::store()), $this->name];
        $this->assertSame([true, false], [$unique->acquire($job), $unique->acquire($job)]);
        Cache::lock("laravel_unique_job:stdClass$this->name")->forceRelease();
        $this->assertTrue($unique->acquire($job));

        $mutex = new CacheEventMutex(Cache::getFacadeRoot());
        $event = (new Event($mutex, $this->name))->withoutOverlapping();
        $this->assertSame([true, false], [$mutex->create($event), $mutex->create($event)]);
    }

    public function testTheCacheIsTheSameAsBefore(): void
    {
        Cache::store('stock')->tags('tag')->put($this->name, ['cached'], 600);
        $this->assertSame(['cached'], Cache::tags('tag')->get($this->name));
    }

    public function testZeroSecondsIsTheLongestTtl(): void
    {
        Cache::lock($this->name)->get();
        $this->assertRemaining(364 * 86400, 365 * 86400);
    }

    public function testALockIsRenewedWhileItsObjectLivesUnlessThatIsTurnedOff(): void
    {
        $renewed = Cache::lock("renewed $this->name", 1.5);
        $renewed->get();
        Stage::laravel(['renew' => false]);
        $lapsing = Cache::lock($this->name, 2);
        $lapsing->get();
        $this->awaitFree();
        $this->assertSame([true, false], [$renewed->lease()->isValid(), $lapsing->release()]);
        $this->assertTrue($renewed->release());
    }

    /** @return iterable<string, array{string, string}> */
    public static function endings(): iterable
    {
        [$get, $fatal] = ['$lock->get() && print "held";', 'trigger_error("fatal", E_USER_ERROR);'];
        yield 'the last line' => [$get, 'exclusive'];
        yield 'a fatal error' => [$get . $fatal, 'free'];
        yield 'an owner that was handed on' => [$get . '$lock->owner();' . $fatal, 'exclusive'];
        yield 'exit in a callback' => ['$lock->get(fn () => exit("held"));', 'free'];
    }

    /** @dataProvider endings */
    public function testALockOutlivesItsScriptOnlyWhenMeantTo(string $code, string $state): void
    {
        $this->assertStringStartsWith('held', $this->worker($code)->output());
        $this->assertState($state);
    }

    public function testBlockedWorkersAreServedInOrder(): void
    {
        $lock = Cache::lock($this->name, 600);
        $lock->get();
        foreach ([1, 2] as $place) {
            $workers[] = $this->worker('$lock->block(60, fn () => print $lock->lease()->fence());');
            $this->awaitWaiters($place);
        }
        $lock->release();
        [$first, $second] = array_map(fn (Process $worker) => (int) $worker->output(), $workers);
        $this->assertTrue(0 < $first && $first < $second);
    }

    public function testOldAndNewWorkersExcludeEachOtherWithNoSettingButTheDriver(): void
    {
        Stage::laravel(['lock_url' => null, 'lock_connection' => 'cache']);
        Cache::getFacadeApplication()['config']['cache.stores.stock.lock_connection'] = 'cache';
        foreach ([['stock', 'redlatch'], ['redlatch', 'stock']] as [$holder, $other]) {
            [$holder, $other] = [Cache::store($holder)->lock($this->name), Cache::store($other)->lock($this->name)];
            $this->assertSame([true, false, false], [$holder->get(), $other->get(), $other->release()]);
            $this->assertSame([true, true], [$holder->release(), $other->get()]);
            $holder->forceRelease();
            $this->assertTrue($holder->get(fn () => true));
        }
    }

    public function testANewWorkerRestoresAnOldWorkersLockButNotTheReverse(): void
    {
        Cache::store('stock')->lock($this->name, 600, 'job')->get();
        $this->assertTrue(Cache::restoreLock($this->name, 'job')->release());
        $this->assertTrue(Cache::lock($this->name, 600, 'job')->get());
        $this->assertFalse(Cache::store('stock')->restoreLock($this->name, 'job')->release());
    }

    public function testAGracePeriodIsWaitedOut(): void
    {
        Stage::laravel(['lock_url' => Stage::promote()]);
        $this->assertTrue(Cache::lock($this->name, 600)->get());
    }

    public function testTheServerComesFromLaravelsSettings(): void
    {
        $user = bin2hex($this->name);
        Stage::redis()->rawCommand('ACL', 'SETUSER', $user, 'on', '>p@ss/?', '~*', '&*', '+@all');
        $url = "tcp://$user:p%40ss%2F%3F@127.0.0.1:" . Stage::port() . '/3';
        $server = Server::configured(['default' => ['url' => $url, 'options' => ['prefix' => 'own_']]], []);
        $server->client()->status($this->name);
        $this->assertSame('own_', $server->prefix);
        $this->assertMatchesRegularExpression("/ db=3 .* user=$user /", Stage::redis()->rawCommand('CLIENT', 'LIST'));
        $this->assertStringNotContainsString('p%40ss', print_r($server, true));

        $refused = fn (array $redis) => fn () => Server::configured($redis, []);
        $this->assertThrows(InvalidArgumentException::class, $refused(['clusters' => ['default' => []]]), 'lock_url');
        $twice = ['options' => ['prefix' => 'a'], 'default' => ['host' => '127.0.0.1', 'prefix' => 'b']];
        $this->assertThrows(InvalidArgumentException::class, $refused($twice), 'lock_prefix');

        $prefixed = ['default' => ['url' => $url, 'prefix' => 'a']];
        $this->assertSame('a', Server::configured($prefixed, ['lock_url' => ''])->prefix);
        $doubled = fn () => Server::configured($prefixed, ['lock_url' => Stage::url() . '&prefix=a']);
        $this->assertThrows(InvalidArgumentException::class, $doubled, 'a prefix already');
    }

    private function worker(string $code): Process
    {
        return $this->spawn('$lock = Stage::laravel()["cache"]->lock($name, 600);' . $code);
    }
}
