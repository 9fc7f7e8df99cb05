//! Measures mpitrial against its speed and memory targets, and prints a Markdown table.
//!
//! Run `cargo bench --bench targets [-- PART...]` on an idle machine. docs/performance.md has the method.
//! `workbench` runs the commands, `sides` repeats them and prints the rows, and the other modules
//! are the parts.

mod alarms;
mod exactness;
mod gates;
mod health;
mod import;
mod overhead;
mod package;
mod parallel;
mod peers;
mod probes;
mod programs;
mod scale;
mod sides;
mod stored;
#[allow(unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod workbench;

use workbench::Workbench;

/// A part of the benchmark, which measures and prints some rows of the table.
type Part = fn(&Workbench);

/// The parts with their names on the command line, in the order in which they run.
const PARTS: [(&str, Part); 18] = [
    ("exactness", exactness::measure),
    ("kernels", exactness::further_kernels),
    ("peers", peers::measure),
    ("overhead", overhead::measure),
    ("gates", gates::measure),
    ("probes", probes::measure),
    ("programs", programs::measure),
    ("plan", scale::plan),
    ("report", scale::report),
    ("stored", stored::measure),
    ("health", health::measure),
    ("healthy", alarms::healthy),
    ("labels", alarms::labels),
    ("parallel", parallel::measure),
    ("import", import::measure),
    ("kit", scale::kit),
    ("first-report", package::first_report),
    ("packaged-kit", package::exactness),
];

fn main() {
    // Cargo adds flags of its own, such as `--bench`.
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let known = PARTS.map(|(name, _)| name);
    for name in &wanted {
        if !known.contains(&name.as_str()) {
            let hint = mpitrial::base::text::suggest(name, known);
            eprintln!("unknown part {name:?}; {hint}");
            std::process::exit(2);
        }
    }

    let workbench = Workbench::new();
    println!("| what | target | measured (95% interval) | holds |");
    println!("| --- | --- | --- | --- |");
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            part(&workbench);
        }
    }
}
