//! The keys of `[matrix]` and `[defaults]`.

use serde_json::{Value, json};

use super::{KeySchema, amount, key, measure, named, one_or_list, scalar, table, text, word};
use crate::model::CATALOG;
use crate::model::axes::{BuiltIn, Form};
use crate::site::mpi;

/// The schema of one matrix.
pub fn matrix() -> Value {
    let mut keys: Vec<KeySchema> = BuiltIn::ALL.iter().copied().map(setting_key).collect();
    keys.extend(workload_keys());
    keys.extend(group_keys());
    keys.extend(product_keys());
    table(keys)
}

/// The key of a built-in setting.
fn setting_key(axis: BuiltIn) -> KeySchema {
    let (form, description) = axis.form();
    let value = match form {
        Form::Count(_) => amount(),
        Form::Word(names) => word(names),
        Form::Mpi => word(mpi::built_in_names()),
    };
    key(axis.key(), description, one_or_list(value))
}

/// The keys that say which kernel runs, on which hosts and at which sizes.
fn workload_keys() -> Vec<KeySchema> {
    let kernels = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .map(|kernel| &kernel.name);
    vec![
        key(
            "kernel",
            "A bundled kernel, or NAME/KERNEL from a [plugin.NAME] table.",
            one_or_list(word(kernels)),
        ),
        key(
            "hosts",
            "Some of the run's hosts: \"each\", \"pairs\", or lists like \"n[1-2],n7\".",
            one_or_list(one_or_list(word(["each", "pairs"]))),
        ),
        key(
            "sizes",
            "Bytes, like 8, \"64KiB\" or \"1..4MiB *2\".",
            one_or_list(amount()),
        ),
    ]
}

/// The keys that hold a table of axes, like `params.window`.
fn group_keys() -> Vec<KeySchema> {
    vec![
        key(
            "params",
            "Parameters of the kernels; `mpitrial kernels` lists them.",
            named(one_or_list(scalar())),
        ),
        key(
            "measure",
            "Replaces keys of [measure] for these cells.",
            table(measure(one_or_list)),
        ),
        key(
            "axis",
            "Values of your own axes.",
            named(one_or_list(scalar())),
        ),
        key(
            "env",
            "Variables for every rank: values, sweeps or \"unset\".",
            named(one_or_list(scalar())),
        ),
        key(
            "mca",
            "Open MPI's parameters: values, sweeps or \"unset\".",
            named(one_or_list(scalar())),
        ),
    ]
}

/// The keys that add cells to the product of the axes, or take cells from it.
fn product_keys() -> Vec<KeySchema> {
    vec![
        key(
            "algorithm",
            "For collectives: \"all\", or the library's names.",
            one_or_list(scalar()),
        ),
        key(
            "exclude",
            "Cells to leave out.",
            one_or_list(json!({ "type": "object" })),
        ),
        key(
            "zip",
            "Lists of axes that move together.",
            json!({ "type": "array", "items": { "type": "array", "items": text() } }),
        ),
    ]
}
