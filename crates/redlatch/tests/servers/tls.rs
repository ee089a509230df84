//! TLS with a private authority and client certificates, and the least ACL, on each deployment.

use std::fs;

use redlatch::Error;
use redlatch_testkit::cluster::Cluster;
use redlatch_testkit::sentinel::Sentinels;
use redlatch_testkit::{Server, Tls};
use tempfile::TempDir;

use crate::acl::{SETTINGS, assert_nothing_denied, grant, with_login};
use crate::support::*;

fn files() -> (TempDir, Tls) {
    let dir = TempDir::new().unwrap();
    let tls = Tls::generate(dir.path());
    (dir, tls)
}

fn url(server: &Server) -> String {
    format!("rediss://localhost:{}", server.tls_port())
}

#[track_caller]
fn assert_used_by(server: &Server, user: &str) {
    assert!(server.query::<String>(&["CLIENT", "LIST"]).contains(&format!(" user={user} ")));
    assert_nothing_denied(server);
}

#[test]
fn one_server_takes_a_client_certificate_and_an_acl_user() {
    let server = Server::builder().tls().start();
    grant(&server, "app");
    let client =
        ready(&with_login(&url(&server)), &format!("{SETTINGS}&{}", server.tls().settings()));
    use_everything(&client, &client, b"job");
    assert_used_by(&server, "app");
    let installed = rustls::crypto::CryptoProvider::get_default();
    assert!(installed.is_none(), "the program is still free to install its own provider");
}

#[test]
fn an_untrusted_server_or_client_is_refused_with_the_cure() {
    let server = Server::builder().tls().start();
    let (url, tls, (_dir, strangers)) = (url(&server), server.tls(), files());
    let with = |tls: Tls| connect_error(format!("{url}?{}", tls.settings()));

    assert_refused(&with(Tls { ca: tls.unrelated_ca.clone(), ..tls.clone() }), "not trusted");
    assert_refused(&connect_error(&url), "set tls_ca");
    for error in [
        with(Tls { ca: tls.ca.clone(), ..strangers }),
        connect_error(format!("{url}?tls_ca={}", tls.ca.display())),
    ] {
        assert!(error.to_string().contains("tls_cert"), "{error}");
    }
    let plain = connect_error(url.replace("rediss", "redis"));
    assert!(plain.to_string().contains("rediss://"), "{plain}");
}

#[test]
fn a_server_that_shows_an_authoritys_own_certificate_is_told_so() {
    let (_dir, tls) = files();
    let tls = Tls { server_cert: tls.ca.clone(), server_key: tls.ca_key.clone(), ..tls };
    let server = Server::builder().tls_with(&tls).start();
    assert_refused(&connect_error(format!("{}?{}", url(&server), tls.settings())), "CA:FALSE");
}

#[test]
fn files_are_read_as_editors_save_them_and_wrong_ones_are_named() {
    let server = Server::builder().tls().start();
    let (tls, (_dir, copies)) = (server.tls(), files());
    let pairs = [
        (&tls.ca, &copies.ca),
        (&tls.client_cert, &copies.client_cert),
        (&tls.client_key, &copies.client_key),
    ];
    for (from, to) in pairs {
        let text = fs::read_to_string(from).unwrap().replace('\n', "\r\n");
        fs::write(to, format!("\u{feff}{}", text.trim_end())).unwrap();
    }
    take(&ready(&url(&server), &format!("grace=0&{}", copies.settings())), "job")
        .release()
        .unwrap();

    for (wrong, setting) in [
        (Tls { ca: server.dir().join("absent"), ..tls.clone() }, "tls_ca"),
        (Tls { client_cert: tls.client_key.clone(), ..tls.clone() }, "tls_cert"),
        (Tls { client_key: tls.client_cert.clone(), ..tls.clone() }, "tls_key"),
        (Tls { client_key: tls.server_key.clone(), ..tls.clone() }, "tls_key"),
    ] {
        let error = connect_error(format!("{}?{}", url(&server), wrong.settings()));
        let start = format!("cannot use {setting}");
        assert!(matches!(&error, Error::Invalid(text) if text.starts_with(&start)), "{error:?}");
    }
}

#[test]
fn sentinels_and_their_servers_take_separate_users() {
    let (_dir, tls) = files();
    let sentinels = Sentinels::with(1, Some(&tls));
    sentinels.servers.iter().for_each(|server| grant(server, "app"));
    sentinels.sentinels.iter().for_each(|sentinel| grant(sentinel, "watcher"));
    let login = "sentinel_user=watcher&sentinel_password=PASSWORD";
    let settings = format!("{SETTINGS}&{login}&{}", tls.settings());
    let client = ready(&with_login(&sentinels.url()), &settings);
    sentinels.fail_over();
    take(&client, "job").release().unwrap();
    client.ready().unwrap();
    use_everything(&client, &client, b"job");
    assert_used_by(sentinels.primary(), "app");
    sentinels.sentinels.iter().for_each(|sentinel| assert_used_by(sentinel, "watcher"));
}

#[test]
fn a_cluster_redirects_and_vouches_over_tls() {
    let (_dir, tls) = files();
    let cluster = Cluster::with(2, 1, Some(&tls));
    cluster.nodes.iter().for_each(|node| grant(node, "app"));
    let client = ready(&with_login(&cluster.url()), &format!("{SETTINGS}&{}", tls.settings()));
    let slot = cluster.slot("app:job");
    let target = 1 - cluster.owner(slot);
    let guard = take(&client, "job");
    let migration = cluster.begin_migration(slot, target);
    migration.move_keys();
    guard.release().unwrap();
    migration.finish();
    cluster.nodes[cluster.replica_of(target)].kill();
    use_everything(&client, &client, b"job");
    assert_used_by(&cluster.nodes[target], "app");
}

#[test]
fn a_redlock_works_over_tls() {
    let (_dir, tls) = files();
    let servers = [(); 3].map(|()| Server::builder().tls_with(&tls).start());
    servers.iter().for_each(|server| grant(server, "app"));
    let addresses = servers.each_ref().map(|it| format!("localhost:{}", it.tls_port())).join(",");
    let url = with_login(&format!("redlocks://{addresses}"));
    let client = ready(&url, &format!("{SETTINGS}&{}", tls.settings()));
    let guard = take(&client, "job");
    assert!(is_busy(&client, "job"));
    guard.release().unwrap();
    servers.iter().for_each(assert_nothing_denied);
}
