//! The values that a cell's keys can have, and how they are compared.
//!
//! A CSV file does not say whether `60` is a count, a time or a plugin's word. So two values are equal
//! if they are printed the same, whatever their variants.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

/// The value of a matrix key, a label or a kernel parameter.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Value {
    /// The value of an integer or a float. Text is not parsed.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Value::Int(int) => Some(int as f64),
            Value::Float(float) => Some(float),
            _ => None,
        }
    }

    /// What the value is compared and hashed by.
    fn identity(&self) -> Identity<'_> {
        match self {
            Value::Bool(flag) => Identity::Flag(*flag),
            Value::Int(int) => Identity::Number(*int as f64, *int),
            Value::Float(float) => Identity::of_float(*float),
            Value::Text(text) => Identity::of_text(text),
        }
    }
}

/// A [`Value`] as it is printed, without regard to its variant.
#[derive(Clone, Copy)]
enum Identity<'a> {
    Flag(bool),
    /// A number both as a float and as an integer. The latter tells large integers apart, which have
    /// more digits than a float holds.
    Number(f64, i64),
    /// Text that is not how a flag or a number is printed.
    Text(&'a str),
}

impl<'a> Identity<'a> {
    fn of_float(float: f64) -> Identity<'a> {
        // Adding zero turns -0 into 0.
        Identity::Number(float + 0.0, float as i64)
    }

    fn of_text(text: &'a str) -> Identity<'a> {
        match text.as_bytes() {
            b"true" => Identity::Flag(true),
            b"false" => Identity::Flag(false),
            [b'-' | b'0'..=b'9', ..] => match text.parse::<f64>() {
                Ok(float) if (float + 0.0).to_string() == text => Identity::of_float(float),
                _ => Identity::Text(text),
            },
            _ => Identity::Text(text),
        }
    }
}

/// Flags come first, then numbers, then other text.
impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        use Identity::{Flag, Number, Text};
        match (self.identity(), other.identity()) {
            (Flag(a), Flag(b)) => a.cmp(&b),
            (Number(a_float, a_int), Number(b_float, b_int)) => {
                a_float.total_cmp(&b_float).then(a_int.cmp(&b_int))
            }
            (Text(a), Text(b)) => a.cmp(b),
            (Flag(_), _) | (_, Text(_)) => Ordering::Less,
            (_, Flag(_)) | (Text(_), _) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.identity() {
            Identity::Flag(flag) => flag.hash(state),
            Identity::Number(float, int) => (float.to_bits(), int).hash(state),
            Identity::Text(text) => text.hash(state),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Bool(flag) => flag.fmt(f),
            Value::Int(int) => int.fmt(f),
            Value::Float(float) => float.fmt(f),
            Value::Text(text) => text.fmt(f),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Value::Text(text)
    }
}

impl From<u32> for Value {
    fn from(count: u32) -> Self {
        Value::Int(count.into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn values_that_are_printed_the_same_are_equal_and_no_others() {
        let same = [Value::Int(60), Value::Float(60.0), "60".into()];
        assert_eq!(HashSet::from(same).len(), 1);
        assert_eq!(
            [Value::Float(0.5), Value::Bool(true)],
            ["0.5", "true"].map(Value::from)
        );
        let ascending = [
            Value::Bool(true),
            Value::Float(-0.5),
            Value::Int(1),
            Value::Float(1.1),
            Value::Int(1 << 60),
            Value::Int((1 << 60) + 1),
            "".into(),
            "01".into(),
            "1.10".into(),
        ];
        assert!(ascending.is_sorted_by(|a, b| a < b));
    }
}
