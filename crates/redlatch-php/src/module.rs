//! What happens when PHP starts, ends a request, and stops.

use ext_php_rs::builders::ModuleBuilder;
use ext_php_rs::internal::startup_guard;
use ext_php_rs::php_module;
use ext_php_rs::zend::ModuleEntry;

use crate::{client, engine, exceptions, fork, lease, ledger, pool, request, sale, script, status};

const SUCCESS: i32 = 0;

#[php_module]
pub fn get_module(module: ModuleBuilder) -> ModuleBuilder {
    module
        .name("redlatch")
        .startup_function(start)
        .post_deactivate_function(end_request)
        .shutdown_function(stop)
        .info_function(describe)
}

/// Under FPM this runs before the workers are forked, so it starts no thread and opens nothing.
extern "C" fn start(_kind: i32, _module: i32) -> i32 {
    startup_guard(|| {
        fork::watch();
        crate::metrics::start();
        engine::on_fiber_end(request::end_fiber);
        exceptions::declare()?;
        client::declare()?;
        lease::declare()?;
        status::declare()?;
        script::declare()?;
        sale::declare()?;
        ledger::declare()
    })
}

/// Runs however the request ended, after all of its PHP code and after its objects are freed.
extern "C" fn end_request() -> i32 {
    request::end();
    pool::trim();
    SUCCESS
}

extern "C" fn stop(_kind: i32, _module: i32) -> i32 {
    pool::close();
    SUCCESS
}

extern "C" fn describe(_module: *mut ModuleEntry) {
    engine::print_info(&[
        ("Redlatch support", "enabled"),
        ("Version", env!("CARGO_PKG_VERSION")),
        ("Clients kept by this process", &pool::count().to_string()),
        ("Leases held by this request", &request::count().to_string()),
    ]);
}
