<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** Accounts and their journal. Amounts are in minor units, and a repeated id gets its first answer. */
final class Ledger
{
    public const MAX_AMOUNT = 9007199254740991;

    /** Opens an account, or says false if it exists. */
    public function open(string $account, int $balance = 0, int $overdraft = 0): bool
    {
    }

    /**
     * Moves an amount, and gives the number of its journal entry.
     *
     * @throws InsufficientFundsException|BalanceOverflowException
     */
    public function transfer(string $from, string $to, int $amount, ?string $id = null): int
    {
    }

    /**
     * Makes several debits and credits of the same total, all or none.
     *
     * @param array<string|int, int> $debits Amounts by account.
     * @param array<string|int, int> $credits
     * @throws InsufficientFundsException|BalanceOverflowException
     */
    public function post(array $debits, array $credits, ?string $id = null): int
    {
    }

    /** @throws NotFoundException */
    public function balance(string $account): int
    {
    }

    /** The entries after the one numbered $after. */
    public function journal(int $after = 0, int $count = 1000): JournalPage
    {
    }

    /** Replays the journal and compares the result with every balance. */
    public function verify(): Audit
    {
    }

    /** Drops the entries up to this number, and gives the last number dropped. */
    public function trim(int $through): int
    {
    }

    /** Sets the least time for which an id is remembered; 24 hours by default. */
    public function keepIds(float $seconds): void
    {
    }

    /** The key of the stream of entries, for a consumer group. */
    public function streamKey(): string
    {
    }

    /** Deletes everything, and says whether there was anything. */
    public function delete(): bool
    {
    }
}

/** Consecutive entries. */
class JournalPage
{
    /** @var list<Entry> */
    public readonly array $entries;
    /** The number of the newest that there is. */
    public readonly int $last;
    /** Those up to this number have been dropped. */
    public readonly int $trimmed;
}

/** One change to a ledger. */
class Entry
{
    public readonly int $number;
    public readonly float $time;
    public readonly string $id;
    public readonly bool $isOpening;
    /** @var list<Leg> */
    public readonly array $legs;
}

/** One account's part in an entry. */
class Leg
{
    public readonly string $account;
    /** Negative for a debit. */
    public readonly int $amount;
}

/** What replaying a journal found. */
class Audit
{
    public readonly int $accounts;
    public readonly int $entries;
    /** @var list<string> Empty if all agrees. */
    public readonly array $problems;
}

/** An account would go past its overdraft. */
class InsufficientFundsException extends RedlatchException
{
    public readonly string $account;
    public readonly int $balance;
}

/** An account would have more than Ledger::MAX_AMOUNT. */
class BalanceOverflowException extends RedlatchException
{
    public readonly string $account;
    public readonly int $balance;
}
