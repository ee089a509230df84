<?php

declare(strict_types=1);

namespace Redlatch\Laravel;

use Closure;
use Illuminate\Cache\Lock as BaseLock;
use Illuminate\Contracts\Cache\Lock as LockContract;
use Illuminate\Contracts\Cache\LockTimeoutException;
use Redlatch\BusyException;
use Redlatch\Client;
use Redlatch\Internal\Adapter;
use Redlatch\InvalidException;
use Redlatch\Lease;
use Redlatch\LostException;

/**
 * A Laravel lock. Its owner is kept in the lease's label, where other processes can find it.
 *
 * A Laravel lock outlives its object, so the destructor leaves the lease to lapse. After a fatal
 * error PHP calls no destructor, and the extension releases the lease instead, unless another
 * process may know its owner.
 */
final class Lock extends BaseLock
{
    private const LABEL = 'laravel:';

    private ?Lease $lease = null;

    private bool $isOwnerKnown;

    /** The lock is held for a callback, and ends with it. */
    private bool $isScoped = false;

    /**
     * @param float $seconds The TTL; zero for the longest.
     * @param bool $renew Renew the lock for as long as this object lives.
     * @param (Closure(string): LockContract)|null $stock Gives Laravel's own lock on the same key for
     *     an owner, with which locks that older workers took are released.
     */
    public function __construct(
        private readonly Client $client,
        string $name,
        float $seconds = 0,
        ?string $owner = null,
        private readonly bool $renew = true,
        private readonly ?Closure $stock = null,
    ) {
        // @mago-expect analysis:possibly-invalid-argument -- Laravel only stores it.
        parent::__construct($name, $seconds, $owner);
        $this->isOwnerKnown = $owner !== null;
    }

    public function __destruct()
    {
        if (!$this->isScoped) {
            $this->lease?->detachAtEnd();
        }
    }

    public function acquire(): bool
    {
        return $this->take(0.0, scoped: false);
    }

    /** @param callable|null $callback */
    public function get($callback = null): mixed
    {
        return $this->take(0.0, is_callable($callback)) ? $this->run($callback) : false;
    }

    /**
     * Waits in the lock's queue, where Laravel's own lock polls.
     *
     * @param int|float $seconds
     * @param callable|null $callback
     */
    public function block($seconds, $callback = null): mixed
    {
        $isTaken = $this->take(max(0.0, (float) $seconds), is_callable($callback));
        return $isTaken ? $this->run($callback) : throw new LockTimeoutException();
    }

    public function release(): bool
    {
        [$lease, $this->lease] = [$this->lease, null];
        return ($lease?->isValid() && $this->isReleased(fn () => $lease))
            || $this->isReleased(fn () => $this->client->resumeLabelled($this->name, self::LABEL . $this->owner))
            || (bool) $this->foreign()?->release();
    }

    public function forceRelease(): void
    {
        try {
            $this->client->breakLock($this->name);
        } catch (InvalidException $refusal) {
            ($this->foreign() ?? throw $refusal)->forceRelease();
        }
        $this->lease = null;
    }

    public function owner(): string
    {
        $this->isOwnerKnown = true;
        $this->keepForOthers();
        return $this->owner;
    }

    /** The lease that this object took, for its fence. */
    public function lease(): ?Lease
    {
        return $this->lease;
    }

    /**
     * @return string|null
     * @mago-expect analysis:incompatible-return-type -- Laravel's own locks also give null for no owner.
     */
    protected function getCurrentOwner(): ?string
    {
        $label = $this->client->status($this->name)->holders[0]->label ?? '';
        if (str_starts_with($label, self::LABEL)) {
            return substr($label, strlen(self::LABEL));
        }
        $foreign = $this->foreign();
        return $foreign instanceof BaseLock ? ($foreign->getCurrentOwner() ?: null) : null;
    }

    private function take(float $wait, bool $scoped): bool
    {
        try {
            $this->lease = Adapter::whenReady($this->client, fn () => $this->client->lock(
                $this->name,
                wait: $wait,
                ttl: $this->seconds > 0 ? Adapter::ttl($this->seconds) : Adapter::LONGEST_TTL,
                renew: $this->renew,
                label: self::LABEL . $this->owner,
                reentrant: false,
            ));
        } catch (BusyException) {
            return false;
        }
        $this->isScoped = $scoped;
        $this->keepForOthers();
        return true;
    }

    private function keepForOthers(): void
    {
        if ($this->isOwnerKnown && !$this->isScoped) {
            $this->lease?->detachAtEnd();
        }
    }

    private function run(mixed $callback): mixed
    {
        if (!is_callable($callback)) {
            return true;
        }
        try {
            return $callback();
        } finally {
            $this->release();
        }
    }

    /** @param Closure(): Lease $find */
    private function isReleased(Closure $find): bool
    {
        try {
            Adapter::whenReady($this->client, $find)->release();
            return true;
        } catch (LostException) {
            return false;
        }
    }

    /** Laravel's own lock, if the key is not one of Redlatch's. */
    private function foreign(): ?LockContract
    {
        $isForeign = $this->stock !== null && $this->client->status($this->name)->state === 'foreign';
        return $isForeign ? ($this->stock)($this->owner) : null;
    }
}
