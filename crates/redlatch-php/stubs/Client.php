<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** A connection to a backend. Times are in seconds, and names may hold any bytes. */
final class Client
{
    /** The client for this URL, which is kept from one request to the next. */
    public static function connect(#[\SensitiveParameter] string $url): Client
    {
    }

    /**
     * Waits for a lock, which is held until the lease is released or nothing refers to it.
     *
     * @param float|null $wait How long to wait; null for as long as it takes.
     * @param float|null $ttl How long the lock outlasts its last renewal; null for 10 seconds.
     * @param bool $renew Renew the lease in the background.
     * @param float|null $minHold Keep the lock taken for this long, even if it is released.
     * @param float|null $maxHold End the lease after this long.
     * @param bool $shared Share the lock with other readers.
     * @param int|null $limit Make it a semaphore with this many permits.
     * @param int $permits How many of them to take.
     * @param string|null $label What others see of this holder.
     * @param bool $reentrant Enter a lock that this request or fiber already holds.
     * @throws BusyException|RecoveringException If the wait runs out.
     */
    public function lock(
        string $name,
        ?float $wait = null,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): Lease {
    }

    /**
     * Takes a lock if it is free. Null means busy, and nothing else.
     *
     * @throws RecoveringException
     */
    public function tryLock(
        string $name,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): ?Lease {
    }

    /**
     * Calls $work under a lock, and gives its result.
     *
     * @template T
     * @param callable(Lease): T $work
     * @return T
     * @throws BusyException|RecoveringException If the wait runs out.
     * @throws LostException If the lease did not last to the end of the work.
     */
    public function synchronized(
        string $name,
        callable $work,
        ?float $wait = null,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): mixed {
    }

    /**
     * Waits for several locks, all or none. Callers cannot deadlock, whatever their order.
     *
     * @param array<string|int> $names
     */
    public function lockAll(
        array $names,
        ?float $wait = null,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): LeaseSet {
    }

    /**
     * Takes several locks if all are free.
     *
     * @param array<string|int> $names
     */
    public function tryLockAll(
        array $names,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): ?LeaseSet {
    }

    /**
     * Calls $work under several locks.
     *
     * @template T
     * @param array<string|int> $names
     * @param callable(LeaseSet): T $work
     * @return T
     */
    public function synchronizedAll(
        array $names,
        callable $work,
        ?float $wait = null,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
        bool $shared = false,
        ?int $limit = null,
        int $permits = 1,
        ?string $label = null,
        bool $reentrant = true,
    ): mixed {
    }

    /**
     * Takes over a detached lease, which gets $ttl unless it has longer left.
     *
     * @throws LostException|RecoveringException
     */
    public function resume(
        string $name,
        #[\SensitiveParameter] string $token,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
    ): Lease {
    }

    /**
     * Takes over the exclusive lease that has this label.
     *
     * @throws LostException|RecoveringException
     */
    public function resumeLabelled(
        string $name,
        string $label,
        ?float $ttl = null,
        bool $renew = true,
        ?float $minHold = null,
        ?float $maxHold = null,
    ): Lease {
    }

    /** Waits until the server's grace period, if it is in one, is over. */
    public function ready(): void
    {
    }

    /** Who holds a lock, and how many wait. */
    public function status(string $name): LockStatus
    {
    }

    /**
     * The held locks whose names match a glob.
     *
     * @return list<LockStatus>
     */
    public function list(string $pattern): array
    {
    }

    /** Whether the server lists this token as a holder. */
    public function holds(string $name, #[\SensitiveParameter] string $token): bool
    {
    }

    /**
     * Ends every lease on a lock, and gives it as it was, or null if it was free.
     *
     * @param string|null $value The key's exact value, without which another program's key is left alone.
     */
    public function breakLock(string $name, ?string $value = null): ?LockStatus
    {
    }

    /** Changes the limit of a semaphore, or says false if it is not in use. */
    public function resize(string $name, int $limit): bool
    {
    }

    /**
     * A Lua script.
     *
     * @param string|null $name What errors call it.
     * @param bool $atomic Undo its writes if it fails.
     * @param bool $repeatable Running it twice does no harm, so it is sent again if its answer is lost.
     */
    public function script(
        string $source,
        ?string $name = null,
        bool $atomic = false,
        bool $repeatable = false,
    ): Script {
    }

    /** Stops the script that keeps a server busy, and says whether there was one. */
    public static function killScript(#[\SensitiveParameter] string $url): bool
    {
    }

    /** Prometheus text for the locks, sales and ledgers of all the workers of this FPM master. */
    public static function metrics(): string
    {
    }

    /** The sale of this name, which need not exist yet. */
    public function sale(string $name): Sale
    {
    }

    /** The ledger of this name, which need not exist yet. */
    public function ledger(string $name): Ledger
    {
    }
}
