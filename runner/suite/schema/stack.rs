//! The keys of `[launch]`, `[mpi.NAME]` and `[axis.NAME.VALUE]`.

use serde_json::json;

use super::{KeySchema, amount, by_mpi, count, flag, key, named, one_or_list, scalar, text, word};
use crate::site::launcher;

fn env() -> KeySchema {
    let variables = named(json!({ "anyOf": [scalar(), named(scalar())] }));
    key(
        "env",
        "Variables for every rank; an inner table is for the MPI of its name.",
        variables,
    )
}

fn launcher_args() -> KeySchema {
    key(
        "launcher_args",
        "Further arguments for the launcher.",
        by_mpi(one_or_list(scalar())),
    )
}

/// The keys of `[launch]`.
pub fn launch() -> Vec<KeySchema> {
    let mut launcher = word(launcher::NAMED.iter().map(|(name, _)| name));
    launcher["type"] = json!(["string", "array"]);
    launcher["items"] = scalar();
    vec![
        key(
            "launcher",
            "What starts the ranks: a name, or a command as a list.",
            launcher,
        ),
        key(
            "hostfile",
            "A host file of Open MPI or MPICH, or a node file.",
            text(),
        ),
        key(
            "hosts",
            "Host names, like \"n[1-4]\" or \"n1:8\".",
            one_or_list(text()),
        ),
        key("agent", "A program to use in place of ssh.", text()),
        env(),
        launcher_args(),
        key(
            "check_options",
            "Refuse MCA and CVAR names that the library does not list.",
            flag(),
        ),
        key("partition", "For --submit.", scalar()),
        key("account", "For --submit.", scalar()),
        key("nodes", "For --submit.", count()),
        key(
            "submit_args",
            "For --submit: further arguments for sbatch, qsub, bsub or flux batch.",
            one_or_list(scalar()),
        ),
        key("time_limit", "For --submit, like \"2h\".", amount()),
        key(
            "outage_timeout",
            "How long to wait for a machine on which launches have begun to fail.",
            amount(),
        ),
    ]
}

/// The keys of `[mpi.NAME]`.
pub fn mpi() -> Vec<KeySchema> {
    vec![
        key("prefix", "The folder that has its `bin` and `lib`.", text()),
        key("library", "Its shared library.", text()),
        key(
            "modules",
            "Environment modules to load for it.",
            one_or_list(text()),
        ),
        key("mpicc", "Its C compiler.", text()),
        key("mpiexec", "Its launcher.", text()),
        key("kit", "A folder from `mpitrial prepare --out`.", text()),
        env(),
        launcher_args(),
    ]
}

/// The keys of `[axis.NAME.VALUE]`.
pub fn axis_value() -> Vec<KeySchema> {
    vec![
        env(),
        launcher_args(),
        key(
            "before",
            "A shell command that brings the value into force.",
            text(),
        ),
        key(
            "after",
            "A shell command that undoes it. It always runs.",
            text(),
        ),
        key("timeout", "For each of the two commands.", amount()),
    ]
}
