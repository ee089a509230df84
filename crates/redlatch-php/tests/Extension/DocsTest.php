<?php

declare(strict_types=1);

namespace Redlatch\Tests\Extension;

use Redlatch\Tests\Support\TestCase;

final class DocsTest extends TestCase
{
    public function testEveryExampleRuns(): void
    {
        preg_match_all('/^```php\n(.*?)^```/ms', file_get_contents(__DIR__ . '/../../../../docs/php.md'), $examples);
        $this->assertNotEmpty($examples[1]);
        $given = '$url = Stage::url(); $db = new class { function save(int $fence) {} };';
        foreach ($examples[1] as $example) {
            $script = "(function () use (\$client) { $given\n$example })(); echo 'ran';";
            $this->assertSame('ran', $this->spawn($script)->output(), $example);
        }
    }
}
