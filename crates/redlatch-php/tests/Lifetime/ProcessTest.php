<?php

declare(strict_types=1);

namespace Redlatch\Tests\Lifetime;

use Redlatch\Tests\Support\Process;
use Redlatch\Tests\Support\TestCase;

final class ProcessTest extends TestCase
{
    public function testALeaseIsRenewedWhileTheScriptSleeps(): void
    {
        $lease = $this->client->lock($this->name, ttl: 1.5);
        sleep(2);
        $this->assertTrue($this->client->holds($this->name, $lease->token()));
        $lease->check();
    }

    public function testAHandlerThatReturnsKeepsTheWaitersPlace(): void
    {
        $held = $this->client->lock($this->name);
        $first = $this->waiter('pcntl_async_signals(true);
            pcntl_signal(SIGUSR1, fn () => print $client->synchronized("other $name", fn () => "handled\n"));');
        $second = $this->waiter('', 2);
        $first->signal(SIGUSR1);
        $this->assertSame('handled', $first->line());
        $held->release();
        $this->assertLessThan((int) $second->line(), (int) $first->line());
        $this->assertSame([0, 0], [$first->status(), $second->status()]);
    }

    /** @return iterable<string, array{string, int, string}> */
    public static function interruptions(): iterable
    {
        $async = 'pcntl_async_signals(true);';
        yield 'throw' => ["$async pcntl_signal(SIGTERM, fn () => throw new Error('thrown'));", SIGTERM, 'thrown'];
        yield 'exit' => ["$async pcntl_signal(SIGTERM, fn () => exit('left'));", SIGTERM, 'left'];
        yield 'dispatch by hand' => ["pcntl_signal(SIGTERM, fn () => exit('left'));", SIGTERM, 'left'];
        yield 'the time limit' => ['set_time_limit(600);', SIGPROF, 'Maximum execution time'];
    }

    /** @dataProvider interruptions */
    public function testASignalCanEndAWait(string $setUp, int $signal, string $said): void
    {
        $held = $this->client->lock($this->name);
        $waiter = $this->waiter($setUp);
        $waiter->signal($signal);
        $this->assertStringContainsString($said, $waiter->output());
        $this->assertSame(0, $this->client->status($this->name)->waiters);
        $held->release();
        $this->assertState('free');
    }

    public function testOnlyPhpsOwnThreadTakesSignals(): void
    {
        $script = $this->spawn('
            $lease = Redlatch\Client::connect(str_replace("127.0.0.1", "localhost", Stage::url()))->lock($name);
            foreach (glob("/proc/self/task/*") as $task) {
                preg_match("/SigBlk:\s*\w*(\w{8})/", file_get_contents("$task/status"), $mask);
                echo hexdec($mask[1]) >> (SIGTERM - 1) & 1;
            }');
        $this->assertMatchesRegularExpression('/^01{2,}$/', $script->output());
    }

    public function testAForkedChildLeavesItsParentsLockAloneAndRenewsItsOwn(): void
    {
        $script = $this->spawn('
            $lease = $client->lock($name);
            if (pcntl_fork() === 0) {
                $own = $client->lock("child $name", ttl: 1.5);
                sleep(2);
                $lease->release();
                $seen = [$lease->isValid(), $client->tryLock($name), $client->holds("child $name", $own->token())];
                exit(json_encode($seen) . " {$lease->fence()}\n");
            }
            pcntl_wait($status);
            if (pcntl_fork() === 0) exit;
            pcntl_wait($status);
            echo json_encode([$status, $client->holds($name, $lease->token()), $client->status("child $name")->state]);
            echo " {$lease->fence()}\n";
            $lease->release();');
        [$child, $fence] = explode(' ', $script->line());
        $this->assertSame('[false,null,true]', $child);
        $this->assertSame("[0,true,\"free\"] $fence", $script->line());
        $this->assertSame(0, $script->status());
    }

    public function testAChildForkedDuringAWaitDoesNotGoOnWithIt(): void
    {
        $held = $this->client->lock($this->name);
        $waiter = $this->waiter('pcntl_signal(SIGUSR1, fn () => pcntl_fork() && pcntl_wait($status));
            set_exception_handler(fn ($thrown) => print $thrown->getMessage() . "\n");');
        $waiter->signal(SIGUSR1);
        $this->assertStringContainsString('only in the parent', $waiter->line());
        $held->release();
        $this->assertGreaterThan($held->fence(), (int) $waiter->line());
    }

    public function testMemoryIsRefusedInAForkedChild(): void
    {
        $script = $this->spawn('$memory = Redlatch\Client::connect("memory:");
            pcntl_fork() ? pcntl_wait($status) : $memory->status($name);');
        $this->assertStringContainsString('cannot be used after a fork', $script->output());
    }

    /** A process that has joined the queue, and prints its fence when it gets the lock. */
    private function waiter(string $setUp, int $place = 1): Process
    {
        $waiter = $this->spawn($setUp . 'echo $client->lock($name)->fence(), "\n";');
        $this->awaitWaiters($place);
        return $waiter;
    }
}
