<?php

declare(strict_types=1);

namespace Redlatch\Tests\Api;

use Redlatch\AlreadyEndedException;
use Redlatch\BalanceOverflowException;
use Redlatch\InsufficientFundsException;
use Redlatch\InvalidException;
use Redlatch\Ledger;
use Redlatch\LimitReachedException;
use Redlatch\LostException;
use Redlatch\NotFoundException;
use Redlatch\NotOpenException;
use Redlatch\ScriptException;
use Redlatch\SoldOutException;
use Redlatch\Tests\Support\TestCase;

/** @group not-redlock */
final class AtomicTest extends TestCase
{
    public function testAScriptsArgumentsAndRepliesAreData(): void
    {
        $script = $this->client->script('return {KEYS[1], ARGV, 7, false, redis.call("SET", KEYS[1], 1)}');
        $script->preload();
        $this->assertSame(
            [$this->name, ["\xff\0']]", '', '-3', '1.5'], 7, null, 'OK'],
            $script->run([$this->name], ["\xff\0']]", '', -3, 1.5]),
        );
    }

    public function testAnAtomicScriptThatFailsIsUndone(): void
    {
        $script = $this->client->script("redis.call('INCR', KEYS[1])\nerror('no')", name: 'spend', atomic: true);
        $failure = $this->assertThrows(ScriptException::class, fn () => $script->run([$this->name]), '"spend"');
        $this->assertSame(2, $failure->scriptLine);
        $this->assertState('free');

        $trace = $script->trace([$this->name]);
        $this->assertSame([['INCR', $this->name], 1], [$trace->steps[0]->command, $trace->steps[0]->reply]);
        $this->assertSame($failure->getMessage(), $trace->error);
    }

    public function testAGuardedScriptRunsOnlyUnderItsLease(): void
    {
        $lease = $this->client->lock($this->name);
        $count = fn () => $this->client->script('return redis.call("INCR", KEYS[1])')
            ->run(["$this->name:count"], guardedBy: $lease);
        $this->assertSame(1, $count());
        $this->client->breakLock($this->name);
        $this->assertThrows(LostException::class, $count);
    }

    public function testASaleRefusesEachBadOrderInItsOwnWay(): void
    {
        $sale = $this->client->sale($this->name);
        $this->assertThrows(NotFoundException::class, fn () => $sale->reserve('ann'));
        $this->assertTrue($sale->create(stock: 3, perBuyer: 2, hold: 600));
        $this->assertFalse($sale->create(stock: 9));
        $made = $sale->reserve('ann', quantity: 2, id: "\xff1");
        $this->assertEquals($made, $sale->reserve('ann', quantity: 2, id: "\xff1"));
        $this->assertEqualsWithDelta(time() + 600, $made->expires, 60);
        $this->assertSame(2, $this->assertThrows(LimitReachedException::class, fn () => $sale->reserve('ann'))->limit);
        $this->assertSame(1, $this->assertThrows(SoldOutException::class, fn () => $sale->reserve('bo', 2))->available);

        $later = $this->client->sale("$this->name later");
        $later->create(1, opens: $opens = time() + 600.0);
        $this->assertSame($opens, $this->assertThrows(NotOpenException::class, fn () => $later->reserve('bo'))->opens);
    }

    public function testAReservationEndsOnce(): void
    {
        $sale = $this->client->sale($this->name);
        $sale->create(stock: 2);
        $sale->keepIds(3600);
        $sale->confirm($paid = $sale->reserve('ann')->id);
        $sale->cancel($dropped = $sale->reserve('bo')->id);
        $ending = fn ($end, $id) => $this->assertThrows(AlreadyEndedException::class, fn () => $end($id))->ending;
        $this->assertSame('confirmed', $ending($sale->cancel(...), $paid));
        $this->assertSame('cancelled', $ending($sale->confirm(...), $dropped));

        $this->assertSame(7, $sale->restock(5));
        $status = $sale->status();
        $this->assertSame([6, 0, 1, 7], [$status->available, $status->reserved, $status->confirmed, $status->stock]);
        $this->assertSame(3, $sale->trim(3));
        $this->assertSame(['reserved', 'cancelled', 'restocked'], array_column($sale->events()->events, 'kind'));
        $this->assertTrue($sale->delete());
    }

    public function testALedgerMovesMoneyOnceAndNeverOverdraws(): void
    {
        $ledger = $this->client->ledger($this->name);
        $ledger->open("\xff", balance: 100);
        $ledger->open('42', overdraft: 10);
        $ledger->open('full', balance: Ledger::MAX_AMOUNT);
        $entry = $ledger->post(debits: ["\xff" => 30], credits: [42 => 30], id: 'a');
        $this->assertSame($entry, $ledger->transfer("\xff", '42', 30, id: 'a'));

        $poor = $this->assertThrows(InsufficientFundsException::class, fn () => $ledger->transfer('42', "\xff", 41));
        $this->assertSame(['42', 30], [$poor->account, $poor->balance]);
        $this->assertThrows(BalanceOverflowException::class, fn () => $ledger->transfer('42', 'full', 1));
        $this->assertThrows(InvalidException::class, fn () => $ledger->post([42 => 2], ["\xff" => 1]));
        $this->assertSame(70, $ledger->balance("\xff"));
        $legs = $ledger->journal(after: $entry - 1)->entries[0]->legs;
        $this->assertEquals(["\xff" => -30, 42 => 30], array_column($legs, 'amount', 'account'));
        $this->assertSame([3, []], [$ledger->verify()->accounts, $ledger->verify()->problems]);
        $this->assertTrue($ledger->delete());
    }
}
