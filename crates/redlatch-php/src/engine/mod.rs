//! The boundary with PHP's engine, and the home of this crate's calls into it.
//!
//! Everything here runs on PHP's own thread, inside a method or one of the module's hooks. Methods
//! are declared through ext-php-rs's builders rather than its attributes, so that their arguments
//! are named, coerced and refused as those of PHP's own functions are.

#![allow(unsafe_code)]

mod ffi;
mod method;
pub mod object;
mod param;

use std::ffi::CString;
use std::panic::AssertUnwindSafe;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ext_php_rs::types::Zval;
use ext_php_rs::zend::{CatchError, ExecuteData, Function, try_catch};

pub use self::method::{Arguments, Method, Signature, dispatch};
pub(crate) use self::method::{method, methods};
pub(crate) use self::object::records;
pub use self::object::{Bytes, Record, conceal, declare, raise};
pub use self::param::{Amounts, Callback, Instance, Param, Secret, Time, unix_time};

/// Why a method gives no value.
pub enum Failure {
    /// To be thrown as its exception.
    Library(redlatch::Error),
    /// An exception to throw.
    Exception(Zval),
    /// PHP is already unwinding, for an exception or `exit`.
    Unwinding,
    /// A fatal error was caught on its way out, and goes on once Rust has cleaned up.
    Fatal,
}

pub type Outcome<T> = Result<T, Failure>;

impl From<redlatch::Error> for Failure {
    fn from(error: redlatch::Error) -> Self {
        Self::Library(error)
    }
}

impl From<ext_php_rs::error::Error> for Failure {
    fn from(error: ext_php_rs::error::Error) -> Self {
        redlatch::Error::Invalid(format!("the answer cannot be made a PHP value: {error}")).into()
    }
}

/// Runs what may run PHP code. `action` itself must own nothing that needs dropping.
fn enter_php(action: impl FnOnce()) -> Outcome<()> {
    match try_catch(AssertUnwindSafe(action)) {
        // SAFETY: the globals are this thread's, and live as long as it does.
        Ok(()) if unsafe { (*ffi::ext_php_rs_executor_globals()).exception.is_null() } => Ok(()),
        Ok(()) => Err(Failure::Unwinding),
        Err(CatchError::Bailout) => Err(Failure::Fatal),
        Err(panic) => panic!("{panic}"),
    }
}

/// Enforces the time limit and runs the handlers of signals that have arrived.
pub fn attend_to_signals() -> Outcome<()> {
    // SAFETY: these are the steps of the VM's own interrupt handler, on flags that it treats as
    // atomic booleans.
    enter_php(|| unsafe {
        let globals = ffi::ext_php_rs_executor_globals();
        if AtomicBool::from_ptr((&raw mut (*globals).vm_interrupt).cast()).swap(false, SeqCst) {
            if AtomicBool::from_ptr((&raw mut (*globals).timed_out).cast()).load(SeqCst) {
                ffi::zend_timeout();
            } else if let Some(interrupt) = ffi::zend_interrupt_function {
                interrupt((*globals).current_execute_data);
            }
        }
    })?;
    // A script that dispatches signals by hand, or by ticks, cannot do so while it waits here.
    enter_php(|| {
        if let Some(dispatch) = Function::try_from_function("pcntl_signal_dispatch") {
            drop(dispatch.try_call(Vec::new()));
        }
    })
}

/// Whether the script that called the running method throws its value away, or only tests it.
pub fn is_result_discarded() -> bool {
    // SAFETY: a method is running, so there is a frame. A frame of PHP code points at its current
    // instruction, a call is never the last one, and a jump stays within its function.
    unsafe {
        let frame = &*(*ffi::ext_php_rs_executor_globals()).current_execute_data;
        let is_php = |caller: &&ExecuteData| {
            caller
                .function()
                .is_some_and(|code| u32::from(code.type_) != ffi::ZEND_INTERNAL_FUNCTION)
        };
        let Some(caller) = frame.previous().filter(is_php) else { return false };
        let call = &*caller.opline;
        if call.opcode != ffi::ZEND_DO_FCALL || call.result_type == ffi::OPERAND_IS_VARIABLE {
            return false;
        }
        let (mut giver, mut next) = (call, caller.opline.add(1));
        loop {
            let taker = &*next;
            let operands = [(taker.op1_type, taker.op1.var), (taker.op2_type, taker.op2.var)];
            if giver.result_type == ffi::OPERAND_IS_UNUSED {
                return true;
            } else if !operands.contains(&(giver.result_type, giver.result.var)) {
                return false;
            } else if !ffi::RELAYS.contains(&taker.opcode) {
                return ffi::TESTS.contains(&taker.opcode);
            }
            (giver, next) = (taker, next.byte_offset(taker.op2.jmp_offset as i32 as isize));
            if giver.result_type == ffi::OPERAND_IS_VARIABLE {
                return false;
            }
        }
    }
}

/// The address of a fiber's context, or of the request's own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Fiber(usize);

pub fn current_fiber() -> Fiber {
    // SAFETY: the globals are this thread's, and live as long as it does.
    Fiber(unsafe { (*ffi::ext_php_rs_executor_globals()).current_fiber_context }.addr())
}

pub fn on_fiber_end(handler: extern "C" fn(Fiber)) {
    // SAFETY: a `Fiber` is passed as the pointer that the engine gives.
    unsafe { ffi::zend_observer_fiber_destroy_register(handler) };
}

impl Callback {
    pub fn call(&self, argument: &Zval) -> Outcome<Zval> {
        let mut result = Zval::new();
        let [callable, argument] = [&self.0, argument].map(|zval| ptr::from_ref(zval).cast_mut());
        let none = ptr::null_mut();
        // SAFETY: the engine reads the callable and copies the one argument; both outlive the call.
        enter_php(|| unsafe {
            ffi::_call_user_function_impl(
                none,
                callable,
                &raw mut result,
                1,
                argument,
                none.cast(),
            );
        })?;
        Ok(result.dereference().shallow_clone())
    }
}

/// Prints a table in `phpinfo()`.
pub fn print_info(rows: &[(&str, &str)]) {
    // SAFETY: each row passes as many C strings as it says, which outlive the call.
    unsafe {
        ffi::php_info_print_table_start();
        for &(name, value) in rows {
            let [name, value] = [name, value].map(|text| CString::new(text).unwrap_or_default());
            ffi::php_info_print_table_row(2, name.as_ptr(), value.as_ptr());
        }
        ffi::php_info_print_table_end();
    }
}
