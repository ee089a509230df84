<?php

declare(strict_types=1);

namespace Redlatch\Symfony;

use Redlatch\Lease;
use Redlatch\LostException;
use SplObjectStorage;
use Symfony\Component\Lock\Key;

/**
 * The leases of one key, and the tokens that stand for them once it is serialised.
 *
 * A store is not told whether its lock releases itself, so a lease that Symfony has not released is
 * left to lapse. After a fatal error PHP calls no destructor, and the extension releases the lease
 * instead, unless the key was serialised for another process.
 *
 * @internal
 */
final class KeyState
{
    /** @var SplObjectStorage<Store, Lease> A key may be in several stores at once. */
    private SplObjectStorage $leases;

    /** @var list<string> */
    private array $tokens = [];

    private bool $isSerialised = false;

    public function __construct()
    {
        // @mago-expect analysis:invalid-property-assignment-value -- an empty one has no types yet.
        $this->leases = new SplObjectStorage();
    }

    public static function of(Key $key): self
    {
        if (!$key->hasState(self::class)) {
            $key->setState(self::class, new self());
        }
        /** @var self */
        return $key->getState(self::class);
    }

    public function lease(Store $store): ?Lease
    {
        return $this->leases[$store] ?? null;
    }

    /** @return list<string> */
    public function tokens(): array
    {
        return $this->tokens;
    }

    public function add(Store $store, Lease $lease): Lease
    {
        if (!in_array($lease->token(), $this->tokens, true)) {
            $this->tokens[] = $lease->token();
        }
        return $this->leases[$store] = $lease;
    }

    public function remove(Store $store): void
    {
        $this->tokens = array_values(array_diff($this->tokens, [$this->lease($store)?->token()]));
        unset($this->leases[$store]);
    }

    /**
     * Lets go of a serialised key's leases, unless they are to be renewed. Another process may
     * prolong them, and a lease that ran out here would be cleared from the server under it.
     */
    public function settle(): void
    {
        foreach ($this->isSerialised ? [...$this->leases] : [] as $store) {
            $lease = $this->leases[$store];
            if ($store->renew) {
                $lease->detachAtEnd();
                continue;
            }
            unset($this->leases[$store]);
            try {
                $lease->detach();
            } catch (LostException) {
                // Its token is of no more use, and the next call finds that out.
            }
        }
    }

    /** @return list<string> */
    public function __serialize(): array
    {
        $this->isSerialised = true;
        $this->settle();
        return $this->tokens;
    }

    /** @param list<string> $tokens */
    public function __unserialize(array $tokens): void
    {
        // @mago-expect analysis:invalid-property-assignment-value -- an empty one has no types yet.
        $this->leases = new SplObjectStorage();
        $this->tokens = $tokens;
        $this->isSerialised = true;
    }

    public function __destruct()
    {
        foreach ($this->leases as $store) {
            $this->leases[$store]->detachAtEnd();
        }
    }
}
