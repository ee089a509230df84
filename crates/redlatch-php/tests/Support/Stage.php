<?php

declare(strict_types=1);

namespace Redlatch\Tests\Support;

use Closure;
use Illuminate\Cache\CacheServiceProvider;
use Illuminate\Config\Repository;
use Illuminate\Container\Container;
use Illuminate\Redis\RedisServiceProvider;
use Illuminate\Support\Facades\Facade;
use Redis;
use Redlatch\Client;
use Redlatch\Laravel\ServiceProvider;
use RuntimeException;

/** The server that the tests were given, as each kind of caller reaches it. */
final class Stage
{
    /** How long to wait for something that should happen. It allows for a loaded machine. */
    public const PATIENCE = 30;

    public static function url(): string
    {
        return getenv('REDLATCH_URL') ?: throw new RuntimeException('Run the tests with scripts/test.');
    }

    public static function port(): int
    {
        return parse_url(self::url(), PHP_URL_PORT);
    }

    public static function client(): Client
    {
        return Client::connect(self::url());
    }

    public static function redis(): Redis
    {
        $redis = new Redis();
        $redis->connect('127.0.0.1', self::port());
        return $redis;
    }

    /** Makes the server look just promoted, and gives a URL for which it is then recovering. */
    public static function promote(): string
    {
        $url = str_replace('grace=0', 'grace=500ms', self::url());
        $client = Client::connect($url);
        $client->synchronized('warm-up', fn () => null);
        $redis = self::redis();
        $redis->rawCommand('REPLICAOF', '127.0.0.1', (string) self::port());
        $redis->rawCommand('REPLICAOF', 'NO', 'ONE');
        return $url;
    }

    /**
     * A Laravel application with the usual prefixes, whose cache stores are "redlatch" and "stock".
     *
     * @param array<string, mixed> $store Settings for the "redlatch" store.
     */
    public static function laravel(array $store = []): Container
    {
        $server = ['host' => '127.0.0.1', 'port' => self::port()];
        $stock = ['driver' => 'redis', 'connection' => 'cache', 'lock_connection' => 'default'];
        $app = Container::setInstance(new Container());
        $app->instance('config', new Repository([
            'cache' => [
                'default' => 'redlatch',
                'prefix' => 'cache',
                'stores' => [
                    'stock' => $stock,
                    'redlatch' => $store + ['driver' => 'redlatch', 'lock_url' => self::url()] + $stock,
                ],
            ],
            'database' => ['redis' => [
                'client' => 'phpredis',
                'options' => ['prefix' => 'app_'],
                'default' => $server + ['database' => 0],
                'cache' => $server + ['database' => 1],
            ]],
        ]));
        foreach ([RedisServiceProvider::class, CacheServiceProvider::class, ServiceProvider::class] as $provider) {
            (new $provider($app))->register();
        }
        $app->alias('cache.store', \Illuminate\Contracts\Cache\Repository::class);
        Facade::clearResolvedInstances();
        Facade::setFacadeApplication($app);
        return $app;
    }

    public static function eventually(string $what, Closure $condition): void
    {
        $deadline = hrtime(true) + self::PATIENCE * 1e9;
        while (!$condition()) {
            hrtime(true) < $deadline ? usleep(5000) : throw new RuntimeException("Gave up waiting until $what.");
        }
    }

    /** Writes a script in which `$client` is connected and `$name` is given, and gives its path. */
    public static function script(string $code, string $name = ''): string
    {
        $path = tempnam(sys_get_temp_dir(), 'script');
        [$autoload, $name] = [var_export(__DIR__ . '/autoload.php', true), var_export($name, true)];
        $prelude = "use Redlatch\\Tests\\Support\\Stage; require $autoload; \$client = Stage::client();";
        file_put_contents($path, "<?php $prelude \$name = $name; $code");
        return $path;
    }
}
