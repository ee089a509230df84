//! Users' scripts for threads.

use super::{Client, block_on, driver};
use crate::script::{Call, FromRedisValue, Script, Trace};
use crate::{Config, Error, Result};

impl Client {
    /// See [`crate::Client::eval`].
    pub fn eval<T: FromRedisValue>(&self, call: Call) -> Result<T> {
        block_on(&self.0, self.0.eval(call))
    }

    /// See [`crate::Client::trace`].
    pub fn trace(&self, call: Call) -> Trace {
        block_on(&self.0, self.0.trace(call))
    }

    /// See [`crate::Client::preload`].
    pub fn preload(&self, script: &Script) -> Result<()> {
        block_on(&self.0, self.0.preload(script))
    }

    /// See [`crate::Client::kill_script`].
    pub fn kill_script(config: impl TryInto<Config, Error: Into<Error>>) -> Result<bool> {
        driver()?.block_on(crate::Client::kill_script(config))
    }
}
