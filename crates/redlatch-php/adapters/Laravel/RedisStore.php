<?php

declare(strict_types=1);

namespace Redlatch\Laravel;

use Illuminate\Cache\RedisStore as BaseStore;
use Illuminate\Contracts\Redis\Factory;

/** Laravel's Redis cache store, with Redlatch's locks on the keys that its own would have. */
final class RedisStore extends BaseStore
{
    public function __construct(
        Factory $redis,
        string $prefix,
        string $connection,
        private readonly Server $server,
        private readonly bool $renew = true,
        mixed $serializableClasses = null,
    ) {
        // Only later versions of Laravel have the last parameter, which limits what is unserialised.
        // @mago-expect analysis:too-many-arguments
        parent::__construct($redis, $prefix, $connection, $serializableClasses);
    }

    /**
     * @param string $name
     * @param int|float|null $seconds
     * @param int|string|null $owner
     */
    public function lock($name, $seconds = 0, $owner = null): Lock
    {
        return new Lock(
            $this->server->client(),
            $this->server->prefix . $this->prefix . $name,
            (float) $seconds,
            $owner === null ? null : (string) $owner,
            $this->renew,
            fn (string $owner) => parent::lock($name, 0, $owner),
        );
    }
}
