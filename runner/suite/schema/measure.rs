//! The keys of `[measure]`.

use serde_json::{Value, json};

use super::{KeySchema, amount, count, flag, key, word};

/// The keys of `[measure]`. `each` wraps the schema of a key's value, so that a matrix can allow
/// lists.
pub fn measure(each: fn(Value) -> Value) -> Vec<KeySchema> {
    let mut keys = launch_keys(each);
    keys.extend(sampling_keys(each));
    keys.extend(observation_keys(each));
    keys.push(key(
        "tolerate",
        "Launches of a cell that may crash or time out.",
        each(json!({ "type": "integer" })),
    ));
    keys
}

/// The keys that say how many launches there are, in what order, and for how long.
fn launch_keys(each: fn(Value) -> Value) -> Vec<KeySchema> {
    vec![
        key("rounds", "Launches for each cell.", each(count())),
        key(
            "max_rounds",
            "Further rounds go to comparisons that are still open, up to this many.",
            each(count()),
        ),
        key(
            "switch",
            "How often an axis with commands changes its value.",
            word(["rounds", "blocks"]),
        ),
        key("timeout", "For one launch, like \"60s\".", each(amount())),
    ]
}

/// The keys that say how a launch samples its sizes.
fn sampling_keys(each: fn(Value) -> Value) -> Vec<KeySchema> {
    vec![
        key(
            "statistic",
            "How a launch's samples become its value.",
            each(word(["median", "mean", "min", "p99"])),
        ),
        key(
            "warmup",
            "For each size: a time, or a number of iterations.",
            each(amount()),
        ),
        key(
            "time_per_size",
            "The most time spent sampling one size; min_samples wins over it.",
            each(amount()),
        ),
        key(
            "min_samples",
            "The fewest samples of one size.",
            each(count()),
        ),
        key(
            "max_samples",
            "The most samples of one size.",
            each(count()),
        ),
        key(
            "max_relative_error",
            "Sampling stops once the relative standard error is under this.",
            each(amount()),
        ),
        key(
            "work",
            "Stands in for a kernel's calibration.",
            each(count()),
        ),
        key(
            "refine",
            "Add sizes around each jump in a sweep.",
            each(flag()),
        ),
    ]
}

/// The keys that say what a launch observes besides its samples.
fn observation_keys(each: fn(Value) -> Value) -> Vec<KeySchema> {
    vec![
        key(
            "evidence",
            "Check that the cell ran with its settings.",
            each(flag()),
        ),
        key("state", "Probe the machine beside each size.", each(flag())),
        key(
            "timeline",
            "Record which CPU each thread was on.",
            each(flag()),
        ),
        key(
            "system",
            "Record kernel messages and scheduler settings.",
            each(flag()),
        ),
        key(
            "profile",
            "Count and time a program's MPI calls.",
            each(flag()),
        ),
    ]
}
