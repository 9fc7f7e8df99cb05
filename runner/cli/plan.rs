//! `mpitrial plan`: checks a suite, and lists its cells with their commands, without launching any.

use std::io::{self, Write};
use std::sync::Arc;

use miette::Result;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::base::text::units::{duration, one_line, plural, size};
use crate::model::Exit;
use crate::modes::session::{
    Selection, check_plan, plan_job, seconds_side_by_side, system_to_submit_to, tell_outlook,
};
use crate::present::Format;
use crate::present::terminal::{print, say};
use crate::suite::plan::{Plan, PlannedCell, RoundsToCount};
use crate::suite::{Resolver, Suite, ValueOrigin};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, value_parser = Format::parser(&Format::LIST), default_value = "text")]
    format: Format,
    /// In place of the cells, list each value with the file, flag or variable that it came from
    #[arg(long)]
    origins: bool,
}

/// Plans a suite, and prints the plan.
pub fn execute(args: Args) -> Result<Exit> {
    let source = args.selection.load()?;
    let suite = Suite::parse(&source)?;
    if args.origins {
        print(|out| write_origins(&suite.origins(), args.format, out))?;
        return Ok(Exit::Ok);
    }
    let plan = plan_as_run_would(suite)?;
    check_plan(&plan)?;
    tell_outlook(&plan, system_to_submit_to(&plan.suite));
    if !plan.hosts.probed {
        say(
            "note: the hosts are looked at only by `run`; this machine stands in for their cores, and they may lack what it has",
        );
    }
    if args.format == Format::Json {
        print(|out| write_json(&plan, out))?;
    } else {
        print(|out| write_text(&plan, out))?;
    }
    Ok(Exit::Ok)
}

/// Plans for the job that `run` would submit, or else for the hosts that it would use here.
fn plan_as_run_would(suite: Suite) -> Result<Arc<Plan>> {
    let Some(system) = system_to_submit_to(&suite) else {
        let hosts = suite.launch.hosts()?;
        return Plan::new(&Resolver::new(suite)?, hosts);
    };
    let plan = plan_job(suite)?;
    let title = system.about().title;
    let nodes = plural(plan.hosts.machine_size().hosts as usize, "node");
    say(format_args!(
        "note: this is the plan for a {title} job on {nodes}, which `run` would submit; `--set launch.submit=none` plans for this machine"
    ));
    Ok(plan)
}

fn write_origins(origins: &[ValueOrigin], format: Format, out: &mut dyn Write) -> io::Result<()> {
    if format == Format::Json {
        return writeln!(out, "{:#}", serde_json::json!(origins));
    }
    for origin in origins {
        let assignment = one_line(&format!("{} = {}", origin.key, origin.value));
        write!(out, "{assignment:<48}  # {}", one_line(&origin.place))?;
        for variable in &origin.variables {
            write!(out, ", {}", one_line(variable))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_text(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let keys = plan.varying();
    for cell in &plan.cells {
        let name = one_line(&cell.describe(&keys));
        writeln!(out, "{name}{}", sizes_suffix(cell))?;
        match plan.command(cell) {
            Ok(command) => writeln!(out, "    {command}")?,
            Err(reason) => writeln!(out, "    skipped: {}", one_line(&reason.0))?,
        }
        if let Some(reason) = &cell.known_failure {
            writeln!(out, "    known failure: {}", one_line(reason))?;
        }
    }

    let name = one_line(&plan.suite.name);
    let cells = plural(plan.cells.len(), "cell");
    let skipped = match plan.cells.len() - plan.runnable().count() {
        0 => String::new(),
        count => format!(" ({count} skipped)"),
    };
    let due = RoundsToCount::Due;
    let allowed = RoundsToCount::Allowed;
    writeln!(out, "\n{name}: {cells}{skipped}, {}", effort(plan, due))?;
    if plan.estimate(allowed).launches > plan.estimate(due).launches {
        writeln!(
            out,
            "if comparisons stay open: up to {}",
            effort(plan, allowed)
        )?;
    }
    Ok(())
}

/// A cell's sizes, as they follow its name. The text is empty if the cell has none.
fn sizes_suffix(cell: &PlannedCell) -> String {
    if cell.kernel.info.default_sizes.is_none() {
        return String::new();
    }
    match &cell.sizes[..] {
        [] => String::new(),
        [only] => format!("  ({})", size(*only)),
        [first, .., last] => {
            let count = cell.sizes.len();
            format!("  ({count} sizes, {} to {})", size(*first), size(*last))
        }
    }
}

/// The number of launches and their time. Where `--parallel` is asked for or would help, the time is given both ways.
fn effort(plan: &Plan, counted: RoundsToCount) -> String {
    let estimate = plan.estimate(counted);
    let launches = plural(estimate.launches as usize, "launch");
    let in_a_row = duration(estimate.seconds);
    if plan.obstacle().is_some() {
        return format!("{launches}, about {in_a_row}");
    }
    let side_by_side = duration(seconds_side_by_side(plan, counted));
    if plan.suite.launch.parallel {
        format!("{launches}, about {side_by_side} side by side, or {in_a_row} in a row")
    } else if side_by_side == in_a_row {
        format!("{launches}, about {in_a_row}")
    } else {
        format!("{launches}, about {in_a_row} in a row, or {side_by_side} with --parallel")
    }
}

/// One cell as a JSON object.
struct Row<'a> {
    plan: &'a Plan,
    /// The names of the plan's columns.
    names: &'a [String],
    cell: &'a PlannedCell,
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

/// Writes a JSON array with one cell on each line.
fn write_json(plan: &Plan, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = plan.columns.iter().map(ToString::to_string).collect();
    for (index, cell) in plan.cells.iter().enumerate() {
        out.write_all(if index == 0 { b"[\n" } else { b",\n" })?;
        let row = Row {
            plan,
            names: &names,
            cell,
        };
        out.write_all(&serde_json::to_vec(&row)?)?;
    }
    out.write_all(b"\n]\n")
}
