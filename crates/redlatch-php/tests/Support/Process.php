<?php

declare(strict_types=1);

namespace Redlatch\Tests\Support;

use RuntimeException;

/** A child process that never outlives its parent. */
final class Process
{
    public readonly int $pid;

    /** @var resource */
    private $process;

    /** @var array<int, resource> */
    private array $pipes = [];

    private ?int $status = null;

    /** @param list<string> $command */
    public function __construct(array $command, private readonly int $stopSignal = SIGKILL)
    {
        $command = ['setpriv', '--pdeathsig', $stopSignal === SIGKILL ? 'KILL' : 'TERM', ...$command];
        $this->process = proc_open($command, [['pipe', 'r'], ['socket'], ['redirect', 1]], $this->pipes);
        stream_set_timeout($this->pipes[1], Stage::PATIENCE);
        $this->pid = $this->poll();
    }

    public static function php(string $code, string $name = ''): self
    {
        return new self([PHP_BINARY, Stage::script($code, $name)]);
    }

    public function __destruct()
    {
        if ($this->status === null) {
            $this->signal($this->stopSignal);
        }
        proc_close($this->process);
    }

    public function signal(int $signal): void
    {
        proc_terminate($this->process, $signal);
    }

    public function say(string $line = ''): void
    {
        fwrite($this->pipes[0], "$line\n");
    }

    public function line(): string
    {
        return rtrim(fgets($this->pipes[1]) ?: throw new RuntimeException('The process said no more.'));
    }

    /** All that it has yet to say. */
    public function output(): string
    {
        return trim(stream_get_contents($this->pipes[1]));
    }

    /** Waits for its exit status, which is -1 if a signal ended it. */
    public function status(): int
    {
        Stage::eventually('the process ends', fn () => $this->poll() && $this->status !== null);
        return $this->status;
    }

    /** PHP gives the exit status only once. */
    private function poll(): int
    {
        $state = proc_get_status($this->process);
        $this->status ??= $state['running'] ? null : $state['exitcode'];
        return $state['pid'];
    }
}
