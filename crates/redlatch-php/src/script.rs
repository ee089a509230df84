//! `Redlatch\Script`: a user's Lua script, and its replies as PHP values.

use std::rc::Rc;

use ext_php_rs::convert::IntoZval;
use ext_php_rs::flags::DataType;
use ext_php_rs::php_class;
use ext_php_rs::types::Zval;
use redlatch::script::{Call, Step, Value};

use crate::engine::{self, Bytes, Instance, Outcome, Record, methods, records};
use crate::lease::Lease;
use crate::pool::Link;

#[php_class]
#[php(name = "Redlatch\\Script")]
pub struct Script {
    pub link: Rc<Link>,
    pub script: redlatch::Script,
}

records! {
    Trace { steps: Vec<TraceStep>, omitted: u64, result: Reply, error: Option<String> }
    TraceStep { command: Vec<Bytes>, reply: Reply, error: Option<String>, log: Option<Bytes> }
}

pub fn declare() -> ext_php_rs::error::Result<()> {
    Trace::declare()?;
    TraceStep::declare()?;
    engine::declare::<Script>(|class| {
        methods! { class, Script;
            run(self, keys = [], args = [], guarded_by = null);
            trace(self, keys = [], args = [], guarded_by = null);
            preload(self);
        }
    })
}

type Guard = Option<Instance<Lease>>;

impl Script {
    fn call(&self, keys: Vec<Bytes>, args: Vec<Bytes>, guard: Guard) -> Outcome<Call> {
        let call = keys.into_iter().fold(self.script.call(), Call::key);
        let call = args.iter().map(Bytes::as_ref).fold(call, Call::arg);
        Ok(match guard {
            Some(Instance(lease)) => call.guarded_by(lease.held()?),
            None => call,
        })
    }

    fn run(&self, keys: Vec<Bytes>, args: Vec<Bytes>, guard: Guard) -> Outcome<Reply> {
        Ok(Reply(self.link.client()?.eval(self.call(keys, args, guard)?)?))
    }

    fn trace(&self, keys: Vec<Bytes>, args: Vec<Bytes>, guard: Guard) -> Outcome<Trace> {
        let traced = self.link.client()?.trace(self.call(keys, args, guard)?);
        let (result, error) = match traced.result {
            Err(error) if !matches!(error, redlatch::Error::Script { .. }) => Err(error)?,
            result => split(result),
        };
        let mut trace = Trace { steps: Vec::new(), omitted: 0, result, error };
        for step in traced.steps {
            let (words, reply, log) = match step {
                Step::Command { words, reply } => (words, reply, None),
                Step::Log { text, .. } => (Vec::new(), Ok(Value::Nil), Some(Bytes(text))),
                Step::Omitted(count) => {
                    trace.omitted = count;
                    continue;
                }
            };
            let (command, (reply, error)) = (words.into_iter().map(Bytes).collect(), split(reply));
            trace.steps.push(TraceStep { command, reply, error, log });
        }
        Ok(trace)
    }

    fn preload(&self) -> Outcome<()> {
        Ok(self.link.client()?.preload(&self.script)?)
    }
}

fn split(result: Result<Value, impl ToString>) -> (Reply, Option<String>) {
    match result {
        Ok(value) => (Reply(value), None),
        Err(error) => (Reply(Value::Nil), Some(error.to_string())),
    }
}

/// What a script returned, or a command gave it.
pub struct Reply(Value);

impl IntoZval for Reply {
    const TYPE: DataType = DataType::Mixed;
    const NULLABLE: bool = false;

    fn set_zval(self, zval: &mut Zval, persistent: bool) -> ext_php_rs::error::Result<()> {
        match self.0 {
            Value::Nil => ().set_zval(zval, persistent),
            Value::Int(number) => number.set_zval(zval, persistent),
            Value::BulkString(bytes) => Bytes(bytes).set_zval(zval, persistent),
            Value::Okay => "OK".set_zval(zval, persistent),
            Value::SimpleString(text) => text.set_zval(zval, persistent),
            Value::Array(items) => {
                items.into_iter().map(Self).collect::<Vec<_>>().set_zval(zval, persistent)
            }
            Value::ServerError(error) => {
                format!("{} {}", error.code(), error.details().unwrap_or_default())
                    .set_zval(zval, persistent)
            }
            // The client speaks RESP2, which has no other type.
            _ => Err(ext_php_rs::error::Error::ZvalConversion(DataType::Mixed)),
        }
    }
}
