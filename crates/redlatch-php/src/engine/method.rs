//! Turns Rust functions into PHP methods. A method's PHP types come from its Rust signature.

use std::panic::AssertUnwindSafe;

use ext_php_rs::args::Arg;
use ext_php_rs::builders::{ClassBuilder, FunctionBuilder};
use ext_php_rs::class::RegisteredClass;
use ext_php_rs::convert::IntoZval;
use ext_php_rs::exception::throw_object;
use ext_php_rs::flags::{DataType, MethodFlags};
use ext_php_rs::types::{ZendClassObject, Zval};
use ext_php_rs::zend::{ExecuteData, bailout, run_handler};

use super::param::Argument;
use super::{Failure, Outcome, Param, ffi};

/// `methods!(builder, Class; ...)` adds methods, each written as `name(self, a, b = null);`.
///
/// A method without `self` is static. A default is written as in PHP.
macro_rules! methods {
    ($builder:expr, $class:ident; $($name:ident $parameters:tt;)*) => {{
        let builder = $builder;
        $(let builder = $crate::engine::method!($class $name $parameters).add_to(builder);)*
        builder
    }};
}

macro_rules! method {
    ($class:ident $name:ident (self $(, $($rest:tt)*)?)) => {
        $crate::engine::method!(@ $class $name [$class] $($($rest)*)?)
    };
    ($class:ident $name:ident ($($rest:tt)*)) => {
        $crate::engine::method!(@ $class $name [] $($rest)*)
    };
    (@ $class:ident $name:ident [$($this:ident)?] $($arg:ident $(= $default:tt)?),*) => {{
        use ext_php_rs::{convert::IntoZval, types::Zval, zend::ExecuteData};
        use $crate::engine::{Method, Outcome, dispatch};

        extern "C" fn handler(frame: &mut ExecuteData, result: &mut Zval) {
            dispatch(frame, result, |_arguments| {
                $class::$name(
                    $(_arguments.this::<$this>()?,)?
                    $(_arguments.take(concat!($(stringify!($default))?))?),*
                )
            });
        }

        // Each parameter's name stands for its type here, which is inferred from the function.
        #[allow(non_camel_case_types)]
        fn describe<R: IntoZval, $($arg: $crate::engine::Param),*>(
            _: fn($(&$this,)? $($arg),*) -> Outcome<R>,
        ) -> Method {
            let is_static = concat!($(stringify!($this))?).is_empty();
            Method::new::<R>(stringify!($name), handler, is_static)
                $(.takes::<$arg>(stringify!($arg), concat!($(stringify!($default))?)))*
        }

        describe($class::$name)
    }};
}

pub(crate) use {method, methods};

/// `min_hold` as `minHold`.
pub(super) fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

/// A method's parameters, as PHP sees them.
#[derive(Default)]
pub struct Signature {
    parameters: Vec<Arg<'static>>,
    required: usize,
}

impl Signature {
    /// `default` is PHP code, or empty for a required parameter.
    pub(super) fn push(&mut self, name: &str, kind: DataType, default: &str) {
        let parameter = Arg::new(camel_case(name), kind);
        self.parameters.push(match default {
            "" => parameter,
            "null" => parameter.allow_null(),
            _ => parameter.default(default),
        });
        self.required += usize::from(default.is_empty());
    }
}

pub struct Method {
    function: FunctionBuilder<'static>,
    signature: Signature,
    flags: MethodFlags,
}

impl Method {
    pub fn new<R: IntoZval>(
        name: &str,
        handler: extern "C" fn(&mut ExecuteData, &mut Zval),
        is_static: bool,
    ) -> Self {
        let function = FunctionBuilder::new(camel_case(name), handler);
        let mut flags = MethodFlags::Public;
        flags.set(MethodFlags::Static, is_static);
        let signature = Signature::default();
        Self { function: function.returns(R::TYPE, false, R::NULLABLE), signature, flags }
    }

    pub fn takes<P: Param>(mut self, name: &str, default: &str) -> Self {
        P::declare(&mut self.signature, name, default);
        self
    }

    pub fn add_to(self, class: ClassBuilder) -> ClassBuilder {
        let function = self.function.required_args(self.signature.required);
        let function = self.signature.parameters.into_iter().fold(function, FunctionBuilder::arg);
        class.method(function, self.flags)
    }
}

/// The arguments of a call, which are taken in order.
pub struct Arguments<'a> {
    frame: &'a ExecuteData,
    given: u32,
    taken: u32,
}

impl<'a> Arguments<'a> {
    fn new(frame: &'a ExecuteData) -> Outcome<Self> {
        // SAFETY: the frame of a running method has its function and its count of arguments.
        unsafe {
            let (function, given) = (&(*frame.func).common, frame.This.u2.num_args);
            let (least, most) = (function.required_num_args, function.num_args);
            if !(least..=most).contains(&given) {
                ffi::zend_wrong_parameters_count_error(least, most);
                return Err(Failure::Unwinding);
            }
            Ok(Self { frame, given, taken: 0 })
        }
    }

    pub fn this<T: RegisteredClass>(&self) -> Outcome<&'a T> {
        let this = self.frame.This.object().and_then(ZendClassObject::<T>::from_zend_obj);
        let problem = || format!("this {} was not made by Redlatch", T::CLASS_NAME);
        Ok(this.ok_or_else(|| redlatch::Error::Invalid(problem()))?)
    }

    pub fn take<P: Param>(&mut self, default: &str) -> Outcome<P> {
        P::take(self, default)
    }

    /// The next argument, unless it was left out.
    pub(super) fn next(&mut self) -> Option<Argument<'a>> {
        let index = self.taken as usize;
        self.taken += 1;
        if self.taken > self.given {
            return None;
        }
        // SAFETY: the frame has this many arguments, and each is handed out once.
        let value = unsafe { self.frame.zend_call_arg(index) }?;
        Some(Argument { number: self.taken, value })
    }
}

/// Runs a method's body, and gives PHP its value or its exception.
pub fn dispatch<R: IntoZval>(
    frame: &ExecuteData,
    result: &mut Zval,
    body: impl FnOnce(&mut Arguments<'_>) -> Outcome<R>,
) {
    run_handler(AssertUnwindSafe(|| {
        let value = Arguments::new(frame).and_then(|mut arguments| body(&mut arguments));
        if let Err(failure) = value.and_then(|value| Ok(value.set_zval(result, false)?)) {
            fail(failure);
        }
    }));
}

fn fail(failure: Failure) {
    match failure {
        Failure::Library(error) => fail(crate::exceptions::from_error(&error)),
        Failure::Exception(exception) => throw_object(exception).expect("it is an object"),
        Failure::Unwinding => {}
        // SAFETY: the body has returned, so the jump passes over nothing that needs dropping.
        Failure::Fatal => unsafe { bailout() },
    }
}
