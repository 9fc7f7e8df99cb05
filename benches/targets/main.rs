//! Measures mpitrial against its speed and memory targets, and prints a Markdown table.
//!
//! `cargo bench --bench targets [-- PART...]`, on an idle machine. docs/performance.md has the method.

mod exactness;
mod gates;
mod health;
mod import;
mod overhead;
mod package;
mod peers;
mod probes;
mod programs;
mod scale;
mod sides;
mod stored;
mod workbench;

use workbench::Workbench;

type Part = fn(&Workbench);

const PARTS: [(&str, Part); 15] = [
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
    ("import", import::measure),
    ("kit", scale::kit),
    ("first-report", package::first_report),
    ("packaged-kit", package::exactness),
];

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|name| PARTS.iter().all(|(part, _)| part != name))
    {
        eprintln!(
            "unknown part {unknown:?}; {}",
            mpitrial::text::suggest(unknown, PARTS.map(|(name, _)| name))
        );
        std::process::exit(2);
    }
    let workbench = Workbench::new();
    println!("| what | target | measured (95% interval) | holds |\n| --- | --- | --- | --- |");
    for (_, part) in PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        part(&workbench);
    }
}
