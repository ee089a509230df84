<?php

declare(strict_types=1);

namespace Redlatch\Symfony;

use Closure;
use Redlatch\BusyException;
use Redlatch\Client;
use Redlatch\Internal\Adapter;
use Redlatch\Lease;
use Redlatch\LostException;
use Redlatch\RedlatchException;
use Symfony\Component\Lock\BlockingSharedLockStoreInterface;
use Symfony\Component\Lock\BlockingStoreInterface;
use Symfony\Component\Lock\Exception\InvalidTtlException;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\Exception\LockExpiredException;
use Symfony\Component\Lock\Exception\LockStorageException;
use Symfony\Component\Lock\Key;

/** A store for Symfony's Lock component, in place of its RedisStore. */
final class Store implements BlockingStoreInterface, BlockingSharedLockStoreInterface
{
    private const PROMOTION_PAUSE_MICROSECONDS = 20_000;
    private const JUST_NOW_NANOSECONDS = 1_000_000;

    private readonly float $initialTtl;

    /** @var array{string, int}|null The newest lease's token and the time, until a refresh. */
    private ?array $saved = null;

    /**
     * @param float $initialTtl The TTL of a lock until it is first refreshed.
     * @param bool $renew Renew each lock for as long as its key lives.
     */
    public function __construct(
        private readonly Client $client,
        float $initialTtl = 300.0,
        public readonly bool $renew = false,
    ) {
        $this->initialTtl = self::checked($initialTtl);
    }

    public function save(Key $key): void
    {
        $this->ask($key, fn () => $this->acquire($key, shared: false, blocks: false));
    }

    public function saveRead(Key $key): void
    {
        $this->ask($key, fn () => $this->acquire($key, shared: true, blocks: false));
    }

    public function waitAndSave(Key $key): void
    {
        $this->ask($key, fn () => $this->acquire($key, shared: false, blocks: true));
    }

    public function waitAndSaveRead(Key $key): void
    {
        $this->ask($key, fn () => $this->acquire($key, shared: true, blocks: true));
    }

    public function putOffExpiration(Key $key, float $ttl): void
    {
        $this->ask($key, function () use ($key, $ttl): void {
            $lease = $this->find($key) ?? throw new LockConflictedException();
            $lease->check();
            $usable = self::checked($ttl);
            $this->reduceLifetime($key, $ttl);
            try {
                if (!$this->wasJustSaved($lease, $usable)) {
                    $lease->extend($usable);
                }
            } catch (LostException $lost) {
                $key->isExpired() || throw $lost;
            }
            if ($key->isExpired()) {
                $this->release($key);
                throw new LockExpiredException("The \"$key\" lock expired while it was being refreshed.");
            }
            $this->reduceLifetime($key, $lease->remaining());
        });
    }

    public function delete(Key $key): void
    {
        $this->ask($key, fn () => $this->release($key));
    }

    public function exists(Key $key): bool
    {
        $state = KeyState::of($key);
        $lease = $state->lease($this);
        if ($lease !== null && !$lease->isValid()) {
            return false;
        }
        foreach ($lease === null ? $state->tokens() : [$lease->token()] as $token) {
            if ($this->ask($key, fn () => $this->client->holds((string) $key, $token))) {
                return true;
            }
        }
        return false;
    }

    /** The lease behind an acquired key, for its fence. */
    public function lease(Key $key): ?Lease
    {
        return $this->ask($key, fn () => $this->find($key));
    }

    private function acquire(Key $key, bool $shared, bool $blocks): void
    {
        $lease = $this->find($key);
        if ($lease === null || !$this->convert($lease, $shared, $blocks)) {
            $this->release($key);
            $lease = KeyState::of($key)->add($this, $this->client->lock(
                (string) $key,
                wait: $blocks ? null : 0.0,
                ttl: $this->initialTtl,
                renew: $this->renew,
                shared: $shared,
                reentrant: false,
            ));
            $this->saved = [$lease->token(), (int) hrtime(true)];
        }
        $this->reduceLifetime($key, $lease->remaining());
    }

    /**
     * Saves a key that already has a lease, or says false if it must start afresh.
     *
     * Two readers that both wait to be promoted wait for each other. As in Symfony's own store, that
     * lasts only until a read lock's time is up, renewed or not.
     */
    private function convert(Lease $lease, bool $shared, bool $blocks): bool
    {
        $deadline = hrtime(true) + $lease->remaining() * 1e9;
        do {
            try {
                $shared ? $lease->downgrade() : $lease->upgrade();
                $lease->extend($this->initialTtl);
                return true;
            } catch (LostException) {
                return false;
            } catch (BusyException $busy) {
                $blocks ? usleep(self::PROMOTION_PAUSE_MICROSECONDS) : throw $busy;
            }
        } while (hrtime(true) < $deadline);
        return false;
    }

    /** Symfony refreshes a lock as soon as it is saved, by default to the TTL that it already has. */
    private function wasJustSaved(Lease $lease, float $ttl): bool
    {
        [[$token, $time], $this->saved] = [$this->saved ?? ['', 0], null];
        return $ttl === $this->initialTtl
            && $token === $lease->token()
            && hrtime(true) - $time < self::JUST_NOW_NANOSECONDS;
    }

    private function release(Key $key): void
    {
        $lease = $this->find($key);
        if ($lease === null) {
            return;
        }
        KeyState::of($key)->remove($this);
        try {
            $lease->release();
        } catch (LostException) {
            // Deleting a lock that has lapsed is no error in Symfony.
        }
    }

    /** The key's lease in this store, which is resumed if the key came from elsewhere. */
    private function find(Key $key): ?Lease
    {
        $state = KeyState::of($key);
        foreach ($state->lease($this) === null ? $state->tokens() : [] as $token) {
            try {
                // Resuming never shortens a lease, so this asks only for the time to act on it.
                $ttl = $this->renew ? null : 1.0;
                return $state->add($this, $this->client->resume((string) $key, $token, $ttl, $this->renew));
            } catch (LostException) {
                continue;
            }
        }
        return $state->lease($this);
    }

    /** A lock that is renewed has no expiry to report. */
    private function reduceLifetime(Key $key, float $seconds): void
    {
        if (!$this->renew) {
            $key->reduceLifetime($seconds);
        }
    }

    /**
     * @template T
     * @param Closure(): T $call
     * @return T
     */
    private function ask(Key $key, Closure $call): mixed
    {
        try {
            return Adapter::whenReady($this->client, $call);
        } catch (BusyException | LostException $conflict) {
            throw new LockConflictedException($conflict->getMessage(), 0, $conflict);
        } catch (RedlatchException $failure) {
            throw new LockStorageException($failure->getMessage(), 0, $failure);
        } finally {
            KeyState::of($key)->settle();
        }
    }

    private static function checked(float $ttl): float
    {
        return $ttl > 0 ? Adapter::ttl($ttl) : throw new InvalidTtlException("A TTL must be positive, not $ttl.");
    }
}
