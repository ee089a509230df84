//! Redis and Valkey servers.

use std::sync::Arc;

use super::{Backend, Wakes};
use crate::config::Config;
use crate::error::Result;

pub(super) async fn connect(_: &Arc<Config>, _: Wakes) -> Result<Vec<Arc<dyn Backend>>> {
    Err(crate::Error::Invalid("this build has no Redis backend".into()))
}
