//! The embedded engine.

use std::sync::Arc;

use super::{Backend, Wakes};
use crate::config::Config;
use crate::error::Result;

pub(super) fn open(_: &Arc<Config>, _: Wakes) -> Result<Arc<dyn Backend>> {
    Err(crate::Error::Invalid("this build has no embedded engine".into()))
}
