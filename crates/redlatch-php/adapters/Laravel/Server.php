<?php

declare(strict_types=1);

namespace Redlatch\Laravel;

use Illuminate\Support\ConfigurationUrlParser;
use InvalidArgumentException;
use Redlatch\Client;
use SensitiveParameter;
use SensitiveParameterValue;

/**
 * Where Laravel's own locks would be: the server, the database and the connection's key prefix.
 *
 * @phpstan-type Options array{prefix?: ?string}
 * @phpstan-type Connection array{
 *     scheme?: ?string, driver?: ?string, host?: ?string, path?: ?string, port?: int|string|null,
 *     username?: ?scalar, password?: ?scalar, database?: int|string|null, prefix?: ?string, options?: Options,
 * }
 * @phpstan-type RedisConfig array{options?: Options, clusters?: array{options?: Options}, ...<string, Connection>}
 * @phpstan-type StoreConfig array{
 *     connection?: ?string, prefix?: ?scalar, renew?: ?scalar,
 *     lock_connection?: ?string, lock_url?: ?string, lock_prefix?: ?scalar,
 * }
 */
final class Server
{
    private readonly SensitiveParameterValue $url;

    public function __construct(#[SensitiveParameter] string $url, public readonly string $prefix = '')
    {
        $this->url = new SensitiveParameterValue($url);
    }

    /**
     * @param RedisConfig $redis The `database.redis` configuration.
     * @param StoreConfig $store The cache store's, whose `lock_url` and `lock_prefix` come first.
     */
    public static function configured(#[SensitiveParameter] array $redis, #[SensitiveParameter] array $store): self
    {
        $name = $store['lock_connection'] ?? $store['connection'] ?? 'default';
        /** @var Connection|null $connection */
        $connection = isset($redis[$name]) ? (new ConfigurationUrlParser())->parseConfiguration($redis[$name]) : null;
        $options = $connection === null ? $redis['clusters']['options'] ?? [] : $connection['options'] ?? [];
        $prefix = $options['prefix'] ?? $redis['options']['prefix'] ?? $connection['prefix'] ?? '';
        if (!isset($store['lock_prefix']) && $prefix !== ($connection['prefix'] ?? $prefix)) {
            // Which of the two wins depends on the version of Laravel.
            throw new InvalidArgumentException(
                "Redis connection [$name] has two prefixes; set the cache store's lock_prefix to the one its keys have."
            );
        }
        $url = ($store['lock_url'] ?? '') ?: self::url($connection) ?? throw new InvalidArgumentException(
            "Redis connection [$name] is not a single server; set the cache store's lock_url."
        );
        if (!isset($store['lock_prefix']) && $prefix !== '' && preg_match('/[?&]prefix=/', $url) === 1) {
            throw new InvalidArgumentException(
                "Redis connection [$name] has a prefix already; take prefix out of lock_url, or set lock_prefix."
            );
        }
        return new self($url, (string) ($store['lock_prefix'] ?? $prefix));
    }

    public function client(): Client
    {
        return Client::connect((string) $this->url->getValue());
    }

    /** @param Connection|null $connection */
    private static function url(#[SensitiveParameter] ?array $connection): ?string
    {
        $host = $connection['path'] ?? $connection['host'] ?? null;
        if ($host === null) {
            return null;
        }
        [$user, $password] = [(string) ($connection['username'] ?? ''), (string) ($connection['password'] ?? '')];
        $login = $password === '' ? '' : rawurlencode($user) . ':' . rawurlencode($password) . '@';
        $database = (int) ($connection['database'] ?? 0);
        [$scheme, $host] = str_contains($host, '://')
            ? explode('://', $host, 2)
            : [$connection['scheme'] ?? $connection['driver'] ?? 'tcp', $host];
        if (str_starts_with($host, '/')) {
            return "redis+unix://$login" . strtr(rawurlencode($host), ['%2F' => '/']) . "?db=$database";
        }
        $scheme = in_array($scheme, ['tls', 'ssl', 'rediss'], true) ? 'rediss' : 'redis';
        $host = str_contains($host, ':') ? '[' . trim($host, '[]') . ']' : $host;
        return "$scheme://$login$host:" . ($connection['port'] ?? 6379) . "/$database";
    }
}
