<?php

declare(strict_types=1);

// Connects the side that the second argument names, and gives a function that waits for a lock,
// does some work and releases it.

use Redlatch\Symfony\Store;
use Redlatch\Tests\Support\Stage;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\PersistingStoreInterface;
use Symfony\Component\Lock\Store\RedisStore;

require_once __DIR__ . '/../tests/Support/autoload.php';

$symfony = function (PersistingStoreInterface $store): Closure {
    $factory = new LockFactory($store);
    return function (string $name, Closure $work) use ($factory): void {
        $lock = $factory->createLock($name);
        $lock->acquire(blocking: true);
        $work();
        $lock->release();
    };
};
$laravel = function (string $store): Closure {
    $cache = Stage::laravel()['cache']->store($store)->getStore();
    return fn (string $name, Closure $work) => $cache->lock($name, 300)->block(600, $work);
};

return match ($_SERVER['argv'][2]) {
    'Redlatch' => Stage::client()->synchronized(...),
    'Symfony on phpredis' => $symfony(new RedisStore(Stage::redis())),
    'Laravel on phpredis' => $laravel('stock'),
    'Symfony on Redlatch' => $symfony(new Store(Stage::client())),
    'Laravel on Redlatch' => $laravel('redlatch'),
};
