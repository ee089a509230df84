<?php

declare(strict_types=1);

namespace Redlatch\Tests\Support;

/** A real php-fpm with one worker, and enough of FastCGI to send it requests. */
final class Fpm
{
    private const BEGIN_REQUEST = 1;
    private const PARAMS = 4;
    private const STDIN = 5;
    private const STDOUT = 6;

    private readonly Process $master;

    private readonly string $socket;

    public function __construct()
    {
        $config = tempnam(sys_get_temp_dir(), 'fpm');
        $this->socket = "$config.socket";
        file_put_contents($config, <<<INI
            error_log = $config.log
            [tests]
            listen = $this->socket
            pm = static
            pm.max_children = 1
            clear_env = no
            security.limit_extensions =
            php_value[display_errors] = 1
            php_admin_value[output_buffering] = 0
            php_value[html_errors] = 0
            INI);
        $program = dirname(PHP_BINDIR) . '/sbin/php-fpm';
        $program = glob($program . '{' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION . ',}', GLOB_BRACE)[0] ?? $program;
        $this->master = new Process([$program, '--nodaemonize', '--allow-to-run-as-root', '-y', $config], SIGTERM);
        Stage::eventually('php-fpm listens', fn () => @stream_socket_client("unix://$this->socket"));
    }

    /** Runs the script at `$path`, and gives the body of its response. */
    public function request(string $path): string
    {
        $params = '';
        foreach (['REQUEST_METHOD' => 'GET', 'SCRIPT_FILENAME' => $path] as $name => $value) {
            $params .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
        }
        $record = fn (int $type, string $body) => pack('CCnnxx', 1, $type, 1, strlen($body)) . $body;
        $stream = stream_socket_client("unix://$this->socket");
        stream_set_timeout($stream, Stage::PATIENCE);
        fwrite($stream, $record(self::BEGIN_REQUEST, pack('nx6', 1)) . $record(self::PARAMS, $params)
            . $record(self::PARAMS, '') . $record(self::STDIN, ''));
        [$records, $response] = [stream_get_contents($stream), ''];
        for ($at = 0; $at < strlen($records); $at += 8 + $head['length'] + $head['padding']) {
            $head = unpack('x/Ctype/x2/nlength/Cpadding', $records, $at);
            $response .= $head['type'] === self::STDOUT ? substr($records, $at + 8, $head['length']) : '';
        }
        return trim(explode("\r\n\r\n", $response, 2)[1] ?? '');
    }
}
