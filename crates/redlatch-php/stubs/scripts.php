<?php

// For editors and type checkers. The extension declares these classes; never load this file.

declare(strict_types=1);

namespace Redlatch;

/** A Lua script, which is sent by its hash. */
final class Script
{
    /**
     * Runs the script. Keys are used as they are, without the client's prefix.
     *
     * @param array<string|int|float> $keys
     * @param array<string|int|float> $args
     * @param Lease|null $guardedBy Run only if the server still lists this lease.
     * @throws ScriptException|LostException|UnknownOutcomeException
     */
    public function run(array $keys = [], array $args = [], ?Lease $guardedBy = null): mixed
    {
    }

    /**
     * Really runs the script, and records what it does.
     *
     * @param array<string|int|float> $keys
     * @param array<string|int|float> $args
     */
    public function trace(array $keys = [], array $args = [], ?Lease $guardedBy = null): Trace
    {
    }

    /**
     * Compiles the script on every primary.
     *
     * @throws ScriptException
     */
    public function preload(): void
    {
    }
}

/** What a script did, and how it ended. */
class Trace
{
    /** @var list<TraceStep> */
    public readonly array $steps;
    /** How many steps followed those that are kept. */
    public readonly int $omitted;
    public readonly mixed $result;
    public readonly ?string $error;
}

/** A command with its reply or error, or else a line from redis.log. */
class TraceStep
{
    /** @var list<string> */
    public readonly array $command;
    public readonly mixed $reply;
    public readonly ?string $error;
    public readonly ?string $log;
}
