//! `mpitrial plan`.

use std::io::{self, Write};

use miette::Result;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::selection::Selection;
use super::{print, say, warn};
use crate::model::Exit;
use crate::plan::{Cell, Plan, Site, Toolbox};
use crate::suite::Suite;
use crate::text::units::{duration, one_line, plural, size};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn execute(args: Args) -> Result<Exit> {
    let suite = Suite::parse(&args.selection.load()?)?;
    let plan = Plan::new(&suite, Toolbox::new(&suite)?, Site::new(&suite.launch)?)?;
    plan.warnings.iter().for_each(warn);
    if !plan.site.probed {
        say(
            "note: the hosts are looked at only by `run`; this machine stands in for their cores, and they may lack what it has",
        );
    }
    match args.format {
        Format::Text => print(|out| text(&plan, out))?,
        Format::Json => print(|out| json(&plan, out))?,
    }
    Ok(Exit::Ok)
}

fn command(plan: &Plan<'_>, cell: &Cell) -> Result<String, String> {
    plan.recipe(cell)?.shell()
}

fn text(plan: &Plan<'_>, out: &mut dyn Write) -> io::Result<()> {
    let keys = plan.varying();
    for cell in &plan.cells {
        let sizes = match &cell.sizes[..] {
            _ if cell.kernel.info.default_sizes.is_none() => String::new(),
            [] => String::new(),
            [only] => format!("  ({})", size(*only)),
            [first, .., last] => {
                format!("  ({} sizes, {} to {})", cell.sizes.len(), size(*first), size(*last))
            }
        };
        writeln!(out, "{}{sizes}", one_line(&cell.describe(&keys)))?;
        match command(plan, cell) {
            Ok(command) => writeln!(out, "    {command}")?,
            Err(reason) => writeln!(out, "    skipped: {}", one_line(&reason))?,
        }
    }
    let skipped = plan.cells.len() - plan.runnable().count();
    let skipped = if skipped > 0 { format!(" ({skipped} skipped)") } else { String::new() };
    let effort = |(launches, seconds): (u64, f64)| {
        format!("{}, about {}", plural(launches as usize, "launch"), duration(seconds))
    };
    let (least, most) = (plan.estimate(false), plan.estimate(true));
    writeln!(
        out,
        "\n{}: {}{skipped}, {}",
        one_line(&plan.suite.name),
        plural(plan.cells.len(), "cell"),
        effort(least)
    )?;
    if most.0 > least.0 {
        writeln!(out, "if comparisons stay open: up to {}", effort(most))?;
    }
    Ok(())
}

struct Row<'a> {
    plan: &'a Plan<'a>,
    names: &'a [String],
    cell: &'a Cell,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Row { plan, names, cell } = self;
        let mut row = serializer.serialize_map(None)?;
        for (key, name) in plan.columns.iter().zip(*names) {
            row.serialize_entry(name, &cell.value(key))?;
        }
        let command = command(plan, cell);
        row.serialize_entry("sizes", &*cell.sizes)?;
        row.serialize_entry("rounds", &cell.measure.rounds)?;
        row.serialize_entry("command", &command.as_ref().ok())?;
        row.serialize_entry("skip", &command.as_ref().err())?;
        row.end()
    }
}

fn json(plan: &Plan<'_>, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = plan.columns.iter().map(ToString::to_string).collect();
    for (index, cell) in plan.cells.iter().enumerate() {
        out.write_all(if index == 0 { b"[\n" } else { b",\n" })?;
        out.write_all(&serde_json::to_vec(&Row { plan, names: &names, cell })?)?;
    }
    out.write_all(b"\n]\n")
}
