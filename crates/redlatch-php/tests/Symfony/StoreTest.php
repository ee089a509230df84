<?php

declare(strict_types=1);

namespace Redlatch\Tests\Symfony;

use Redlatch\Client;
use Redlatch\Symfony\Store;
use Redlatch\Tests\Support\Process;
use Redlatch\Tests\Support\Stage;
use Redlatch\Tests\Support\TestCase;
use Symfony\Component\Lock\Exception\LockAcquiringException;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\Exception\LockExpiredException;
use Symfony\Component\Lock\Key;
use Symfony\Component\Lock\Lock;
use Symfony\Component\Lock\PersistingStoreInterface;
use Symfony\Component\Lock\Store\CombinedStore;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\Lock\Strategy\UnanimousStrategy;

final class StoreTest extends TestCase
{
    /** @return iterable<string, array{callable(): PersistingStoreInterface}> */
    public static function stores(): iterable
    {
        yield 'Redlatch' => [fn () => new Store(Stage::client())];
        yield "Symfony's own, as the reference" => [fn () => new RedisStore(Stage::redis())];
    }

    /** @dataProvider stores */
    public function testARepeatedSaveIsNotCounted(callable $store): void
    {
        [$lock, $other] = [$this->lock($store()), $this->lock($store())];
        $this->assertSame([true, true, false], [$lock->acquire(), $lock->acquire(), $other->acquire()]);
        $other->release();
        $this->assertSame([true, false], [$lock->isAcquired(), $other->isAcquired()]);
        $lock->release();
        $this->assertSame([false, true], [$lock->isAcquired(), $other->acquire()]);
        unset($other);
        $this->assertState('free');
    }

    /** @dataProvider stores */
    public function testALockIsPromotedAndDemoted(callable $store): void
    {
        [$lock, $other] = [$this->lock($store()), $this->lock($store())];
        $this->assertSame([true, true, false], [$lock->acquireRead(), $other->acquireRead(), $lock->acquire()]);
        $this->assertTrue($lock->isAcquired());
        $other->release();
        $this->assertSame([true, false], [$lock->acquire(), $other->acquireRead()]);
        $this->assertSame([true, true], [$lock->acquireRead(), $other->acquireRead()]);
    }

    /** @dataProvider stores */
    public function testARefreshMayShortenAndTheLockThenLapses(callable $store): void
    {
        $lock = $this->lock($store(), ttl: 600);
        $lock->acquire();
        $this->assertEqualsWithDelta(570, $lock->getRemainingLifetime(), 30);
        $lock->refresh(1);
        $this->awaitFree();
        Stage::eventually('it has expired', $lock->isExpired(...));
        $this->assertFalse($lock->isAcquired());
        $this->assertThrows(LockConflictedException::class, $lock->refresh(...));
        $this->assertTrue($lock->acquire());
    }

    /** @dataProvider stores */
    public function testARefreshThatIsOverAtOnceIsAnExpiry(callable $store): void
    {
        [$store, $key] = [$store(), new Key($this->name)];
        $store->save($key);
        $this->assertThrows(LockExpiredException::class, fn () => $store->putOffExpiration($key, 1e-6));
    }

    /** @dataProvider stores */
    public function testASerialisedKeyWorksOnBothSides(callable $store): void
    {
        $here = new Lock($key = new Key($this->name), $store(), 2, autoRelease: false);
        $here->acquire();
        $there = new Lock(unserialize(serialize($key)), $store(), 600, autoRelease: false);
        $there->refresh();
        Stage::eventually('the first TTL is well past', fn () => $here->getRemainingLifetime() < -0.3);
        $this->assertSame([true, true], [$here->isAcquired(), $there->isAcquired()]);
        $this->assertRemaining(500, 600);
        $there->release();
        $this->assertFalse($here->isAcquired());
        $this->assertState('free');
    }

    public function testALockIsRenewedWhenThatIsAskedFor(): void
    {
        $key = new Key($this->name);
        $lock = new Lock($key, $store = new Store($this->client, renew: true), 1.5);
        $lock->acquire();
        sleep(2);
        $this->assertSame([true, false], [$lock->isAcquired(), $lock->isExpired()]);
        $this->assertSame($this->client->status($this->name)->holders[0]->fence, $store->lease($key)->fence());
        (new Store($this->client))->delete(unserialize(serialize($key)));
        $this->assertFalse($lock->isAcquired());
    }

    /** @return iterable<string, array{string, string}> */
    public static function endings(): iterable
    {
        $fatal = 'trigger_error("fatal", E_USER_ERROR);';
        $lock = '$lock = new Lock($key, $store, autoRelease: %s); $lock->acquire() && print "held";';
        yield 'the last line' => [sprintf($lock, 'true'), 'free'];
        yield 'a fatal error' => [sprintf($lock, 'true') . $fatal, 'free'];
        yield 'no auto-release' => [sprintf($lock, 'false'), 'exclusive'];
        yield 'a serialised key' => [sprintf($lock, 'false') . 'serialize($key);' . $fatal, 'exclusive'];
        yield 'a forked child' => [sprintf($lock, 'true') . 'pcntl_fork() || exit; pcntl_wait($status);
            posix_kill(getmypid(), SIGKILL);', 'exclusive'];
    }

    /** @dataProvider endings */
    public function testALockOutlivesItsScriptOnlyWhenMeantTo(string $code, string $state): void
    {
        $this->assertStringStartsWith('held', $this->worker($code)->output());
        $this->assertState($state);
    }

    public function testBlockedReadersAndWritersAreServedInOrder(): void
    {
        $lock = $this->lock();
        $lock->acquire();
        foreach (['acquire', 'acquireRead', 'acquire'] as $place => $method) {
            $workers[] = $this->worker("\$lock = new Lock(\$key, \$store); \$lock->$method(true); echo hrtime(true);");
            $this->awaitWaiters($place + 1);
        }
        $lock->release();
        [$first, $second, $third] = array_map(fn (Process $worker) => (int) $worker->output(), $workers);
        $this->assertTrue(0 < $first && $first < $second && $second < $third);
    }

    public function testTwoRenewedReadersThatWaitToBePromotedBothGetThere(): void
    {
        $code = '$lock = new Lock($key, new Redlatch\Symfony\Store($client, 1.5, renew: true));
            $lock->acquireRead(); echo "reading\n"; fgets(STDIN); $lock->acquire(true); echo "writing\n";';
        $workers = [$this->worker($code), $this->worker($code)];
        $lines = fn () => array_map(fn (Process $worker) => $worker->line(), $workers);
        $this->assertSame(['reading', 'reading'], $lines());
        array_map(fn (Process $worker) => $worker->say(), $workers);
        $this->assertSame(['writing', 'writing'], $lines());
    }

    public function testOldAndNewWorkersExcludeEachOther(): void
    {
        [$old, $new] = [$this->lock(new RedisStore(Stage::redis())), $this->lock()];
        foreach ([[$old, $new], [$new, $old]] as [$holder, $other]) {
            foreach (['acquire', 'acquireRead'] as $take) {
                $this->assertSame([true, false, false], [$holder->$take(), $other->acquire(), $other->acquireRead()]);
                $other->release();
                $this->assertTrue($holder->isAcquired());
                $holder->release();
            }
        }
    }

    public function testOneKeyCanBeInSeveralStores(): void
    {
        $second = Client::connect(Stage::url() . '&db=1');
        $stores = new CombinedStore([new Store($this->client), new Store($second)], new UnanimousStrategy());
        $lock = $this->lock($stores);
        $states = fn () => [$this->client->status($this->name)->state, $second->status($this->name)->state];
        $this->assertSame([true, ['exclusive', 'exclusive']], [$lock->acquire(), $states()]);
        $lock->release();
        $this->assertSame(['free', 'free'], $states());
    }

    public function testAGracePeriodIsWaitedOutAndAFailureIsNoConflict(): void
    {
        $this->assertTrue($this->lock(new Store(Client::connect(Stage::promote())))->acquire());
        $unusable = new Lock(new Key(str_repeat('x', 2000)), new Store($this->client));
        $this->assertThrows(LockAcquiringException::class, $unusable->acquire(...));
    }

    private function lock(?PersistingStoreInterface $store = null, float $ttl = 300): Lock
    {
        return new Lock(new Key($this->name), $store ?? new Store($this->client), $ttl);
    }

    private function worker(string $code): Process
    {
        return $this->spawn('use Symfony\Component\Lock\{Key, Lock};
            $store = new Redlatch\Symfony\Store($client); $key = new Key($name);' . $code);
    }
}
