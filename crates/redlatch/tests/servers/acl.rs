//! The least ACL, as docs/deployment.md gives it, and what happens with less.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use redlatch_testkit::{Server, replica};

use crate::support::*;

const DOCS: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/deployment.md"));

/// The settings that the documented users need.
pub const SETTINGS: &str = "grace=100ms&prefix=app:";

/// Runs each `ACL SETUSER user` command of the docs on `server`.
pub fn grant(server: &Server, user: &str) {
    let start = format!("ACL SETUSER {user} ");
    for line in DOCS.lines().filter(|line| line.starts_with(&start)) {
        server.query::<()>(&line.split(' ').collect::<Vec<_>>());
    }
}

pub fn with_login(url: &str) -> String {
    url.replace("://", "://app:PASSWORD@")
}

/// Checks that the ACL has turned nothing down.
#[track_caller]
pub fn assert_nothing_denied(server: &Server) {
    assert_eq!(server.query::<redis::Value>(&["ACL", "LOG"]), redis::Value::Array(vec![]));
}

fn restricted(less: &str) -> (Server, String) {
    let server = Server::start();
    grant(&server, "app");
    server.query::<()>(&["ACL", "SETUSER", "app", less]);
    let url = with_login(&server.url());
    (server, url)
}

#[test]
fn the_documented_rights_are_enough() {
    let (server, url) = restricted("on");
    let _replica = replica::start(&server);
    let url = format!("{url}/1");
    use_everything(&ready(&url, SETTINGS), &ready(&url, SETTINGS), b"job");
    assert_nothing_denied(&server);
}

#[test]
fn the_documented_rights_cover_every_command_in_the_lock_scripts() {
    let lua = Path::new(env!("CARGO_MANIFEST_DIR")).join("lua");
    let scripts = fs::read_dir(lua.join("lock")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = scripts.collect();
    let lines = DOCS.lines().filter(|line| line.starts_with("ACL SETUSER app "));
    let rights: Vec<_> = lines.flat_map(|line| line.split(' ')).collect();
    let mut seen = HashSet::new();
    while let Some(file) = files.pop() {
        let source = fs::read_to_string(&file).unwrap();
        let quoted = |start| source.split(start).skip(1).map(|it| it.split('\'').next().unwrap());
        for right in quoted("call('").map(|command| format!("+{}", command.to_lowercase())) {
            assert!(rights.contains(&&*right), "the docs lack {right}, which {file:?} needs");
        }
        let includes = quoted("require('").map(|name| lua.join(format!("include/{name}.lua")));
        files.extend(includes.filter(|include| seen.insert(include.clone())));
    }
    assert!(!seen.is_empty());
}

#[test]
fn without_info_the_client_is_refused_unless_the_checks_are_off() {
    let (_server, url) = restricted("-info");
    assert_refused(&connect_error(format!("{url}?{SETTINGS}")), "+info");
    let unchecked = || ready(&url, "grace=0&prefix=app:");
    hand_over(&unchecked(), &unchecked(), b"job");
}

#[test]
fn without_wait_a_replicated_server_grants_nothing() {
    let (server, url) = restricted("-wait");
    take(&ready(&url, SETTINGS), "job").release().unwrap();
    let _replica = replica::start(&server);
    assert_refused(&ready(&url, SETTINGS).lock("job").try_acquire().unwrap_err(), "+wait");
    assert!(!exists(&server, "app:job"));
}

#[test]
fn without_channels_waiters_poll() {
    let (_server, url) = restricted("resetchannels");
    hand_over(&ready(&url, SETTINGS), &ready(&url, SETTINGS), b"job");
}

#[test]
fn a_missing_right_is_a_refusal_that_points_at_the_acl() {
    let (_server, url) = restricted("-pttl");
    let client = ready(&url, SETTINGS);
    let _guard = take(&client, "job");
    assert_refused(&client.lock("job").try_acquire().unwrap_err(), "ACL");

    let outside = redlatch::blocking::Client::connect(format!("{url}?prefix=other:")).unwrap();
    assert_refused(&outside.lock("job").try_acquire().unwrap_err(), "ACL");
}
