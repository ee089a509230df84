<?php

declare(strict_types=1);

// Debian's packages of the frameworks are on the include path. Each is loaded when first needed.
spl_autoload_register(function (string $class): void {
    $path = strtr($class, '\\', '/') . '.php';
    $file = match (true) {
        str_starts_with($path, 'Redlatch/Tests/') => __DIR__ . '/../' . substr($path, strlen('Redlatch/Tests/')),
        str_starts_with($path, 'Redlatch/') => __DIR__ . '/../../adapters/' . substr($path, strlen('Redlatch/')),
        str_starts_with($path, 'Symfony/Component/Lock/') => 'Symfony/Component/Lock/autoload.php',
        str_starts_with($path, 'Illuminate/') => 'Illuminate/autoload.php',
        default => null,
    };
    if ($file !== null && stream_resolve_include_path($file) !== false) {
        require_once $file;
    }
});
