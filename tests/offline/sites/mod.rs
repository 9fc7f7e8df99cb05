//! A suite that is made from several files: its site's, and those that it includes.

mod finding;
mod includes;
mod merging;
mod variables;

use crate::support::{Json, Outcome, Sandbox, only};

const SUITE: &str = "[matrix]\nkernel = 'pingpong'\nsizes = 8\n";

/// A sandbox with these files. It has [`SUITE`] unless they name another `suite.toml`.
fn with_files(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with_suite(SUITE);
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox
}

/// Runs `plan --origins`. `line` has assignments of variables, then `plan`, then further arguments.
fn origins(sandbox: &Sandbox, line: &str) -> Outcome {
    let command = "mpitrial plan suite.toml --origins --format json";
    sandbox.shell(&line.replacen("plan", command, 1))
}

/// A key's value and its place, as `VALUE from PLACE`.
#[track_caller]
fn origin(rows: &[Json], key: &str) -> String {
    let row = only(rows, serde_json::json!({ "key": key }));
    let text = |name: &str| row[name].as_str().unwrap();
    format!("{} from {}", text("value"), text("place"))
}

fn has_key(rows: &[Json], key: &str) -> bool {
    rows.iter().any(|row| row["key"] == key)
}
