//! `mpitrial doctor`.

mod launch;

use std::path::PathBuf;

use miette::Result;

use super::print;
use crate::kit::{self, Mpi, prerequisites};
use crate::model::{Exit, HostInfo, Scheduler};
use crate::text::units::{one_line, plural, quantity};
use crate::{batch, mpi, system};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also try each MPI and transport with two ranks, and say what to change
    #[arg(long)]
    launch: bool,
    /// With --launch: set a key as a suite would, like launch.hosts=n1,n2 or mpi.NAME.prefix=DIR
    #[arg(long, value_name = "KEY=VALUE", requires = "launch")]
    set: Vec<String>,
}

/// What was looked for, and what was found or is lacking.
type Line = (String, Result<String, String>);

fn line(what: &str, found: Result<String, String>) -> Line {
    (what.to_owned(), found)
}

pub fn execute(args: Args) -> Result<Exit> {
    let found = |name| match Mpi::find(name, None) {
        Ok(found) => describe(&found.map_err(|lack| lack.0)?),
        Err(error) => Err(error.to_string()),
    };
    let mpis = mpi::built_in_names()
        .map(|name| line(name, found(name)))
        .collect();
    let building = if kit::is_packaged() {
        "To build a kit, only if no packaged one fits"
    } else {
        "To build a kit"
    };
    let sections: [(&str, Vec<Line>); 3] = [
        ("MPI", mpis),
        (building, tools()),
        ("This machine", machine()),
    ];
    print(|out| {
        for (title, lines) in &sections {
            writeln!(out, "{title}")?;
            for (what, found) in lines {
                let (Ok(text) | Err(text)) = found;
                writeln!(
                    out,
                    "  {:<7} {what:<12} {}",
                    if found.is_ok() { "ok" } else { "lacks" },
                    one_line(text)
                )?;
            }
        }
        Ok(())
    })?;
    if args.launch {
        launch::try_all(args.set)
    } else {
        Ok(Exit::Ok)
    }
}

fn describe(mpi: &Mpi) -> Result<String, String> {
    if let Some(fault) = mpi.kit.damage() {
        return Err(format!(
            "a whole kit: {fault}; the next run or `prepare` makes it again"
        ));
    }
    let version = mpi
        .found
        .version
        .split([',', '\n'])
        .next()
        .unwrap_or_default();
    Ok(format!(
        "{}, {} with {}; it {} {}",
        Vec::from_iter(version.split_whitespace()).join(" "),
        mpi.found.path.display(),
        mpi.mpiexec.display(),
        if mpi.kit.is_built() {
            "has"
        } else {
            "will get"
        },
        mpi.kit.source()
    ))
}

fn tools() -> Vec<Line> {
    let path = |found: Result<PathBuf, String>| found.map(|path| path.display().to_string());
    vec![
        line("cargo", path(prerequisites::cargo())),
        line("C compiler", path(prerequisites::c_compiler("cc"))),
        line("libclang", path(prerequisites::libclang())),
    ]
}

fn cache() -> Line {
    let described = kit::cache().map(|cache| match &cache.detour {
        Some(fault) => format!("{}, in place of {fault}", cache.folder.display()),
        None => cache.folder.display().to_string(),
    });
    line("cache", described.map_err(|error| error.to_string()))
}

fn machine() -> Vec<Line> {
    let mut lines = system::host_info().map_or_else(
        |fault| vec![line("topology", Err(fault))],
        |host| hardware(&host),
    );
    for scheduler in [
        Scheduler::Fifo(None),
        Scheduler::Nice(-1),
        Scheduler::Slice(3_000_000),
    ] {
        lines.push(line(
            &scheduler.to_string(),
            system::may_use(scheduler).map(|()| "this scheduler may be used".to_owned()),
        ));
    }
    let [cycles, ..] = system::HardwareCounters::start().read();
    lines.push(line(
        "counters",
        cycles.map(|_| "hardware counters can be read".to_owned()),
    ));
    let allocation = match batch::allocation() {
        Ok(Some(allocation)) => Ok(format!(
            "{} under {}",
            plural(allocation.hosts.len(), "host"),
            allocation.system
        )),
        Ok(None) => Ok("none, so ranks start on this machine".to_owned()),
        Err(error) => Err(error.to_string()),
    };
    lines.extend([line("allocation", allocation), cache()]);
    lines
}

fn hardware(host: &HostInfo) -> Vec<Line> {
    let topology = &host.topology;
    let model = topology.model.as_deref().unwrap_or("an unknown model");
    let interfaces = host
        .interfaces
        .iter()
        .map(|interface| match interface.speed {
            Some(speed) => format!("{} ({})", interface.name, quantity(speed, "B/s")),
            None => interface.name.clone(),
        });
    let listed = |names: Vec<String>, none: &str| {
        if names.is_empty() {
            Err(none.to_owned())
        } else {
            Ok(names.join(", "))
        }
    };
    let mut lines = vec![
        line(
            "cores",
            Ok(format!(
                "{} with {}, of {model}",
                plural(topology.cores(), "core"),
                plural(topology.cpus.len(), "CPU")
            )),
        ),
        line(
            "interfaces",
            listed(interfaces.collect(), "none is up, so tcp cannot run"),
        ),
        line(
            "RDMA",
            listed(
                host.rdma_devices.clone(),
                "no device, so cells with verbs or ipoib are skipped",
            ),
        ),
    ];
    let cards = host
        .facts
        .iter()
        .filter_map(|(key, text)| Some(line(key.strip_prefix("nic.")?, Ok(text.clone()))));
    lines.extend(cards);
    lines.extend(host.cpu_quota().map(|cpus| {
        line(
            "CPU quota",
            Ok(format!(
                "{cpus} CPUs, so `cores` is {}",
                host.usable_cores()
            )),
        )
    }));
    for (what, fact) in [("memory limit", "memory_limit"), ("/dev/shm", "shm_size")] {
        lines.extend(
            host.facts
                .get(fact)
                .and_then(|bytes| Some(line(what, Ok(quantity(bytes.parse().ok()?, "B"))))),
        );
    }
    lines.extend(
        ["kernel", "governor"]
            .iter()
            .filter_map(|fact| Some(line(fact, Ok(host.facts.get(*fact)?.clone())))),
    );
    lines
}
