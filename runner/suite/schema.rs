//! The JSON Schema of suites, for editors. A test holds it to the keys that the reader knows.

use serde_json::{Map, Value, json};

use crate::model::CATALOG;
use crate::settings::{BuiltIn, Form};
use crate::{launcher, mpi};

fn table<'a>(keys: impl IntoIterator<Item = (&'a str, &'a str, Value)>) -> Value {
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
fn measure(each: fn(Value) -> Value) -> Value {
    table([
        ("rounds", "Launches for each cell.", each(count())),
        (
            "max_rounds",
            "Further rounds go to comparisons that are still open, up to this many.",
            each(count()),
        ),
        ("switch", "How often an axis with commands changes its value.", word(["rounds", "blocks"])),
        ("timeout", "For one launch, like \"60s\".", each(amount())),
        (
            "statistic",
            "How a launch's samples become its value.",
            each(word(["median", "mean", "min", "p99"])),
        ),
        ("warmup", "For each size: a time, or a number of iterations.", each(amount())),
        ("time_per_size", "The most time spent sampling one size; min_samples wins over it.", each(amount())),
        ("min_samples", "The fewest samples of one size.", each(count())),
        ("max_samples", "The most samples of one size.", each(count())),
        (
            "max_relative_error",
            "Sampling stops once the relative standard error is under this.",
            each(amount()),
        ),
        ("work", "Stands in for a kernel's calibration.", each(count())),
        ("refine", "Add sizes around each jump in a sweep.", each(flag())),
        ("evidence", "Check that the cell ran as labelled.", each(flag())),
        ("timeline", "Record which CPU each thread was on.", each(flag())),
        ("system", "Record kernel messages and scheduler settings.", each(flag())),
    ])
}

fn matrix() -> Value {
    let kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels).map(|kernel| &kernel.name);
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
        ("sizes", "Bytes, like 8, \"64KiB\" or \"1..4MiB *2\".", one_or_list(amount())),
        ("params", "Parameters of the kernels; `mpitrial kernels` lists them.", named(one_or_list(scalar()))),
        ("measure", "Replaces keys of [measure] for these cells.", measure(one_or_list)),
        ("axis", "Values of your own axes.", named(one_or_list(scalar()))),
        ("exclude", "Cells to leave out.", one_or_list(json!({ "type": "object" }))),
        (
            "zip",
            "Lists of axes that move together.",
            json!({ "type": "array", "items": { "type": "array", "items": text() } }),
        ),
    ]))
}

pub fn schema() -> Value {
    let env = || {
        (
            "env",
            "Variables for every rank; an inner table is for the MPI of its name.",
            named(json!({ "anyOf": [scalar(), named(scalar())] })),
        )
    };
    let args = || ("launcher_args", "Further arguments for the launcher.", by_mpi(one_or_list(scalar())));
    let filter = || ("where", "The points that it is about.", json!({ "type": "object" }));
    let launch = table([
        ("launcher", "What starts the ranks.", word(launcher::NAMED.iter().map(|(name, _)| name))),
        ("hostfile", "A host file of Open MPI or MPICH, or a node file.", text()),
        ("hosts", "Host names, like \"n[1-4]\" or \"n1:8\".", one_or_list(text())),
        ("agent", "A program to use in place of ssh.", text()),
        env(),
        args(),
        ("check_options", "Refuse MCA and CVAR names that the library does not list.", flag()),
        ("partition", "For --submit.", scalar()),
        ("account", "For --submit.", scalar()),
        ("nodes", "For --submit.", count()),
        ("time_limit", "For --submit, like \"2h\".", amount()),
    ]);
    let compare = table([
        ("axis", "The key along which points are compared.", text()),
        ("baseline", "The value that the others are compared with.", scalar()),
        filter(),
        ("margin", "Like \"5%\". It makes the comparison a gate.", amount()),
        (
            "require",
            "Each turns its lack into exit 4.",
            one_or_list(word(["decided", "no-skips", "confirmed"])),
        ),
    ]);
    let limit = table([
        filter(),
        ("metric", "The metric that is bounded.", word(["time", "bandwidth", "rate"])),
        ("min", "With its unit, like \"10GB/s\".", amount()),
        ("max", "With its unit, like \"2us\".", amount()),
    ]);
    let mpi = table([
        ("mpicc", "Its C compiler.", text()),
        ("mpiexec", "Its launcher.", text()),
        ("kit", "A folder from `mpitrial prepare --out`.", text()),
        env(),
        args(),
    ]);
    let plugin = table([
        ("library", "A shared library, or one for each MPI.", by_mpi(text())),
        ("source", "C files, built once for each MPI.", one_or_list(text())),
        ("cflags", "For compiling the source.", one_or_list(text())),
        ("libs", "For linking the source.", one_or_list(text())),
        (
            "command",
            "An existing program with its arguments, or one for each MPI.",
            by_mpi(one_or_list(scalar())),
        ),
        ("format", "The format of the program's output.", word(["osu", "imb", "skampi", "netpipe"])),
        ("output", "The file that the program writes its results to.", text()),
        ("pattern", "A regular expression that finds the program's numbers.", text()),
        ("unit", "The unit of what the pattern finds.", word(["us", "MB/s", "1/s"])),
        ("metric", "A name for what the pattern finds.", text()),
        ("better", "Which way is better, where the unit does not say.", word(["lower", "higher"])),
    ]);
    let axis_value = table([
        env(),
        args(),
        ("before", "A shell command that brings the value into force.", text()),
        ("after", "A shell command that undoes it. It always runs.", text()),
        ("timeout", "For each of the two commands.", amount()),
    ]);
    let matrix_ref = json!({ "allOf": [{ "$ref": "#/definitions/matrix" }] });
    let mut suite = table([
        ("name", "The suite's name.", text()),
        ("description", "What it asks.", text()),
        ("matrix", "A list is an axis; the cells are the product.", one_or_list(matrix_ref.clone())),
        ("defaults", "Keys that all matrices share.", matrix_ref),
        ("measure", "How cells are measured.", measure(|value| value)),
        ("launch", "Where and how ranks start.", launch),
        ("compare", "Comparisons along an axis.", one_or_list(compare)),
        ("limit", "Absolute bounds.", one_or_list(limit)),
        ("mpi", "MPIs of your own.", named(mpi)),
        ("plugin", "Kernels of your own.", named(plugin)),
        ("axis", "Axes of your own: [axis.NAME.VALUE].", named(named(axis_value))),
    ]);
    suite["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    suite["title"] = "mpitrial suite".into();
    suite["definitions"] = json!({ "matrix": matrix() });
    suite
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::{TOP_KEYS, gates, measure, plugin, stack};
    use super::*;

    #[test]
    fn the_schema_has_exactly_the_keys_that_the_reader_knows() {
        let schema = schema();
        let mut matrix = Vec::from_iter(BuiltIn::ALL.iter().map(|axis| axis.key()));
        matrix.extend(["kernel", "sizes", "params", "measure", "axis", "exclude", "zip"]);
        let tables: [(&str, &[&str]); 9] = [
            ("", &TOP_KEYS),
            ("/definitions/matrix", &matrix),
            ("/properties/measure", &measure::MEASURE_KEYS),
            ("/properties/launch", &stack::LAUNCH_KEYS),
            ("/properties/compare/anyOf/0", &gates::COMPARE_KEYS),
            ("/properties/limit/anyOf/0", &gates::LIMIT_KEYS),
            ("/properties/mpi/additionalProperties", &stack::MPI_KEYS),
            ("/properties/plugin/additionalProperties", &plugin::PLUGIN_KEYS.concat()),
            ("/properties/axis/additionalProperties/additionalProperties", &stack::AXIS_KEYS),
        ];
        for (place, keys) in tables {
            let found: BTreeSet<&str> = schema.pointer(place).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect();
            assert_eq!(found, keys.iter().copied().collect(), "{place}");
        }
    }
}
