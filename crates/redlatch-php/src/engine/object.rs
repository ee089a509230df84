//! Classes: those that wrap a Rust value, and records, which are only read-only properties.

use std::ptr;

use ext_php_rs::builders::ClassBuilder;
use ext_php_rs::class::RegisteredClass;
use ext_php_rs::convert::IntoZval;
use ext_php_rs::error::Result;
use ext_php_rs::flags::{ClassFlags, DataType};
use ext_php_rs::types::{ZendObject, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ZendType};

use super::{Failure, Outcome, ffi};

/// A PHP string, which may hold any bytes.
pub struct Bytes(pub Vec<u8>);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl IntoZval for Bytes {
    const TYPE: DataType = DataType::String;
    const NULLABLE: bool = false;

    fn set_zval(self, zval: &mut Zval, persistent: bool) -> Result<()> {
        zval.set_zend_string(ZendStr::new(self, persistent));
        Ok(())
    }
}

/// A class of PHP's own, or one that this extension has declared.
pub fn class(name: &str) -> &'static ClassEntry {
    // SAFETY: the table holds class entries, and internal ones last as long as PHP does.
    let entry = unsafe {
        let classes = (*ffi::ext_php_rs_compiler_globals()).class_table;
        ffi::zend_hash_str_find_ptr_lc(classes, name.as_ptr().cast(), name.len())
            .cast::<ClassEntry>()
            .as_ref()
    };
    entry.expect("the class is declared")
}

/// Declares the class that wraps a `T`, with the methods that `add_methods` gives it.
pub fn declare<T: RegisteredClass>(add_methods: fn(ClassBuilder) -> ClassBuilder) -> Result<()> {
    add_methods(ClassBuilder::new(T::CLASS_NAME))
        .flags(ClassFlags::Final | ClassFlags::NoDynamicProperties)
        .object_override::<T>()
        .registration(|class, parameters| {
            T::get_metadata().set_ce(class);
            T::get_metadata().set_arg_info(parameters);
        })
        .register()
}

/// Keeps a method's argument, counted from 1, out of stack traces.
pub fn conceal<T: RegisteredClass>(method: &str, number: u32) {
    let methods = &T::get_metadata().ce().function_table;
    let attribute = ZendStr::new_interned("SensitiveParameter", true).into_raw();
    // SAFETY: the table holds functions, which may be changed until the module has started.
    unsafe {
        let method = ffi::zend_hash_str_find_ptr_lc(methods, method.as_ptr().cast(), method.len());
        let method = method.cast::<ffi::zend_function>().as_mut().expect("the method is declared");
        let attributes = &raw mut method.common.attributes;
        ffi::zend_add_attribute(
            attributes,
            attribute,
            0,
            ffi::ZEND_ATTRIBUTE_PERSISTENT,
            number,
            0,
        );
    }
}

/// A class made by [`records!`].
pub trait Record: IntoZval {
    fn declare() -> Result<()>;
}

/// Defines structs that become objects of the `Redlatch` classes of the same names.
macro_rules! records {
    ($($class:ident $(extends $parent:literal)? { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        pub struct $class { $(pub $field: $kind),* }

        const _: () = {
            use ext_php_rs::{builders::ClassBuilder, convert::IntoZval, error::Result};
            use ext_php_rs::{flags::DataType, types::Zval};
            use $crate::engine::object;

            const NAME: &str = concat!("Redlatch\\", stringify!($class));

            impl object::Record for $class {
                fn declare() -> Result<()> {
                    let class = ClassBuilder::new(NAME)
                        $(.extends((|| object::class($parent), $parent)))?;
                    object::declare_record(class)?;
                    $(object::declare_property::<$kind>(NAME, stringify!($field));)*
                    Ok(())
                }
            }

            impl IntoZval for $class {
                const TYPE: DataType = DataType::object(NAME);
                const NULLABLE: bool = false;

                fn set_zval(self, zval: &mut Zval, _: bool) -> Result<()> {
                    *zval = object::instantiate(NAME)?;
                    $(object::set(zval, stringify!($field), self.$field)?;)*
                    Ok(())
                }
            }
        };
    )*};
}

pub(crate) use records;

pub fn declare_record(class: ClassBuilder) -> Result<()> {
    class.registration(|_, _| {}).register()
}

pub fn declare_property<T: IntoZval>(class_name: &str, field: &str) {
    let name = ZendStr::new_interned(super::method::camel_case(field), true).into_raw();
    let kind = ZendType::empty_from_type(T::TYPE, false, false, T::NULLABLE);
    // SAFETY: a class may be changed until the module has started. A zeroed value is "undefined",
    // which leaves the property uninitialised.
    unsafe {
        ffi::zend_declare_typed_property(
            ptr::from_ref(class(class_name)).cast_mut(),
            name,
            &mut std::mem::zeroed(),
            ffi::ZEND_ACC_PUBLIC | ffi::ZEND_ACC_READONLY,
            ptr::null_mut(),
            kind.filter(|kind| kind.ptr.is_null()).expect("a property is a scalar or an array"),
        );
    }
}

pub fn instantiate(class_name: &str) -> Result<Zval> {
    ZendObject::new(class(class_name)).into_zval(false)
}

/// Sets a property as the object's own class would.
pub fn set(object: &mut Zval, field: &str, value: impl IntoZval) -> Result<()> {
    let (name, mut value) = (super::method::camel_case(field), value.into_zval(false)?);
    let object = object.object_mut().expect("it is an object");
    // SAFETY: the engine reads the name and copies the value, and both outlive the call.
    unsafe {
        ffi::zend_update_property(object.ce, object, name.as_ptr().cast(), name.len(), &mut value);
    }
    Ok(())
}

/// Makes the exception, which takes its file, line and trace from the running script.
pub fn raise(exception: impl Record, message: impl ToString) -> Failure {
    let make = || -> Outcome<Zval> {
        let mut exception = exception.into_zval(false)?;
        set(&mut exception, "message", message.to_string())?;
        Ok(exception)
    };
    make().map_or_else(|failure| failure, Failure::Exception)
}
