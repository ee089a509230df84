<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** The parent of every exception of the extension. */
class RedlatchException extends \RuntimeException
{
}

/** An argument cannot be used. Nothing changed. */
class InvalidException extends RedlatchException
{
}

/** Someone else has the lock, and the wait ran out. */
class BusyException extends RedlatchException
{
}

/** The lease ended before its holder released it. */
class LostException extends RedlatchException
{
}

/** The server may have forgotten live locks, and grants none until its grace period is over. */
class RecoveringException extends RedlatchException
{
    /** The seconds that are left of it. */
    public readonly float $retryAfter;
}

/** The server could not be reached in time. The call had no effect, or is undone. */
class UnavailableException extends RedlatchException
{
}

/** The call was sent and no answer came: it may or may not have taken effect. */
class UnknownOutcomeException extends RedlatchException
{
    /** For a sale or ledger, the id with which repeating the call settles the matter. */
    public readonly ?string $id;
}

/** The server or its settings rule the call out, and trying again will not help. */
class RefusedException extends RedlatchException
{
}

/** There is no such sale, reservation, ledger or account. */
class NotFoundException extends RedlatchException
{
}

/** A script did not compile, or ended with an error. */
class ScriptException extends RedlatchException
{
    /** The line of the Lua source. */
    public readonly ?int $scriptLine;
}
