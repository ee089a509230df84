<?php

declare(strict_types=1);

namespace Redlatch\Tests\Support;

use Closure;
use Redlatch\Client;
use Throwable;

abstract class TestCase extends \PHPUnit\Framework\TestCase
{
    protected Client $client;

    /** A name that no other test has. It is a hash tag, so names made from it share a slot. */
    protected string $name;

    protected function setUp(): void
    {
        $this->client = Stage::client();
        $this->name = '{' . bin2hex(random_bytes(8)) . '}';
    }

    /**
     * @template T of Throwable
     * @param class-string<T> $class
     * @return T
     */
    protected function assertThrows(string $class, Closure $call, string $message = ''): Throwable
    {
        try {
            $call();
        } catch (Throwable $thrown) {
            $this->assertInstanceOf($class, $thrown, (string) $thrown);
            $this->assertStringContainsString($message, $thrown->getMessage());
            return $thrown;
        }
        $this->fail("No $class was thrown.");
    }

    /** The name of the lock's key. */
    protected function key(): string
    {
        return $this->name;
    }

    protected function assertState(string $state): void
    {
        $this->assertSame($state, $this->client->status($this->key())->state);
    }

    protected function assertRemaining(float $least, float $most): void
    {
        $remaining = $this->client->status($this->key())->remaining;
        $this->assertTrue($least < $remaining && $remaining <= $most, "$remaining seconds remain.");
    }

    protected function awaitFree(): void
    {
        Stage::eventually('the lock is free', fn () => $this->client->status($this->key())->state === 'free');
        $this->addToAssertionCount(1);
    }

    protected function awaitWaiters(int $count): void
    {
        Stage::eventually("$count wait", fn () => $this->client->status($this->key())->waiters === $count);
    }

    protected function spawn(string $code): Process
    {
        return Process::php($code, $this->name);
    }
}
