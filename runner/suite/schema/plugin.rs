//! The keys of `[plugin.NAME]`.

use super::{KeySchema, by_mpi, flag, key, named, one_or_list, scalar, table, text, word};

/// The keys of `[plugin.NAME]`, for all kinds of plugin.
pub fn plugin() -> Vec<KeySchema> {
    let mut keys = library_keys();
    keys.extend(program_keys());
    keys.extend(metric());
    keys
}

/// The keys of a plugin that is a shared library, or is built into one.
fn library_keys() -> Vec<KeySchema> {
    vec![
        key(
            "library",
            "A shared library, or one for each MPI.",
            by_mpi(text()),
        ),
        key(
            "source",
            "C, C++ or Fortran files, built once for each MPI.",
            one_or_list(text()),
        ),
        key("cflags", "For compiling C and C++.", one_or_list(text())),
        key("fflags", "For compiling Fortran.", one_or_list(text())),
        key("libs", "For linking the source.", one_or_list(text())),
    ]
}

/// The keys of a plugin that is an existing program, apart from those of its own `pattern`.
fn program_keys() -> Vec<KeySchema> {
    vec![
        key(
            "command",
            "An existing program with its arguments, or one for each MPI.",
            by_mpi(one_or_list(scalar())),
        ),
        key(
            "format",
            "The format of the program's output.",
            word(["osu", "imb", "nccl", "skampi", "netpipe"]),
        ),
        key(
            "output",
            "The file that the program writes its results to; `*` matches any text.",
            text(),
        ),
        key(
            "stdin",
            "The file or template that the program reads as its standard input.",
            text(),
        ),
        key("metric", "A name for what the pattern finds.", text()),
        key(
            "metrics",
            "Further numbers in the output, by their names.",
            named(table(metric())),
        ),
        key(
            "success",
            "Text that must be in the program's output.",
            text(),
        ),
        key(
            "failure",
            "Texts that must not be in the program's output.",
            one_or_list(text()),
        ),
        key(
            "build",
            "A shell command that writes the program to {out}, or one for each MPI.",
            by_mpi(text()),
        ),
        key(
            "inputs",
            "The files and folders that the build or the program reads.",
            one_or_list(text()),
        ),
        key(
            "templates",
            "Files to fill in for each launch, or new names for them.",
            by_mpi(one_or_list(text())),
        ),
        key("preload", "Observe the program from inside.", flag()),
    ]
}

/// The keys that say how to find one metric in a program's output.
pub fn metric() -> Vec<KeySchema> {
    vec![
        key(
            "pattern",
            "A regular expression that finds the program's numbers.",
            text(),
        ),
        key(
            "unit",
            "The unit of what the pattern finds.",
            word(["us", "MB/s", "1/s"]),
        ),
        key(
            "better",
            "Which way is better, where the unit does not say.",
            word(["lower", "higher"]),
        ),
        key(
            "take",
            "What to make of several matches; by default the worst.",
            word(["worst", "last", "median", "sum"]),
        ),
    ]
}
