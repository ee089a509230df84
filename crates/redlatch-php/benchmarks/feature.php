<?php

declare(strict_types=1);

// SECONDS FEATURE STEM FIRST SOURCE: prints the rate of one feature, as redlatch-bench set it up.

[, , $feature, $stem, $first, $source] = $argv;
$client = Redlatch\Client::connect(getenv('REDLATCH_URL'));
[$script, $nothing] = [$client->script($source), fn () => null];
$account = fn (int $n): string => $stem . $n % 100;
$operation = match ($feature) {
    'Lock' => fn (int $n) => $client->synchronized("$stem$n", $nothing),
    'Shared' => fn (int $n) => $client->synchronized("$stem$n", $nothing, shared: true),
    'Semaphore' => fn (int $n) => $client->synchronized("$stem$n", $nothing, limit: 4),
    'Several' => fn (int $n) => $client->synchronizedAll(
        ["$stem$n:0", "$stem$n:1", "$stem$n:2", "$stem$n:3", "$stem$n:4"],
        $nothing,
    ),
    'Script' => fn (int $n) => $script->run(['count:' . $account($n)], [1]),
    'List' => fn () => count($client->list('listed:*')) === 100 || throw new LogicException('Locks are missing.'),
    'Sale' => fn (int $n) => $client->sale($stem)->reserve("$stem$n"),
    'Ledger' => fn (int $n) => $client->ledger($stem)->transfer($account($n), $account($n + 1), 25),
};
if ($feature !== 'List') {
    $operation((int) $first);
}
(require __DIR__ . '/rate.php')($operation, $first + 1);
