<?php

declare(strict_types=1);

// SECONDS SIDE: prints the locks and unlocks per second of one process.

[$locked, $nothing] = [require __DIR__ . '/sides.php', fn () => null];
$locked('warm-up', $nothing);
(require __DIR__ . '/rate.php')(fn (int $number) => $locked("lock:$number", $nothing));
