<?php

declare(strict_types=1);

namespace Redlatch\Laravel;

use Illuminate\Cache\CacheManager;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Redis\Factory;
use Illuminate\Support\ServiceProvider as BaseProvider;

/**
 * Adds the `redlatch` cache driver, which takes the settings of the `redis` one.
 *
 * @phpstan-import-type RedisConfig from Server
 * @phpstan-import-type StoreConfig from Server
 */
final class ServiceProvider extends BaseProvider
{
    public function register(): void
    {
        $this->callAfterResolving('cache', function (CacheManager $cache): void {
            $cache->extend('redlatch', function (Container $app, array $config) use ($cache) {
                /** @var StoreConfig $config */
                $connection = $config['connection'] ?? 'default';
                /** @var Factory $redis */
                $redis = $app->make('redis');
                /** @var Repository $settings */
                $settings = $app->make('config');
                /** @var RedisConfig $connections */
                $connections = $settings->get('database.redis', []);
                $store = new RedisStore(
                    $redis,
                    (string) ($config['prefix'] ?? $settings->get('cache.prefix')),
                    $connection,
                    Server::configured($connections, $config),
                    (bool) ($config['renew'] ?? true),
                    $settings->get('cache.serializable_classes'),
                );
                $store->setLockConnection($config['lock_connection'] ?? $connection);
                // @mago-expect analysis:too-many-arguments -- later versions of Laravel take the second.
                return $cache->repository($store, $config);
            });
        });
    }
}
