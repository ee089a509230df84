//! An exception for each outcome other than success.

use redlatch::Error;

use crate::engine::{Bytes, Failure, Record, raise, records};

records! {
    RedlatchException extends "RuntimeException" {}
    InvalidException extends "Redlatch\\RedlatchException" {}
    BusyException extends "Redlatch\\RedlatchException" {}
    LostException extends "Redlatch\\RedlatchException" {}
    RecoveringException extends "Redlatch\\RedlatchException" { retry_after: f64 }
    UnavailableException extends "Redlatch\\RedlatchException" {}
    UnknownOutcomeException extends "Redlatch\\RedlatchException" { id: Option<Bytes> }
    RefusedException extends "Redlatch\\RedlatchException" {}
    NotFoundException extends "Redlatch\\RedlatchException" {}
    ScriptException extends "Redlatch\\RedlatchException" { script_line: Option<u32> }
}

pub fn declare() -> ext_php_rs::error::Result<()> {
    RedlatchException::declare()?;
    InvalidException::declare()?;
    BusyException::declare()?;
    LostException::declare()?;
    RecoveringException::declare()?;
    UnavailableException::declare()?;
    UnknownOutcomeException::declare()?;
    RefusedException::declare()?;
    NotFoundException::declare()?;
    ScriptException::declare()
}

pub fn from_error(error: &Error) -> Failure {
    match error {
        Error::Invalid(_) => raise(InvalidException {}, error),
        Error::Busy { .. } => raise(BusyException {}, error),
        Error::Lost { .. } => raise(LostException {}, error),
        Error::Recovering { left, .. } => {
            raise(RecoveringException { retry_after: left.as_secs_f64() }, error)
        }
        Error::Unavailable { .. } => raise(UnavailableException {}, error),
        Error::Unknown { id, .. } => {
            raise(UnknownOutcomeException { id: id.clone().map(Bytes) }, error)
        }
        Error::Refused { .. } => raise(RefusedException {}, error),
        Error::NotFound(_) => raise(NotFoundException {}, error),
        Error::Script { line, .. } => raise(ScriptException { script_line: *line }, error),
        _ => raise(RedlatchException {}, error),
    }
}
