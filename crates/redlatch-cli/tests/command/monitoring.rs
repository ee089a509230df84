//! The alert rules and the dashboard in `ops/`, with a real Prometheus.

#[allow(dead_code, reason = "its main is not called")]
#[path = "../../../redlatch/examples/metrics.rs"]
mod example;

use std::process::Command;

use redlatch_testkit::{Server, eventually, free_port, replica};
use serde_json::{Value, json};

use crate::exporter::Exporter;
use crate::support::{Finished, Running, Site};

const OPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ops");

fn promtool(args: &[&str]) -> Finished {
    Running::new(Command::new("promtool").args(args).current_dir(OPS)).wait()
}

#[test]
fn the_alert_rules_pass_their_own_tests() {
    promtool(&["test", "rules", "alerts.test.yml"]).exits(0);
}

#[test]
fn every_dashboard_query_has_data_and_the_examples_troubles_raise_alerts() {
    let server = Server::start();
    let _replica = replica::start(&server);
    let site = Site::new(format!("{}?grace=0", server.url()));
    let exporter = Exporter::start(&site, "");
    let [program, address] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let (url, listen) = (format!("{}&timeout=20s", site.url), program.parse().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // It ends with the server.
    std::thread::spawn(move || drop(runtime.block_on(example::serve(&url, listen))));

    let config = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [format!("{OPS}/alerts.yml")],
        "scrape_configs": [
            { "job_name": "redlatch", "static_configs": [{ "targets": [exporter.address] }] },
            { "job_name": "shop", "static_configs": [{ "targets": [program] }] },
        ],
    });
    site.write("prometheus.yml", config.to_string());
    let mut prometheus = site.command("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let _prometheus = Running::new(prometheus.args(["--web.listen-address", &address]));
    let await_data = |query: &str| {
        eventually(&format!("{query} has data"), || {
            let answer = promtool(&["query", "instant", &format!("http://{address}"), query]);
            answer.code == 0
                && answer.stdout.lines().any(|it| it.contains("=>") && !it.contains("NaN"))
        });
    };

    let read = |file| std::fs::read_to_string(format!("{OPS}/{file}")).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 20);
    for query in queries {
        await_data(&query.replace("$__rate_interval", "1m").replace("$group", ".*"));
    }
    await_data(r#"ALERTS{alertname="RedlatchLeaseLost", group="example:import"}"#);
    await_data(r#"ALERTS{alertname="RedlatchSlowWaits", group="example:report"}"#);

    // A rule's own test would pass with a misspelt metric.
    let rules = read("alerts.yml");
    let words = rules.split(|it: char| !it.is_ascii_lowercase() && it != '_');
    let names: std::collections::BTreeSet<_> =
        words.filter(|it| it.starts_with("redlatch_")).collect();
    names.into_iter().for_each(await_data);
}
