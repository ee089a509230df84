<?php

declare(strict_types=1);

namespace Redlatch\Laravel;

use Illuminate\Cache\CacheManager;
use Illuminate\Contracts\Container\Container;
use Illuminate\Support\ServiceProvider as BaseProvider;

/** Adds the `redlatch` cache driver, which takes the settings of the `redis` one. */
final class ServiceProvider extends BaseProvider
{
    public function register(): void
    {
        $this->callAfterResolving('cache', function (CacheManager $cache): void {
            $cache->extend('redlatch', function (Container $app, array $config) use ($cache) {
                $connection = $config['connection'] ?? 'default';
                $store = new RedisStore(
                    $app->make('redis'),
                    (string) ($config['prefix'] ?? $app->make('config')->get('cache.prefix')),
                    $connection,
                    Server::configured($app->make('config')->get('database.redis', []), $config),
                    (bool) ($config['renew'] ?? true),
                    $app->make('config')->get('cache.serializable_classes'),
                );
                $store->setLockConnection($config['lock_connection'] ?? $connection);
                return $cache->repository($store, $config);
            });
        });
    }
}
