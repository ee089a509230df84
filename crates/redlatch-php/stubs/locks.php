<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** A holder's claim on a lock. It is released when nothing refers to it, or when the request ends. */
final class Lease
{
    /** The lock's name. */
    public function name(): string
    {
    }

    /** A number greater than that of every earlier grant of the lock. */
    public function fence(): int
    {
    }

    /** The secret with which another process can check or resume the lease. */
    public function token(): string
    {
    }

    /** @return 'exclusive'|'shared'|'semaphore' */
    public function mode(): string
    {
    }

    /** How long the lease stays valid if nothing renews it. */
    public function remaining(): float
    {
    }

    /** Whether the lease still stands, by this process's clock. */
    public function isValid(): bool
    {
    }

    /** @throws LostException If the lease no longer stands. */
    public function check(): void
    {
    }

    /**
     * Makes the lease end $ttl from now, which may be sooner than before.
     *
     * @throws LostException
     */
    public function extend(float $ttl): void
    {
    }

    /**
     * Turns a shared lease into an exclusive one with a new fence.
     *
     * @throws BusyException If there are other readers.
     */
    public function upgrade(): void
    {
    }

    /** Turns an exclusive lease into a shared one. */
    public function downgrade(): void
    {
    }

    /**
     * Releases the lock. Doing so again does nothing.
     *
     * @throws LostException If the lease had ended, so that the work was not protected to its end.
     */
    public function release(): void
    {
    }

    /**
     * Stops renewing the lease, leaves it held, and gives its token.
     *
     * @throws LostException
     */
    public function detach(): string
    {
    }

    /** Has the lease detached instead of released when this object or the request ends. */
    public function detachAtEnd(): void
    {
    }
}

/** Several leases, which are extended and released together. */
final class LeaseSet
{
    /** @return list<Lease> In the order of their names; a name given twice counts once. */
    public function leases(): array
    {
    }

    /** Whether every lease still stands. */
    public function isValid(): bool
    {
    }

    /** @throws LostException If a lease no longer stands. */
    public function check(): void
    {
    }

    /**
     * Makes every lease end $ttl from now.
     *
     * @throws LostException
     */
    public function extend(float $ttl): void
    {
    }

    /**
     * Releases every lock.
     *
     * @throws LostException If a lease had ended.
     */
    public function release(): void
    {
    }
}

/** One lock at one moment. */
class LockStatus
{
    public readonly string $name;
    /** @var 'free'|'foreign'|'exclusive'|'shared'|'semaphore' */
    public readonly string $state;
    /** A semaphore's. */
    public readonly ?int $limit;
    public readonly ?float $remaining;
    public readonly int $holderCount;
    /** @var list<Holder> At most 100. */
    public readonly array $holders;
    public readonly int $waiters;
    public readonly float $longestWait;
}

/** One holder of a lock. */
class Holder
{
    public readonly string $host;
    public readonly int $pid;
    public readonly string $label;
    public readonly int $fence;
    public readonly int $permits;
    public readonly float $remaining;
}
