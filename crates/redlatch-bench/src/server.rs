//! What the benchmarks ask of a server besides the work itself.

use redis::aio::MultiplexedConnection;
use redlatch_testkit::Server;
use redlatch_testkit::replica::info;

use crate::harness::Bench;

/// A `redis` crate connection for a recipe, with Nagle's algorithm off as it is for Redlatch.
pub fn connection(bench: &Bench, server: &Server) -> MultiplexedConnection {
    use redis::IntoConnectionInfo;
    let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(true);
    let address = server.url().into_connection_info().unwrap().set_tcp_settings(tcp);
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(address).unwrap();
    bench.runtime.block_on(client.get_multiplexed_async_connection_with_config(&config)).unwrap()
}

/// The processor time that the server has used, in seconds.
pub fn cpu_seconds(server: &Server) -> f64 {
    ["used_cpu_sys", "used_cpu_user"]
        .map(|field| info(server, field).parse::<f64>().unwrap())
        .iter()
        .sum()
}

/// How many scripts the server has been asked to run, and the microseconds that it spent in them.
pub fn script_totals(server: &Server) -> (f64, f64) {
    let stats: String = server.query(&["INFO", "commandstats"]);
    let total = |name: &str| -> f64 {
        let lines = stats.lines().filter(|line| line.starts_with("cmdstat_eval"));
        let fields = lines.flat_map(|line| line.split([':', ',']));
        fields.filter_map(|field| field.strip_prefix(name)?.parse::<f64>().ok()).sum()
    };
    (total("calls="), total("usec="))
}
