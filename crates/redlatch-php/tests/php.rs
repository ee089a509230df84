//! Starts servers, and runs the PHPUnit suites against them.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use redlatch::blocking::Client;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Php, Server, eventually};

/// PHP with the extension that cargo has just built.
fn php() -> Php {
    let name = format!("{DLL_PREFIX}redlatch_php{DLL_SUFFIX}");
    Php::new(&std::env::current_exe().unwrap().with_file_name(name))
}

fn with_settings(url: &str) -> String {
    format!("{url}{}grace=0&accept=data-loss", if url.contains('?') { '&' } else { '?' })
}

fn phpunit(url: &str, arguments: &[&str]) {
    let php = php();
    let output = php.command("phpunit", &with_settings(url)).args(arguments).output();
    let output = output.expect("phpunit is installed");
    let [report, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    // A script that exits early, or a run of no tests, also has a status of 0.
    assert!(output.status.success() && report.contains("\nOK ("), "{report}{errors}");
    println!("{report}");
}

macro_rules! suites {
    ($($test:ident: $directory:literal,)*) => {$(
        #[test]
        fn $test() {
            let server = Server::start();
            phpunit(&server.url(), &[$directory]);
        }
    )*};
}

suites! {
    the_api_works_on_one_server: "tests/Api",
    the_extension_behaves_as_php_does: "tests/Extension",
    leases_follow_the_life_of_requests_and_processes: "tests/Lifetime",
    the_symfony_store_keeps_symfonys_semantics: "tests/Symfony",
    the_laravel_lock_keeps_laravels_semantics: "tests/Laravel",
}

#[test]
fn the_api_works_over_tls() {
    let server = Server::builder().tls().start();
    let url = format!("rediss://localhost:{}?{}", server.tls_port(), server.tls().settings());
    phpunit(&url, &["tests/Api"]);
}

#[test]
fn the_api_works_under_sentinel() {
    let sentinels = Sentinels::start();
    phpunit(&sentinels.url(), &["tests/Api"]);
}

#[test]
fn the_api_works_on_a_cluster() {
    let cluster = Cluster::start(3, 0);
    phpunit(&cluster.url(), &["tests/Api"]);
}

#[test]
fn the_api_works_under_redlock() {
    let servers = [(); 3].map(|()| Server::start());
    let url = format!("redlock://{}", servers.each_ref().map(Server::address).join(","));
    phpunit(&url, &["--exclude-group", "not-redlock", "tests/Api"]);
}

#[test]
fn the_api_works_on_the_embedded_engine() {
    let dir = tempfile::tempdir().unwrap();
    phpunit(&format!("local:{}/locks", dir.path().display()), &["tests/Api"]);
    phpunit("memory:", &["tests/Api"]);
}

#[test]
fn php_and_rust_take_turns_on_one_lock() {
    const SCRIPT: &str = "
        $client = Redlatch\\Client::connect(getenv('REDLATCH_URL'));
        while (fgets(STDIN)) {
            $client->synchronized('turns', function ($lease) {
                echo $lease->fence(), PHP_EOL;
                fgets(STDIN);
            });
        }";
    let (server, php) = (Server::start(), php());
    let url = with_settings(&server.url());
    let client = Client::connect(&url).unwrap();
    let mut command = php.command("php", &url);
    command.args(["-r", SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut orders = child.stdin.take().unwrap();
    let mut fences = BufReader::new(child.stdout.take().unwrap()).lines();
    let await_waiter = || eventually("one waits", || client.status("turns").unwrap().waiters == 1);

    let mut ours = client.lock("turns").acquire().unwrap();
    for _ in 0..10 {
        let before = ours.fence().get();
        writeln!(orders, "ask").unwrap();
        await_waiter();
        ours.release().unwrap();
        let theirs: u64 = fences.next().unwrap().unwrap().parse().unwrap();
        let lock = client.lock("turns");
        let next = std::thread::spawn(|| lock.acquire().unwrap());
        await_waiter();
        assert_eq!(client.status("turns").unwrap().holders[0].pid, child.id());
        writeln!(orders, "release").unwrap();
        ours = next.join().unwrap();
        assert!(before < theirs && theirs < ours.fence().get());
    }
    drop(orders);
    assert!(child.wait().unwrap().success());
}
