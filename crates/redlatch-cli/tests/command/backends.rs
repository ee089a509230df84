//! Choosing a backend, logging in, and servers that forget.

use std::os::unix::fs::PermissionsExt;

use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Server, eventually, free_port};

use crate::support::{Site, served};

const SECRET: &str = "s3cr3t/pw";

#[test]
fn with_no_backend_the_choices_are_shown() {
    let site = Site::new("");
    site.redlatch("run a -- touch ran").exits(2).says("--url").says("REDLATCH_URL").says("--local");
    site.redlatch("--local run --url memory: a -- touch ran").exits(2).says("not both");
    site.redlatch("run --url memory: a -- touch ran").exits(2).says("no other process");
    site.redlatch("--url http://127.0.0.1 run a -- touch ran").exits(2).says("redis://");
    assert!(!site.has("ran"));
}

#[test]
fn an_unreachable_server_exits_69() {
    let site = Site::new(format!("redis://127.0.0.1:{}?timeout=200ms", free_port()));
    for line in ["run a -- touch ran", "run -n -E 0 a -- touch ran", "status a", "list"] {
        site.redlatch(line).exits(69).says("127.0.0.1");
    }
    assert!(!site.has("ran"));
}

#[test]
fn local_needs_no_server_and_keeps_its_file_private() {
    let (server, site) = served();
    let holder = site.hold("--local a");
    site.redlatch("--local run -n a -- true").exits(75);
    assert_eq!(server.query::<u32>(&["DBSIZE"]), 0);
    for path in [".local/state/redlatch", ".local/state/redlatch/local.db"] {
        assert_eq!(site.path(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
    let waiter = site.job("--local a", "redlatch --local run -n a -- test ! -e stay");
    eventually("it waits", || site.redlatch("--local status a --json").json()["waiters"] == 1);
    site.finish_jobs();
    holder.wait().output();
    waiter.wait().output();
}

#[test]
fn a_local_file_that_is_not_ours_is_left_as_it_is() {
    let site = Site::new("local:notes.txt");
    site.write("notes.txt", "my notes");
    site.redlatch("run a -- true").exits(69).says("notes.txt");
    assert_eq!(site.read("notes.txt"), "my notes");
}

#[test]
fn a_password_comes_from_a_file_or_the_environment() {
    let server = Server::builder().password(SECRET).start();
    let site = Site::new(format!("{}?grace=0", server.url()));
    for content in [SECRET.into(), format!("{SECRET}\n"), format!("\u{feff}{SECRET} \r\n\r\n")] {
        site.write("password", content);
        site.redlatch("run --password-file password a -- true").output();
    }
    site.shell("REDLATCH_PASSWORD_FILE=password redlatch run a -- true").output();
    site.shell(&format!("REDLATCH_PASSWORD={SECRET} redlatch run a -- true")).output();
    site.redlatch("run a -- true").exits(69).says("password");
    for (content, cause) in [(&b"\n"[..], "empty"), (b"a\nb", "lines"), (b"\xff\xfea\0", "UTF-8")] {
        site.write("password", content);
        site.redlatch("run --password-file password a -- true").exits(2).says(cause);
    }
}

#[test]
fn a_password_is_never_printed() {
    let server = Server::builder().password("other").start();
    let site = Site::new(format!("redis://:s3cr3t@{}", server.address()));
    for (line, status) in [
        ("run a -- true", 69),
        ("--help", 0),
        ("run --help", 0),
        ("$REDLATCH_URL run a -- true", 2),
        ("status a $REDLATCH_URL", 2),
        ("run --ttl $REDLATCH_URL a -- true", 2),
        ("--local=$REDLATCH_URL list", 2),
        ("--url $REDLATCH_URL:x/y list", 2),
        ("--password=s3cr3t list", 2),
        ("--password-file s3cr3t list", 2),
    ] {
        let done = site.shell(&format!("REDLATCH_PASSWORD=s3cr3t redlatch {line}")).exits(status);
        assert!(!format!("{done:?}").contains("s3cr3t"), "{done:?}");
    }
}

#[test]
fn tls_and_unix_sockets_work_and_an_untrusted_certificate_is_refused() {
    let server = Server::builder().tls().unix_socket().start();
    let run = |url: String| Site::new(url).redlatch("run a -- true");
    run(format!("redis+unix://{}?grace=0", server.socket().display())).output();
    let tls = format!("rediss://127.0.0.1:{}?grace=0", server.tls_port());
    run(format!("{tls}&{}", server.tls().settings())).output();
    let distrustful = format!("{tls}&tls_ca={}", server.tls().unrelated_ca.display());
    run(distrustful).exits(69).says("certificate");
}

fn runs_lists_and_hands_over(url: &str) {
    let site = Site::new(format!("{url}?grace=2s"));
    let holder = site.hold("a b c");
    site.redlatch("run -n b -- true").exits(75);
    assert_eq!(site.redlatch("list --json").json().as_array().unwrap().len(), 3);
    let waiter = site.job("c", "redlatch run -n c -- test ! -e stay");
    site.finish_jobs();
    holder.wait().exits(0);
    waiter.wait().exits(0);
}

#[test]
fn jobs_take_turns_through_sentinels() {
    let sentinels = Sentinels::start();
    runs_lists_and_hands_over(&sentinels.url());
}

#[test]
fn jobs_take_turns_on_a_cluster() {
    let cluster = Cluster::start(3, 0);
    runs_lists_and_hands_over(&cluster.url());
}

#[test]
fn jobs_take_turns_on_a_redlock() {
    let servers = [(); 3].map(|()| Server::start());
    let addresses = servers.each_ref().map(Server::address);
    runs_lists_and_hands_over(&format!("redlock://{}", addresses.join(",")));
}

#[test]
fn the_grace_period_is_sat_out_on_top_of_any_wait() {
    for options in ["-n", "-w 10ms", ""] {
        let server = Server::start();
        let site = Site::new(format!("{}?grace=2s", server.url()));
        let done = site.redlatch(&format!("run {options} a -- true")).exits(0).says("recovering");
        assert_eq!(done.stderr.lines().count(), 1, "{done:?}");
    }
}

#[test]
fn a_restart_during_a_wait_does_not_use_the_wait_up() {
    let server = Server::start();
    let site = Site::new(format!("{}?grace=6s", server.url()));
    server.query::<()>(&["SET", "a", "another program"]);
    site.redlatch("run -n a -- true").exits(75);
    let waiter = site.job("-w 4s a", "true");
    site.await_waiters("a", 1);
    server.restart();
    waiter.wait().exits(0).says("recovering");
}

#[test]
fn a_job_goes_on_through_a_restart_and_keeps_its_lock() {
    let server = Server::start();
    let site = Site::new(format!("{}?grace=3s", server.url()));
    let job = site.hold("a");
    server.restart();
    site.redlatch("run -n a -- true").exits(75);
    site.finish_jobs();
    job.wait().exits(0);
}

#[test]
fn a_server_that_keeps_evicting_exits_69_and_names_the_fix() {
    let memory = ["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-random"];
    let server = Server::builder().args(memory).start();
    let site = Site::new(format!("{}?grace=2s", server.url()));
    let (value, mut count) = ("x".repeat(50_000), 0);
    let mut fill = || {
        count += 1;
        let _ = server.try_query::<()>(&["SET", &format!("cached:{count}"), &value]);
    };
    (0..200).for_each(|_| fill());
    let job = site.job("a", "touch ran");
    eventually("the command gives up", || {
        fill();
        !crate::support::is_alive(&job.pid().to_string())
    });
    job.wait().exits(69).says("noeviction");
    assert!(!site.has("ran"));
}
