//! `mpitrial plan`.

use std::io::{self, Write};
use std::sync::Arc;

use miette::Result;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::selection::Selection;
use super::{Format, print, say, warn};
use crate::analysis::{launches_to_fire_sequentially, looks};
use crate::execute;
use crate::kit::Resolver;
use crate::model::Exit;
use crate::plan::{Cell, GateSize, Plan};
use crate::suite::Suite;
use crate::text::units::{duration, one_line, plural, size};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn execute(args: Args) -> Result<Exit> {
    let suite = Suite::parse(&args.selection.load()?)?;
    let hosts = suite.launch.hosts()?;
    let plan = checked(Plan::new(&Resolver::new(suite)?, hosts)?)?;
    if !plan.hosts.probed {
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

/// Checks what only a library knows, and passes the plan's warnings on.
pub(super) fn checked(plan: Arc<Plan>) -> Result<Arc<Plan>> {
    execute::check_parameters(&plan)?;
    plan.warnings.iter().for_each(warn);
    if let Some(warning) = super::stdin::unused_input_warning(&plan) {
        warn(warning);
    }
    for &GateSize {
        ref place,
        points,
        rounds: (rounds, most),
    } in &plan.gate_sizes
    {
        let (has, needs) = (
            most.unwrap_or(rounds),
            launches_to_fire_sequentially(points, looks(rounds, most).len()),
        );
        if has < needs {
            let points = plural(points, "point");
            warn(format_args!(
                "{place}: this gate cannot fire: over {points} it needs {needs} rounds, and has {has}"
            ));
        }
    }
    Ok(plan)
}

fn text(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let keys = plan.varying();
    for cell in &plan.cells {
        let sizes = match &cell.sizes[..] {
            _ if cell.kernel.info.default_sizes.is_none() => String::new(),
            [] => String::new(),
            [only] => format!("  ({})", size(*only)),
            [first, .., last] => {
                format!(
                    "  ({} sizes, {} to {})",
                    cell.sizes.len(),
                    size(*first),
                    size(*last)
                )
            }
        };
        writeln!(out, "{}{sizes}", one_line(&cell.describe(&keys)))?;
        match plan.command(cell) {
            Ok(command) => writeln!(out, "    {command}")?,
            Err(reason) => writeln!(out, "    skipped: {}", one_line(&reason.0))?,
        }
    }
    let skipped = plan.cells.len() - plan.runnable().count();
    let skipped = if skipped > 0 {
        format!(" ({skipped} skipped)")
    } else {
        String::new()
    };
    let effort = |(launches, seconds): (u64, f64)| {
        format!(
            "{}, about {}",
            plural(launches as usize, "launch"),
            duration(seconds)
        )
    };
    let (least, most) = (plan.estimate(false), plan.estimate(true));
    let (name, cells) = (one_line(&plan.suite.name), plural(plan.cells.len(), "cell"));
    writeln!(out, "\n{name}: {cells}{skipped}, {}", effort(least))?;
    if most.0 > least.0 {
        writeln!(out, "if comparisons stay open: up to {}", effort(most))?;
    }
    Ok(())
}

struct Row<'a> {
    plan: &'a Plan,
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
        let command = plan.command(cell);
        row.serialize_entry("sizes", &*cell.sizes)?;
        row.serialize_entry("rounds", &cell.measure.rounds)?;
        row.serialize_entry("command", &command.as_ref().ok())?;
        row.serialize_entry("skip", &command.as_ref().err().map(|reason| &reason.0))?;
        row.end()
    }
}

fn json(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = plan.columns.iter().map(ToString::to_string).collect();
    for (index, cell) in plan.cells.iter().enumerate() {
        out.write_all(if index == 0 { b"[\n" } else { b",\n" })?;
        out.write_all(&serde_json::to_vec(&Row {
            plan,
            names: &names,
            cell,
        })?)?;
    }
    out.write_all(b"\n]\n")
}
