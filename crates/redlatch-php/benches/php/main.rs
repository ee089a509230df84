//! Benchmarks the extension beside Symfony's and Laravel's locks on phpredis.

#[path = "../../tests/php/stage.rs"]
mod stage;

use std::process::ExitCode;

use redlatch_testkit::Server;

fn main() -> ExitCode {
    let (server, php) = (Server::start(), stage::Php::new());
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let status = php.command("php", &server.url()).arg("benches/run.php").args(arguments).status();
    if status.expect("php is installed").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
