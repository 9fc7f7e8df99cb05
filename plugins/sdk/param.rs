//! The parameters of a kernel, which a suite sets and [`About`](super::About) lists.

use std::ffi::CStr;
use std::ptr::null;

use super::abi;

/// A parameter of a kernel, which a suite sets as `params.NAME`.
///
/// Declare it as a constant, list it in [`About::params`](super::About::params), and read its value
/// from the [`Context`](super::Context). The `summary` describes it to users. A `range` is
/// `[min, max]`; it includes both ends, and must be finite and contain the default.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Param(pub(super) abi::Param);

impl Param {
    /// A parameter that is true or false. Read it with [`Context::flag`](super::Context::flag).
    pub const fn flag(name: &'static CStr, summary: &'static CStr, default: bool) -> Param {
        Param::with_integer_range(abi::PARAM_BOOL, name, summary, default as i64, [0, 1])
    }

    /// A whole number. Read it with [`Context::integer`](super::Context::integer).
    pub const fn integer(
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        Param::with_integer_range(abi::PARAM_INT, name, summary, default, range)
    }

    /// A number of bytes, which a suite may write like `"64KiB"`. Read it with
    /// [`Context::integer`](super::Context::integer).
    pub const fn bytes(
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        Param::with_integer_range(abi::PARAM_BYTES, name, summary, default, range)
    }

    /// A floating-point number. Read it with [`Context::real`](super::Context::real).
    pub const fn real(
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        Param::with_real_range(abi::PARAM_FLOAT, name, summary, default, range)
    }

    /// A time in seconds, which a suite writes like `"10ms"`. Read it with
    /// [`Context::real`](super::Context::real).
    pub const fn duration(
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        Param::with_real_range(abi::PARAM_DURATION, name, summary, default, range)
    }

    /// One of `choices`, which are written like `c"warm|cold"`. Read it with
    /// [`Context::text`](super::Context::text).
    pub const fn choice(
        name: &'static CStr,
        summary: &'static CStr,
        default: &'static CStr,
        choices: &'static CStr,
    ) -> Param {
        let text = Param::text(name, summary, default).0;
        Param(abi::Param {
            r#type: abi::PARAM_CHOICE,
            choices: choices.as_ptr(),
            ..text
        })
    }

    /// Any text. Read it with [`Context::text`](super::Context::text).
    pub const fn text(
        name: &'static CStr,
        summary: &'static CStr,
        default: &'static CStr,
    ) -> Param {
        Param(abi::Param {
            text_default: default.as_ptr(),
            ..Param::blank(abi::PARAM_TEXT, name, summary)
        })
    }

    const fn with_integer_range(
        kind: u32,
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        let [integer_min, integer_max] = range;
        Param(abi::Param {
            integer_default: default,
            integer_min,
            integer_max,
            ..Param::blank(kind, name, summary)
        })
    }

    const fn with_real_range(
        kind: u32,
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        let [real_min, real_max] = range;
        Param(abi::Param {
            real_default: default,
            real_min,
            real_max,
            ..Param::blank(kind, name, summary)
        })
    }

    /// A parameter whose default, range and choices are still to be filled in.
    const fn blank(kind: u32, name: &'static CStr, summary: &'static CStr) -> abi::Param {
        abi::Param {
            struct_size: size_of::<abi::Param>() as u32,
            r#type: kind,
            name: name.as_ptr(),
            summary: summary.as_ptr(),
            integer_default: 0,
            integer_min: 0,
            integer_max: 0,
            real_default: 0.0,
            real_min: 0.0,
            real_max: 0.0,
            text_default: null(),
            choices: null(),
        }
    }

    pub(super) fn name(&self) -> &'static CStr {
        // SAFETY: every constructor takes the name from a `&'static CStr`.
        unsafe { CStr::from_ptr(self.0.name) }
    }
}
