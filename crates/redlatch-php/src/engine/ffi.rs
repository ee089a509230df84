//! ext-php-rs's bindings, and the few parts of PHP's API that they leave out.

use std::ffi::{c_char, c_int, c_void};

pub use ext_php_rs::ffi::*;

use super::Fiber;

pub const ZEND_ACC_READONLY: u32 = 1 << 7;
pub const ZEND_ATTRIBUTE_PERSISTENT: u32 = 1;
pub const OPERAND_IS_UNUSED: u8 = 0;
pub const OPERAND_IS_VARIABLE: u8 = 8;
pub const ZEND_DO_FCALL: u8 = 60;
/// The instructions that at most test their operand, and free it: `BOOL_NOT`, `BOOL_XOR`, the four
/// comparisons for equality, the four conditional jumps, `BOOL`, `FREE`, `TYPE_CHECK` and
/// `INSTANCEOF`.
pub const TESTS: [u8; 14] = [14, 15, 16, 17, 18, 19, 43, 44, 46, 47, 52, 70, 123, 138];
/// `JMP_SET` and `COALESCE`, for `?:` and `??`. They pass an object on to the instruction that they
/// jump to.
pub const RELAYS: [u8; 2] = [152, 169];

unsafe extern "C" {
    pub fn zend_timeout() -> !;
    pub fn zend_observer_fiber_destroy_register(handler: extern "C" fn(Fiber));
    pub fn zend_parse_parameter(
        flags: c_int,
        number: u32,
        argument: *mut zval,
        format: *const c_char,
        ...
    ) -> c_int;
    pub fn get_active_function_arg_name(number: u32) -> *const c_char;
    pub fn zend_argument_type_error(number: u32, format: *const c_char, ...);
    pub fn zend_declare_typed_property(
        class: *mut zend_class_entry,
        name: *mut zend_string,
        default: *mut zval,
        flags: u32,
        comment: *mut zend_string,
        kind: zend_type,
    ) -> *mut c_void;
    pub fn zend_update_property(
        scope: *const zend_class_entry,
        object: *mut zend_object,
        name: *const c_char,
        length: usize,
        value: *mut zval,
    );
    pub fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut zend_string,
        arguments: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut c_void;
}
