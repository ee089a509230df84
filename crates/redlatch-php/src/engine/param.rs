//! The types that methods take. PHP's own parser reads scalars, so `strict_types` has its effect.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::time::{Duration, SystemTime};

use ext_php_rs::class::RegisteredClass;
use ext_php_rs::flags::DataType;
use ext_php_rs::types::{ZendClassObject, ZendHashTable, Zval};
use redlatch::Error;

use super::{Arguments, Bytes, Failure, Outcome, Signature, ffi};

/// One parameter, or a group of them.
pub trait Param: Sized {
    fn declare(signature: &mut Signature, name: &str, default: &str);
    fn take(arguments: &mut Arguments<'_>, default: &str) -> Outcome<Self>;
}

/// One parameter.
pub trait Single: Sized {
    const TYPE: DataType;

    fn read(argument: Argument<'_>) -> Outcome<Self>;

    /// The value of a default that is written in PHP.
    fn parse(_default: &str) -> Option<Self> {
        None
    }
}

impl<T: Single> Param for T {
    fn declare(signature: &mut Signature, name: &str, default: &str) {
        signature.push(name, T::TYPE, default);
    }

    fn take(arguments: &mut Arguments<'_>, default: &str) -> Outcome<Self> {
        match arguments.next() {
            Some(argument) => T::read(argument),
            None => Ok(T::parse(default).expect("an optional parameter has a default of its type")),
        }
    }
}

/// A value that a caller passed.
pub struct Argument<'a> {
    pub(super) number: u32,
    pub(super) value: &'a mut Zval,
}

impl Argument<'_> {
    /// # Safety
    ///
    /// `format` must have `zend_parse_parameter` write a `T`, and at most a length after it.
    unsafe fn parse<T>(&mut self, format: &CStr, mut value: T) -> Outcome<(T, usize)> {
        let (number, format, mut length) = (self.number, format.as_ptr(), 0);
        // SAFETY: as the caller promises.
        match unsafe {
            ffi::zend_parse_parameter(
                0,
                number,
                self.value,
                format,
                &raw mut value,
                &raw mut length,
            )
        } {
            0 => Ok((value, length)),
            _ => Err(Failure::Unwinding),
        }
    }

    fn array(&self) -> Outcome<&ZendHashTable> {
        self.value.array().ok_or_else(|| self.wrong_type("must be of type array"))
    }

    fn wrong_type(&self, problem: &str) -> Failure {
        let problem = CString::new(problem).unwrap_or_default();
        // SAFETY: the format takes one C string, which outlives the call.
        unsafe { ffi::zend_argument_type_error(self.number, c"%s".as_ptr(), problem.as_ptr()) };
        Failure::Unwinding
    }

    fn out_of_range(&self, range: &str, value: impl std::fmt::Debug) -> Failure {
        Error::Invalid(format!("${} must be {range}, not {value:?}", self.name())).into()
    }

    fn name(&self) -> String {
        // SAFETY: the running method has a parameter of this number, whose name is a C string.
        let name = unsafe { CStr::from_ptr(ffi::get_active_function_arg_name(self.number)) };
        name.to_string_lossy().into()
    }
}

impl<T: Single> Single for Option<T> {
    const TYPE: DataType = T::TYPE;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        if argument.value.is_null() { Ok(None) } else { T::read(argument).map(Some) }
    }

    fn parse(_null: &str) -> Option<Self> {
        Some(None)
    }
}

macro_rules! scalars {
    ($($kind:ty: $php:ident, $format:literal;)*) => {$(
        impl Single for $kind {
            const TYPE: DataType = DataType::$php;

            fn read(mut argument: Argument<'_>) -> Outcome<Self> {
                // SAFETY: this format writes this type.
                Ok(unsafe { argument.parse($format, Self::default()) }?.0)
            }

            fn parse(default: &str) -> Option<Self> {
                default.parse().ok()
            }
        }
    )*};
}

scalars! {
    bool: Bool, c"b";
    f64: Double, c"d";
}

impl Single for i64 {
    const TYPE: DataType = DataType::Long;

    /// Without `strict_types`, PHP's parser would take 12.50 for 12, and null or false for 0.
    fn read(mut argument: Argument<'_>) -> Outcome<Self> {
        let is_digits =
            argument.value.str().is_some_and(|text| text.trim().parse::<Self>().is_ok());
        if !argument.value.is_long() && !is_digits {
            return Err(argument.wrong_type("must be of type int; nothing is rounded for you"));
        }
        // SAFETY: this format writes this type.
        Ok(unsafe { argument.parse(c"l", 0) }?.0)
    }

    fn parse(default: &str) -> Option<Self> {
        default.parse().ok()
    }
}

macro_rules! counts {
    ($($kind:ty: $range:literal;)*) => {$(
        impl Single for $kind {
            const TYPE: DataType = DataType::Long;

            fn read(argument: Argument<'_>) -> Outcome<Self> {
                let count = i64::read(Argument { value: &mut *argument.value, ..argument })?;
                count.try_into().map_err(|_| argument.out_of_range($range, count))
            }

            fn parse(default: &str) -> Option<Self> {
                default.parse().ok()
            }
        }
    )*};
}

counts! {
    u32: "from 0 to 4294967295";
    u64: "0 or more";
    usize: "0 or more";
}

impl Single for Duration {
    const TYPE: DataType = DataType::Double;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        let seconds = f64::read(Argument { value: &mut *argument.value, ..argument })?;
        // The cap is past the year 9999, and keeps sums with a time from overflowing.
        Self::try_from_secs_f64(if seconds > 1e12 { 1e12 } else { seconds })
            .map_err(|_| argument.out_of_range("0 or more seconds", seconds))
    }
}

/// Seconds since 1970.
pub struct Time(pub SystemTime);

impl Single for Time {
    const TYPE: DataType = DataType::Double;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        Ok(Self(SystemTime::UNIX_EPOCH + Duration::read(argument)?))
    }
}

pub fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

impl Single for Bytes {
    const TYPE: DataType = DataType::String;

    fn read(mut argument: Argument<'_>) -> Outcome<Self> {
        // SAFETY: this format writes a pointer to the argument's bytes, and their length.
        unsafe {
            let (start, length) = argument.parse(c"s", ptr::null::<c_char>())?;
            Ok(Self(std::slice::from_raw_parts(start.cast(), length).into()))
        }
    }
}

/// Text that no message may quote.
pub struct Secret(pub String);

impl Single for Secret {
    const TYPE: DataType = DataType::String;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        let name = argument.name();
        let text = String::from_utf8(Bytes::read(argument)?.0);
        Ok(Self(text.map_err(|_| Error::Invalid(format!("${name} is not UTF-8 text")))?))
    }
}

fn word(value: &Zval) -> Option<Bytes> {
    let value = value.dereference();
    let number =
        || value.long().map(|n| n.to_string()).or_else(|| Some(value.double()?.to_string()));
    let string = value.zend_str().map(|string| string.as_bytes().into());
    string.or_else(|| number().map(String::into_bytes)).map(Bytes)
}

impl Single for Vec<Bytes> {
    const TYPE: DataType = DataType::Array;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        let words: Option<Self> = argument.array()?.values().map(word).collect();
        words.ok_or_else(|| argument.wrong_type("must contain only strings and numbers"))
    }

    fn parse(_empty: &str) -> Option<Self> {
        Some(Self::new())
    }
}

/// An array from accounts to amounts.
pub struct Amounts(pub Vec<(Bytes, i64)>);

impl Single for Amounts {
    const TYPE: DataType = DataType::Array;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        let mut items = argument.array()?.iter();
        let amounts: Option<Vec<_>> = std::iter::from_fn(|| items.next_zval())
            .map(|(account, amount)| word(&account).zip(amount.dereference().long()))
            .collect();
        amounts.map(Self).ok_or_else(|| argument.wrong_type("must map accounts to integers"))
    }
}

pub struct Callback(pub(super) Zval);

impl Single for Callback {
    const TYPE: DataType = DataType::Callable;

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        if !argument.value.is_callable() {
            return Err(argument.wrong_type("must be a valid callback"));
        }
        Ok(Self(argument.value.shallow_clone()))
    }
}

/// A copy of what an object of one of this extension's classes holds.
pub struct Instance<T>(pub T);

impl<T: RegisteredClass + Clone> Single for Instance<T> {
    const TYPE: DataType = DataType::object(T::CLASS_NAME);

    fn read(argument: Argument<'_>) -> Outcome<Self> {
        match argument.value.object().and_then(ZendClassObject::<T>::from_zend_obj) {
            Some(object) => Ok(Self(T::clone(object))),
            None => Err(argument.wrong_type(&format!("must be of type {}", T::CLASS_NAME))),
        }
    }
}
