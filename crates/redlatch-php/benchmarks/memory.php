<?php

declare(strict_types=1);

// Prints an FPM worker's own memory in KiB, after 1,000 requests and after 100,000.

use Redlatch\Tests\Support\Fpm;
use Redlatch\Tests\Support\Stage;

require __DIR__ . '/../tests/Support/autoload.php';

$fpm = new Fpm();
$script = Stage::script('
    $name = "order:" . hrtime(true);
    $client->synchronized($name, fn () => $client->status($name));
    $kept = $client->lock("kept $name");
    try { $again = $client->lock("kept $name", ttl: 0); } catch (Redlatch\InvalidException) { echo getmypid(); }');
touch($script, time() - 60);
$worker = $fpm->request($script);
for ($count = 1; $count <= 100_000; $count++) {
    $fpm->request($script) === $worker || throw new RuntimeException('The request failed, or the worker changed.');
    if ($count === 1000 || $count === 100_000) {
        // Not the resident size, in which pages of files that the kernel drops could hide a leak.
        preg_match_all('/(?:RssAnon|VmSwap):\s*(\d+)/', file_get_contents("/proc/$worker/status"), $sizes);
        echo array_sum($sizes[1]), ' ';
    }
}
