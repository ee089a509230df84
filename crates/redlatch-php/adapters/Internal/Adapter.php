<?php

declare(strict_types=1);

namespace Redlatch\Internal;

use Closure;
use Redlatch\Client;
use Redlatch\RecoveringException;

/**
 * What the Symfony and Laravel adapters have in common.
 *
 * @internal
 */
final class Adapter
{
    public const SHORTEST_TTL = 0.001;
    public const LONGEST_TTL = 365 * 86400.0;

    /** Both frameworks take any positive time. */
    public static function ttl(float $seconds): float
    {
        return max(self::SHORTEST_TTL, min($seconds, self::LONGEST_TTL));
    }

    /**
     * Waits out a server's grace period. The frameworks' only other answer is "someone else has
     * it", on which callers skip their work.
     *
     * @template T
     * @param Closure(): T $ask
     * @return T
     */
    public static function whenReady(Client $client, Closure $ask): mixed
    {
        while (true) {
            try {
                return $ask();
            } catch (RecoveringException) {
                $client->ready();
            }
        }
    }
}
