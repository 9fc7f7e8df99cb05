//! The keys of each table of a suite: what the reader accepts, and the JSON Schema for editors.

use std::convert::identity;

use serde_json::{Map, Value, json};

use crate::model::CATALOG;
use crate::settings::{BuiltIn, Form};
use crate::{launcher, mpi};

/// A key, its description, and the schema of its value.
type Described = (&'static str, &'static str, Value);

pub fn names(keys: impl IntoIterator<Item = Described>) -> Vec<&'static str> {
    keys.into_iter().map(|(name, ..)| name).collect()
}

fn table(keys: impl IntoIterator<Item = Described>) -> Value {
    let described = keys.into_iter().map(|(key, description, mut schema)| {
        schema["description"] = description.into();
        (key.to_owned(), schema)
    });
    json!({ "type": "object", "additionalProperties": false, "properties": Map::from_iter(described) })
}

fn named(each: Value) -> Value {
    json!({ "type": "object", "additionalProperties": each })
}

fn one_or_list(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item }] })
}

fn by_mpi(value: Value) -> Value {
    json!({ "anyOf": [value, named(value.clone())] })
}

/// Names are offered, not enforced: letter case is free, and many take a detail after a colon.
fn word<S: serde::Serialize>(examples: impl IntoIterator<Item = S>) -> Value {
    json!({ "type": "string", "examples": Vec::from_iter(examples) })
}

fn text() -> Value {
    json!({ "type": "string" })
}

fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn count() -> Value {
    json!({ "type": "integer", "minimum": 1 })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

/// A number, or text such as a term or a quantity with its unit.
fn amount() -> Value {
    json!({ "type": ["number", "string"] })
}

/// `each` wraps the schema of a key's value.
pub fn measure(each: fn(Value) -> Value) -> Vec<Described> {
    vec![
        ("rounds", "Launches for each cell.", each(count())),
        (
            "max_rounds",
            "Further rounds go to comparisons that are still open, up to this many.",
            each(count()),
        ),
        (
            "switch",
            "How often an axis with commands changes its value.",
            word(["rounds", "blocks"]),
        ),
        ("timeout", "For one launch, like \"60s\".", each(amount())),
        (
            "statistic",
            "How a launch's samples become its value.",
            each(word(["median", "mean", "min", "p99"])),
        ),
        (
            "warmup",
            "For each size: a time, or a number of iterations.",
            each(amount()),
        ),
        (
            "time_per_size",
            "The most time spent sampling one size; min_samples wins over it.",
            each(amount()),
        ),
        (
            "min_samples",
            "The fewest samples of one size.",
            each(count()),
        ),
        (
            "max_samples",
            "The most samples of one size.",
            each(count()),
        ),
        (
            "max_relative_error",
            "Sampling stops once the relative standard error is under this.",
            each(amount()),
        ),
        (
            "work",
            "Stands in for a kernel's calibration.",
            each(count()),
        ),
        (
            "refine",
            "Add sizes around each jump in a sweep.",
            each(flag()),
        ),
        (
            "evidence",
            "Check that the cell ran with its settings.",
            each(flag()),
        ),
        ("state", "Probe the machine beside each size.", each(flag())),
        (
            "timeline",
            "Record which CPU each thread was on.",
            each(flag()),
        ),
        (
            "system",
            "Record kernel messages and scheduler settings.",
            each(flag()),
        ),
        (
            "profile",
            "Count and time a program's MPI calls.",
            each(flag()),
        ),
        (
            "tolerate",
            "Launches of a cell that may crash or time out.",
            each(json!({ "type": "integer" })),
        ),
    ]
}

fn matrix() -> Value {
    let kernels = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .map(|kernel| &kernel.name);
    let built_in = BuiltIn::ALL.iter().map(|axis| {
        let (form, description) = axis.form();
        let value = match form {
            Form::Count(_) => amount(),
            Form::Word(names) => word(names),
            Form::Mpi => word(mpi::built_in_names()),
        };
        (axis.key(), description, one_or_list(value))
    });
    table(built_in.chain([
        (
            "kernel",
            "A bundled kernel, or NAME/KERNEL from a [plugin.NAME] table.",
            one_or_list(word(kernels)),
        ),
        (
            "hosts",
            "Some of the run's hosts: \"each\", \"pairs\", or lists like \"n[1-2],n7\".",
            one_or_list(one_or_list(word(["each", "pairs"]))),
        ),
        (
            "sizes",
            "Bytes, like 8, \"64KiB\" or \"1..4MiB *2\".",
            one_or_list(amount()),
        ),
        (
            "params",
            "Parameters of the kernels; `mpitrial kernels` lists them.",
            named(one_or_list(scalar())),
        ),
        (
            "measure",
            "Replaces keys of [measure] for these cells.",
            table(measure(one_or_list)),
        ),
        (
            "axis",
            "Values of your own axes.",
            named(one_or_list(scalar())),
        ),
        (
            "env",
            "Variables for every rank: values, sweeps or \"unset\".",
            named(one_or_list(scalar())),
        ),
        (
            "mca",
            "Open MPI's parameters: values, sweeps or \"unset\".",
            named(one_or_list(scalar())),
        ),
        (
            "algorithm",
            "For collectives: \"all\", or the library's names.",
            one_or_list(scalar()),
        ),
        (
            "exclude",
            "Cells to leave out.",
            one_or_list(json!({ "type": "object" })),
        ),
        (
            "zip",
            "Lists of axes that move together.",
            json!({ "type": "array", "items": { "type": "array", "items": text() } }),
        ),
    ]))
}

fn env() -> Described {
    let variables = named(json!({ "anyOf": [scalar(), named(scalar())] }));
    (
        "env",
        "Variables for every rank; an inner table is for the MPI of its name.",
        variables,
    )
}

fn launcher_args() -> Described {
    (
        "launcher_args",
        "Further arguments for the launcher.",
        by_mpi(one_or_list(scalar())),
    )
}

fn filter() -> Described {
    (
        "where",
        "The points that it is about.",
        json!({ "type": "object" }),
    )
}

pub fn launch() -> Vec<Described> {
    let mut launcher = word(launcher::NAMED.iter().map(|(name, _)| name));
    (launcher["type"], launcher["items"]) = (json!(["string", "array"]), scalar());
    vec![
        (
            "launcher",
            "What starts the ranks: a name, or a command as a list.",
            launcher,
        ),
        (
            "hostfile",
            "A host file of Open MPI or MPICH, or a node file.",
            text(),
        ),
        (
            "hosts",
            "Host names, like \"n[1-4]\" or \"n1:8\".",
            one_or_list(text()),
        ),
        ("agent", "A program to use in place of ssh.", text()),
        env(),
        launcher_args(),
        (
            "check_options",
            "Refuse MCA and CVAR names that the library does not list.",
            flag(),
        ),
        ("partition", "For --submit.", scalar()),
        ("account", "For --submit.", scalar()),
        ("nodes", "For --submit.", count()),
        (
            "submit_args",
            "For --submit: further arguments for sbatch, qsub, bsub or flux batch.",
            one_or_list(scalar()),
        ),
        ("time_limit", "For --submit, like \"2h\".", amount()),
        (
            "outage_timeout",
            "How long to wait for a machine on which launches have begun to fail.",
            amount(),
        ),
    ]
}

pub fn compare() -> Vec<Described> {
    vec![
        (
            "axis",
            "The key along which points are compared, or \"run\" for `compare BASE NEW`.",
            text(),
        ),
        (
            "baseline",
            "The value that the others are compared with.",
            scalar(),
        ),
        filter(),
        (
            "metric",
            "The metrics that are compared; by default each kernel's first.",
            one_or_list(text()),
        ),
        (
            "scaling",
            "Adds speed-up and efficiency along the axis.",
            word(["strong", "weak"]),
        ),
        (
            "margin",
            "Like \"5%\". It makes the comparison a gate.",
            amount(),
        ),
        (
            "require",
            "Each turns its lack into exit 4.",
            one_or_list(word(["decided", "no-skips", "confirmed"])),
        ),
    ]
}

pub fn limit() -> Vec<Described> {
    vec![
        filter(),
        (
            "metric",
            "The metric that is bounded.",
            word(["time", "bandwidth", "rate"]),
        ),
        ("min", "With its unit, like \"10GB/s\".", amount()),
        ("max", "With its unit, like \"2us\".", amount()),
        (
            "worst",
            "Bounds each launch's worst pair or host, in place of its value.",
            word(["pair", "host"]),
        ),
    ]
}

pub fn mpi() -> Vec<Described> {
    vec![
        ("prefix", "The folder that has its `bin` and `lib`.", text()),
        ("library", "Its shared library.", text()),
        (
            "modules",
            "Environment modules to load for it.",
            one_or_list(text()),
        ),
        ("mpicc", "Its C compiler.", text()),
        ("mpiexec", "Its launcher.", text()),
        ("kit", "A folder from `mpitrial prepare --out`.", text()),
        env(),
        launcher_args(),
    ]
}

pub fn plugin() -> Vec<Described> {
    let mut keys = vec![
        (
            "library",
            "A shared library, or one for each MPI.",
            by_mpi(text()),
        ),
        (
            "source",
            "C, C++ or Fortran files, built once for each MPI.",
            one_or_list(text()),
        ),
        ("cflags", "For compiling C and C++.", one_or_list(text())),
        ("fflags", "For compiling Fortran.", one_or_list(text())),
        ("libs", "For linking the source.", one_or_list(text())),
        (
            "command",
            "An existing program with its arguments, or one for each MPI.",
            by_mpi(one_or_list(scalar())),
        ),
        (
            "format",
            "The format of the program's output.",
            word(["osu", "imb", "nccl", "skampi", "netpipe"]),
        ),
        (
            "output",
            "The file that the program writes its results to; `*` matches any text.",
            text(),
        ),
        (
            "stdin",
            "The file or template that the program reads as its standard input.",
            text(),
        ),
        ("metric", "A name for what the pattern finds.", text()),
        (
            "metrics",
            "Further numbers in the output, by their names.",
            named(table(metric())),
        ),
        (
            "success",
            "Text that must be in the program's output.",
            text(),
        ),
        (
            "failure",
            "Texts that must not be in the program's output.",
            one_or_list(text()),
        ),
        (
            "build",
            "A shell command that writes the program to {out}, or one for each MPI.",
            by_mpi(text()),
        ),
        (
            "inputs",
            "The files and folders that the build or the program reads.",
            one_or_list(text()),
        ),
        (
            "templates",
            "Files to fill in for each launch, or new names for them.",
            by_mpi(one_or_list(text())),
        ),
        ("preload", "Observe the program from inside.", flag()),
    ];
    keys.extend(metric());
    keys
}

pub fn metric() -> Vec<Described> {
    vec![
        (
            "pattern",
            "A regular expression that finds the program's numbers.",
            text(),
        ),
        (
            "unit",
            "The unit of what the pattern finds.",
            word(["us", "MB/s", "1/s"]),
        ),
        (
            "better",
            "Which way is better, where the unit does not say.",
            word(["lower", "higher"]),
        ),
        (
            "take",
            "What to make of several matches; by default the worst.",
            word(["worst", "last", "median", "sum"]),
        ),
    ]
}

pub fn axis_value() -> Vec<Described> {
    vec![
        env(),
        launcher_args(),
        (
            "before",
            "A shell command that brings the value into force.",
            text(),
        ),
        (
            "after",
            "A shell command that undoes it. It always runs.",
            text(),
        ),
        ("timeout", "For each of the two commands.", amount()),
    ]
}

pub fn suite() -> Vec<Described> {
    let matrix_ref = json!({ "allOf": [{ "$ref": "#/definitions/matrix" }] });
    vec![
        ("name", "The suite's name.", text()),
        ("description", "What it asks.", text()),
        (
            "matrix",
            "A list is an axis; the cells are the product.",
            one_or_list(matrix_ref.clone()),
        ),
        ("defaults", "Keys that all matrices share.", matrix_ref),
        (
            "measure",
            "How cells are measured.",
            table(measure(identity)),
        ),
        ("launch", "Where and how ranks start.", table(launch())),
        (
            "compare",
            "Comparisons along an axis.",
            one_or_list(table(compare())),
        ),
        ("limit", "Absolute bounds.", one_or_list(table(limit()))),
        ("mpi", "MPIs of your own.", named(table(mpi()))),
        ("plugin", "Kernels of your own.", named(table(plugin()))),
        (
            "axis",
            "Axes of your own: [axis.NAME.VALUE].",
            named(named(table(axis_value()))),
        ),
    ]
}

pub fn schema() -> Value {
    let mut suite = table(suite());
    suite["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    suite["title"] = "mpitrial suite".into();
    suite["definitions"] = json!({ "matrix": matrix() });
    suite
}
