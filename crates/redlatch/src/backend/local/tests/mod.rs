//! The engine through the seam. What needs several processes is in `tests/local`.

mod differential;
mod scripts;
mod store;

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, Call, Failure, Lua, Request, Value, connect};
use crate::config::Config;

struct Probe(Arc<dyn Backend>);

impl Probe {
    async fn open(url: &str) -> Self {
        let config = Arc::new(url.parse::<Config>().unwrap());
        Self(connect(&config, Arc::new(|_| {})).await.unwrap().remove(0))
    }

    async fn eval_with(&self, source: &str, args: &[&str]) -> Result<Value, Failure> {
        let mut call = Call::default();
        args.iter().for_each(|arg| _ = call.args.push(arg));
        let request = Request {
            script: Arc::new(Lua::new("test", source.as_bytes().to_vec())),
            calls: vec![call],
            patience: Duration::from_secs(if self.0.address() == "memory:" { 1 } else { 30 }),
            confirm: false,
            gated: false,
        };
        self.0.run(&request).await.remove(0).map(|reply| reply.value)
    }

    async fn eval(&self, source: &str) -> Result<Value, Failure> {
        self.eval_with(source, &[]).await
    }

    /// Runs one command, whose words are separated by spaces.
    async fn call<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let words: Vec<_> = command.split(' ').collect();
        let value = self.eval_with("return redis.call(unpack(ARGV))", &words).await;
        redis::from_redis_value(value.unwrap()).unwrap()
    }
}
