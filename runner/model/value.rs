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
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Value::Int(int) => Some(int as f64),
            Value::Float(float) => Some(float),
            _ => None,
        }
    }

    /// A CSV does not say whether `60` is a count, a time or a plugin's word, so values that are printed
    /// the same are equal. In order: flags, numbers, other text. A large integer has more digits than its float.
    fn identity(&self) -> (u8, f64, i64, &str) {
        let number = |float: f64| (1, float + 0.0, float as i64, "");
        match self {
            Value::Bool(flag) => (0, 0.0, i64::from(*flag), ""),
            Value::Int(int) => (1, *int as f64, *int, ""),
            Value::Float(float) => number(*float),
            Value::Text(text) => match text.as_bytes() {
                b"true" | b"false" => (0, 0.0, i64::from(text == "true"), ""),
                [b'-' | b'0'..=b'9', ..] => match text.parse::<f64>() {
                    Ok(float) if (float + 0.0).to_string() == *text => number(float),
                    _ => (2, 0.0, 0, text),
                },
                _ => (2, 0.0, 0, text),
            },
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.identity(), other.identity());
        a.0.cmp(&b.0)
            .then(a.1.total_cmp(&b.1))
            .then((a.2, a.3).cmp(&(b.2, b.3)))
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
            (_, float, int, "") => (float.to_bits(), int).hash(state),
            (.., text) => text.hash(state),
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
