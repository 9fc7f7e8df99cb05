//! Gives the keys of an exported cell their spelling and their type again, so that the imported
//! cell equals the one that was exported.

use crate::model::axes::Form;
use crate::model::{Key, ParamKind, Value};
use crate::site::mpi;
use crate::store::import::kernel::bundled;

/// Puts a built-in value into lower case, since such values ignore letter case, as in a suite. The
/// details after a colon keep their case.
pub fn spelling(key: &str, text: &str) -> String {
    let (word, detail) = text.split_at(text.find(':').unwrap_or(text.len()));
    let lower = word.to_ascii_lowercase();
    let is_built_in = match Key::of(key) {
        Key::BuiltIn(axis) => match axis.info().form {
            Form::Mpi => mpi::built_in_names().any(|name| name == lower),
            Form::Word(_) => true,
            Form::Count(_) => false,
        },
        Key::Kernel => bundled(&lower).is_some(),
        _ => false,
    };
    if is_built_in {
        lower + detail
    } else {
        text.to_owned()
    }
}

/// The value of a key, of the type that the planner gives it.
pub fn value(kernel: &str, key: &str, text: &str) -> Value {
    number_or_bool(kernel, key, text).unwrap_or_else(|| text.into())
}

/// The value, unless it is text.
fn number_or_bool(kernel: &str, key: &str, text: &str) -> Option<Value> {
    let is_name = matches!(
        Key::of(key),
        Key::Kernel | Key::MPI | Key::Run | Key::Axis(_) | Key::Label(_)
    );
    if is_name {
        return None;
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite());
    match param_kind(kernel, key) {
        Some(ParamKind::Text | ParamKind::Choice { .. }) => return None,
        Some(ParamKind::Float { .. } | ParamKind::Duration { .. }) => {
            return float.map(Value::Float);
        }
        // Only a plugin knows what its parameter is, but no number is exported as `1.10`.
        None if Key::of(key).as_param().is_some() && has_trailing_zero(text) => return None,
        None if key.contains('.') && text.ends_with(".0") => return float.map(Value::Float),
        _ => {}
    }
    if let Some(integer) = integer(text) {
        return Some(Value::Int(integer));
    }
    if text.contains(['.', 'e', 'E'])
        && let Some(float) = float
    {
        return Some(Value::Float(float));
    }
    text.to_ascii_lowercase().parse().ok().map(Value::Bool)
}

/// The kind of the parameter, if the key names a parameter of a bundled kernel.
fn param_kind(kernel: &str, key: &str) -> Option<&'static ParamKind> {
    let name = Key::of(key).as_param()?;
    let params = &bundled(kernel)?.params;
    let param = params.iter().find(|param| param.name == name)?;
    Some(&param.kind)
}

/// Parses `8` or `8.0`. A text with a leading zero, such as `007`, is no integer.
fn integer(text: &str) -> Option<i64> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    if digits.starts_with('0') && digits.len() > 1 {
        return None;
    }
    digits.parse().ok()
}

/// Whether the last of several decimals is a zero, as in `1.10`.
fn has_trailing_zero(text: &str) -> bool {
    let Some((_, fraction)) = text.split_once('.') else {
        return false;
    };
    fraction.len() > 1 && fraction.ends_with('0') && !fraction.contains(['e', 'E'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_that_a_spreadsheet_wrote_with_a_decimal_is_an_integer() {
        assert_eq!(integer("8.0"), Some(8));
        assert_eq!(integer("0.0"), Some(0));
        assert_eq!(integer("007"), None);
    }
}
