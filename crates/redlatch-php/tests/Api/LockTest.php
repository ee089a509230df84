<?php

declare(strict_types=1);

namespace Redlatch\Tests\Api;

use DomainException;
use Fiber;
use Redlatch\BusyException;
use Redlatch\InvalidException;
use Redlatch\Lease;
use Redlatch\LeaseSet;
use Redlatch\LostException;
use Redlatch\Tests\Support\Stage;
use Redlatch\Tests\Support\TestCase;

final class LockTest extends TestCase
{
    public function testAHeldLockIsBusyForOthersAndFencesRise(): void
    {
        $first = $this->client->lock($this->name, label: 'first');
        $this->assertNull($this->client->tryLock($this->name, reentrant: false));
        $this->assertThrows(
            BusyException::class,
            fn () => $this->client->lock($this->name, wait: 0.05, reentrant: false),
            '(first)',
        );
        $first->release();
        $first->release();
        $this->assertFalse($first->isValid());
        $this->assertGreaterThan($first->fence(), $this->client->lock($this->name)->fence());
        $this->assertState('free');
    }

    public function testSynchronizedGivesTheResultAndReleasesALeaseThatEscapes(): void
    {
        [$lease, $state] = $this->client->synchronized(
            $this->name,
            fn (Lease $lease) => [$lease, $this->client->status($this->name)->state],
        );
        $this->assertSame('exclusive', $state);
        $this->assertState('free');
        $this->assertThrows(LostException::class, $lease->check(...), 'already released');
    }

    public function testSynchronizedReleasesAndPassesOnAnException(): void
    {
        $work = fn (Lease $lease) => throw new DomainException('mine');
        $kept = $this->assertThrows(DomainException::class, fn () => $this->client->synchronized($this->name, $work));
        $this->assertSame('mine', $kept->getMessage());
        $this->assertState('free');
    }

    public function testWorkThatOutlivesItsLeaseIsReported(): void
    {
        $work = fn (Lease $lease) => Stage::eventually('it ends', fn () => !$lease->isValid());
        $run = fn () => $this->client->synchronized($this->name, $work, maxHold: 0.05);
        $this->assertThrows(LostException::class, $run, 'maximum hold time');
    }

    public function testReentryIsCounted(): void
    {
        $outer = $this->client->lock($this->name);
        $inner = Stage::client()->lock($this->name, wait: 0);
        $this->assertSame($outer->fence(), $inner->fence());
        $outer->release();
        $this->assertSame([false, true], [$outer->isValid(), $inner->isValid()]);
        $this->assertState('exclusive');
        $inner->release();
        $this->assertState('free');
    }

    public function testTwoFibersAreDifferentOwners(): void
    {
        $holder = new Fiber(fn () => $this->client->synchronized($this->name, function (): void {
            Fiber::suspend($this->client->tryLock($this->name));
        }));
        $this->assertTrue($holder->start()->isValid());
        $other = new Fiber(fn () => Fiber::suspend($this->client->tryLock($this->name)));
        $this->assertNull($other->start());
        $this->assertNull($this->client->tryLock($this->name));
        unset($holder);
        $this->assertState('free');
    }

    public function testANewFiberDoesNotInheritTheLocksOfOneThatEnded(): void
    {
        $try = function (): ?Lease {
            $fiber = new Fiber(fn () => $this->client->tryLock($this->name));
            $fiber->start();
            return $fiber->getReturn();
        };
        $lease = $try();
        $this->assertNull($try());
        $this->assertTrue($lease->isValid());
    }

    public function testReadersShareAndTheLastCanUpgrade(): void
    {
        $first = $this->client->lock($this->name, shared: true);
        $second = $this->client->lock($this->name, wait: 0, shared: true, reentrant: false);
        $this->assertThrows(BusyException::class, $first->upgrade(...));
        $second->release();
        $first->upgrade();
        $this->assertGreaterThan($second->fence(), $first->fence());
        $this->assertSame('exclusive', $first->mode());
        $first->downgrade();
        $this->assertState('shared');
    }

    /** @group not-redlock */
    public function testEachCallTakesPermitsOfItsOwn(): void
    {
        $held = [$this->client->lock($this->name, limit: 3), $this->client->lock($this->name, limit: 3)];
        $this->assertNull($this->client->tryLock($this->name, limit: 3, permits: 2));
        $this->assertTrue($this->client->resize($this->name, 4));
        $held[] = $this->client->lock($this->name, wait: 0, limit: 4, permits: 2);
        $status = $this->client->status($this->name);
        $this->assertSame(['semaphore', 4, 3], [$status->state, $status->limit, $status->holderCount]);
    }

    public function testSeveralLocksAreTakenAllOrNone(): void
    {
        $names = ["b$this->name", $this->name, bin2hex($this->name)];
        $other = $this->client->lock($names[0], reentrant: false);
        $this->assertNull($this->client->tryLockAll($names));
        $this->awaitFree();
        $other->release();

        $leases = $this->client->lockAll($names)->leases();
        $this->assertSame($names, array_map(fn (Lease $lease) => $lease->name(), $leases));
        $this->assertThrows(InvalidException::class, $leases[0]->release(...), 'as a whole');
        $this->assertState('exclusive');
        unset($leases);
        $this->assertState('free');

        $set = $this->client->synchronizedAll($names, function (LeaseSet $set): LeaseSet {
            $set->extend(600);
            $set->check();
            $this->assertRemaining(500, 600);
            return $set;
        });
        $this->assertFalse($set->isValid());
        $this->assertState('free');
    }

    public function testADetachedLeaseIsResumedByItsTokenOrItsLabel(): void
    {
        $token = $this->client->lock($this->name, ttl: 600, label: 'job')->detach();
        $this->assertTrue($this->client->holds($this->name, "$token\r\n"));
        $this->client->resume($this->name, $token)->detachAtEnd();
        $this->assertThrows(LostException::class, fn () => $this->client->resumeLabelled($this->name, 'other'));
        $this->client->resumeLabelled($this->name, 'job')->release();
        $this->assertThrows(LostException::class, fn () => $this->client->resume($this->name, $token));
    }

    public function testALeaseThatIsNotRenewedLapses(): void
    {
        $lease = $this->client->lock($this->name, ttl: 600, renew: false);
        $this->assertEqualsWithDelta(570, $lease->remaining(), 30);
        $lease->extend(1);
        $this->awaitFree();
        $this->assertThrows(LostException::class, $lease->release(...));
    }

    public function testMinHoldOutlastsTheRelease(): void
    {
        $this->assertTrue($this->client->tryLock($this->name, minHold: 600) !== null);
        $this->assertNull($this->client->tryLock($this->name));
    }

    public function testOperatorsSeeAndBreakALockOfAnyBytes(): void
    {
        $name = "\xff\0\n$this->name";
        $lease = $this->client->lock($name, label: "\xfe\0");
        [$status] = $this->client->list("*$this->name");
        [$holder] = $status->holders;
        $this->assertSame([$name, "\xfe\0", getmypid()], [$status->name, $holder->label, $holder->pid]);
        $this->assertSame('exclusive', $this->client->breakLock($name)->state);
        Stage::eventually('the holder is told', fn () => !$lease->isValid());
        $this->assertThrows(LostException::class, $lease->release(...));
    }
}
