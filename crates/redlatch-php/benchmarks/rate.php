<?php

declare(strict_types=1);

// Gives a function that repeats an operation for the seconds in the first argument, and prints its
// rate. Each call gets the next number.

return function (Closure $operation, int $first = 0): void {
    $start = hrtime(true);
    $end = $start + $_SERVER['argv'][1] * 1e9;
    for ($count = 0; hrtime(true) < $end; $count++) {
        $operation($first + $count);
    }
    echo $count / (hrtime(true) - $start) * 1e9;
};
