<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** A flash sale. A call with an id that was seen before gets its first answer. Dates are Unix times. */
final class Sale
{
    /**
     * Creates the sale, or says false if it exists.
     *
     * @param float|null $hold How long a reservation may stay unconfirmed.
     */
    public function create(
        int $stock,
        int $perBuyer = 1,
        ?float $hold = null,
        ?float $opens = null,
        ?float $closes = null,
    ): bool {
    }

    /**
     * Sets units aside for a buyer.
     *
     * @throws SoldOutException|LimitReachedException|NotOpenException
     */
    public function reserve(string $buyer, int $quantity = 1, ?string $id = null): Reservation
    {
    }

    /**
     * Makes a reservation final.
     *
     * @throws AlreadyEndedException If it was cancelled or expired first.
     */
    public function confirm(string $id): void
    {
    }

    /**
     * Returns a reservation's units to stock.
     *
     * @throws AlreadyEndedException If it was confirmed first.
     */
    public function cancel(string $id): void
    {
    }

    /** Adds units, and gives the sale's whole stock. */
    public function restock(int $quantity, ?string $id = null): int
    {
    }

    /** The counts and the terms. */
    public function status(): SaleStatus
    {
    }

    /** The events after the one numbered $after. */
    public function events(int $after = 0, int $count = 1000): SalePage
    {
    }

    /** Drops the events up to this number, and gives the last number dropped. */
    public function trim(int $through): int
    {
    }

    /** Sets the least time for which an id is remembered; 24 hours by default. */
    public function keepIds(float $seconds): void
    {
    }

    /** The key of the stream of events, for a consumer group. */
    public function streamKey(): string
    {
    }

    /** Deletes everything, and says whether there was anything. */
    public function delete(): bool
    {
    }
}

/** Units set aside for a buyer. */
class Reservation
{
    public readonly string $id;
    public readonly ?float $expires;
}

/** The first three counts add up to the stock. */
class SaleStatus
{
    public readonly int $available;
    public readonly int $reserved;
    public readonly int $confirmed;
    public readonly int $stock;
    public readonly int $perBuyer;
    public readonly ?float $hold;
    public readonly ?float $opens;
    public readonly ?float $closes;
}

/** One change to a sale. */
class SaleEvent
{
    public readonly int $number;
    public readonly float $time;
    /** @var 'created'|'restocked'|'reserved'|'confirmed'|'cancelled'|'expired' */
    public readonly string $kind;
    public readonly string $id;
    public readonly string $buyer;
    public readonly int $quantity;
}

/** Consecutive events. */
class SalePage
{
    /** @var list<SaleEvent> */
    public readonly array $events;
    /** The number of the newest that there is. */
    public readonly int $last;
    /** Those up to this number have been dropped. */
    public readonly int $trimmed;
}

/** Fewer units are left than were asked for. */
class SoldOutException extends RedlatchException
{
    public readonly int $available;
}

/** The buyer would have more than the sale allows. */
class LimitReachedException extends RedlatchException
{
    public readonly int $limit;
}

/** The sale has not opened, or has closed. */
class NotOpenException extends RedlatchException
{
    /** Null if it has closed. */
    public readonly ?float $opens;
}

/** The reservation ended in another way first. */
class AlreadyEndedException extends RedlatchException
{
    /** @var 'confirmed'|'cancelled'|'expired' */
    public readonly string $ending;
}
