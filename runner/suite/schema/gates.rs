//! The keys of `[compare]` and `[[limit]]`.

use serde_json::json;

use super::{KeySchema, amount, key, one_or_list, scalar, text, word};

fn filter() -> KeySchema {
    key(
        "where",
        "The points that it is about.",
        json!({ "type": "object" }),
    )
}

/// The keys of `[compare]`.
pub fn compare() -> Vec<KeySchema> {
    vec![
        key(
            "axis",
            "The key along which points are compared, or \"run\" for `compare BASE NEW`.",
            text(),
        ),
        key(
            "baseline",
            "The value that the others are compared with.",
            scalar(),
        ),
        filter(),
        key(
            "metric",
            "The metrics that are compared; by default each kernel's first.",
            one_or_list(text()),
        ),
        key(
            "scaling",
            "Adds speed-up and efficiency along the axis.",
            word(["strong", "weak"]),
        ),
        key(
            "margin",
            "Like \"5%\". It makes the comparison a gate.",
            amount(),
        ),
        key(
            "require",
            "Each turns its lack into exit 4.",
            one_or_list(word(["decided", "no-skips", "confirmed"])),
        ),
    ]
}

/// The keys of `[[limit]]`.
pub fn limit() -> Vec<KeySchema> {
    vec![
        filter(),
        key(
            "metric",
            "The metric that is bounded.",
            word(["time", "bandwidth", "rate"]),
        ),
        key("min", "With its unit, like \"10GB/s\".", amount()),
        key("max", "With its unit, like \"2us\".", amount()),
        key(
            "worst",
            "Bounds each launch's worst pair or host, in place of its value.",
            word(["pair", "host"]),
        ),
    ]
}
