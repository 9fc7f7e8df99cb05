//! `mpitrial doctor`: lists the MPIs, build tools and hardware that this machine has and lacks.

mod launch;
mod rdma;

use std::io::{self, Write};
use std::path::PathBuf;

use miette::Result;

use super::mpis::{SiteFlag, stand_in_suite};
use super::print;
use crate::base::machine::{HostInfo, Scheduler};
use crate::base::system;
use crate::base::text::units::{one_line, plural, quantity};
use crate::model::{Exit, SuiteSource};
use crate::site::batch;
use crate::site::kit::{self, prerequisites};
use crate::suite::{self, Suite};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also try each MPI and transport with two ranks, and say what to change
    #[arg(long)]
    launch: bool,
    /// With --launch: set a key as a suite would, like launch.hosts=n1,n2 or mpi.NAME.prefix=DIR
    #[arg(long, value_name = "KEY=VALUE", requires = "launch")]
    set: Vec<String>,
    #[command(flatten)]
    site: SiteFlag,
}

/// One line of the listing.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    /// What was looked for.
    what: String,
    /// What was found, or what is lacking.
    found: Result<String, String>,
}

fn line(what: &str, found: Result<String, String>) -> Line {
    Line {
        what: what.to_owned(),
        found,
    }
}

/// Prints the listing, and with `--launch` goes on to try each MPI and transport.
pub fn execute(args: Args) -> Result<Exit> {
    let mut source = SuiteSource {
        set: args.set,
        ..stand_in_suite()?
    };
    let note = suite::attach_site(&mut source, args.site.site.as_deref(), None)?;
    let site = describe_site(&source, note);
    let suite = Suite::parse(&source)?;
    let mut mpis = Vec::new();
    for name in suite.mpi_names() {
        mpis.push(line(&name, describe_mpi(&name, &suite)));
    }
    let tools_title = if kit::is_packaged() {
        "To build a kit, only if no packaged one fits"
    } else {
        "To build a kit"
    };
    let tools = tools();
    let machine = machine();
    print(|out| {
        write_section(out, "Site", &[site])?;
        write_section(out, "MPI", &mpis)?;
        write_section(out, tools_title, &tools)?;
        write_section(out, "This machine", &machine)
    })?;
    if args.launch {
        launch::try_all(source, &suite)
    } else {
        Ok(Exit::Ok)
    }
}

fn write_section(out: &mut dyn Write, title: &str, lines: &[Line]) -> io::Result<()> {
    writeln!(out, "{title}")?;
    for Line { what, found } in lines {
        let (status, text) = match found {
            Ok(text) => ("ok", text),
            Err(text) => ("lacks", text),
        };
        writeln!(out, "  {status:<7} {what:<12} {}", one_line(text))?;
    }
    Ok(())
}

/// Which site file was taken. `note` is what the search for it had to say.
fn describe_site(source: &SuiteSource, note: Option<String>) -> Line {
    match (&source.site, note) {
        (Some(site), _) => line(&site.label(), Ok(format!("from {}", site.file))),
        (None, Some(note)) => line("site file", Err(note.replacen("note: ", "", 1))),
        (None, None) => line(
            "site file",
            Ok("none; on a cluster, `mpitrial new site` writes one".to_owned()),
        ),
    }
}

/// The version, library, launcher and kit of the MPI of this name, or what it lacks.
fn describe_mpi(name: &str, suite: &Suite) -> Result<String, String> {
    let mpi = match suite.find_mpi(name) {
        Ok(Ok(mpi)) => mpi,
        Ok(Err(lack)) => return Err(lack.0),
        Err(error) => return Err(error.to_string()),
    };
    if let Some(fault) = mpi.kit.damage() {
        return Err(format!(
            "a whole kit: {fault}; the next run or `prepare` makes it again"
        ));
    }
    let version = mpi
        .shared_library
        .version
        .split([',', '\n'])
        .next()
        .unwrap_or_default();
    let version = Vec::from_iter(version.split_whitespace()).join(" ");
    let verb = if mpi.kit.is_built() {
        "has"
    } else {
        "will get"
    };
    Ok(format!(
        "{version}, {} with {}; it {verb} {}",
        mpi.shared_library.path.display(),
        mpi.mpiexec.display(),
        mpi.kit.source()
    ))
}

/// The tools that building a kit takes.
fn tools() -> Vec<Line> {
    vec![
        tool("cargo", prerequisites::cargo()),
        tool("C compiler", prerequisites::c_compiler("cc")),
        tool("libclang", prerequisites::libclang()),
    ]
}

fn tool(what: &str, found: Result<PathBuf, prerequisites::Missing>) -> Line {
    match found {
        Ok(path) => line(what, Ok(path.display().to_string())),
        Err(missing) => line(what, Err(missing.to_string())),
    }
}

/// This machine's hardware, what the user may do on it, and where runs and kits would go.
fn machine() -> Vec<Line> {
    let mut lines = match system::host_info() {
        Ok(host) => hardware(&host),
        Err(fault) => vec![line("topology", Err(fault.to_string()))],
    };
    for scheduler in [
        Scheduler::Fifo(None),
        Scheduler::Nice(-1),
        Scheduler::Slice(3_000_000),
    ] {
        let found = system::may_use(scheduler).map(|()| "this scheduler may be used".to_owned());
        lines.push(line(
            &scheduler.to_string(),
            found.map_err(|refused| refused.to_string()),
        ));
    }
    let [cycles, ..] = system::HardwareCounters::start().read();
    let counters = cycles.map(|_| "hardware counters can be read".to_owned());
    lines.push(line(
        "counters",
        counters.map_err(|reason| reason.to_string()),
    ));
    lines.push(line("allocation", describe_allocation()));
    lines.push(line("cache", describe_cache()));
    lines
}

fn describe_allocation() -> Result<String, String> {
    match batch::allocation() {
        Ok(Some(allocation)) => {
            let hosts = plural(allocation.hosts.len(), "host");
            Ok(format!("{hosts} under {}", allocation.system))
        }
        Ok(None) => Ok("none, so ranks start on this machine".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn describe_cache() -> Result<String, String> {
    let cache = kit::cache().map_err(|error| error.to_string())?;
    let folder = cache.folder.display();
    match &cache.detour {
        Some(fault) => Ok(format!("{folder}, in place of {fault}")),
        None => Ok(folder.to_string()),
    }
}

/// A host's cores, network, limits and operating system settings.
fn hardware(host: &HostInfo) -> Vec<Line> {
    let topology = &host.topology;
    let model = topology.model.as_deref().unwrap_or("an unknown model");
    let cores = plural(topology.cores(), "core");
    let cpus = plural(topology.cpus.len(), "CPU");
    let mut lines = vec![line(
        "cores",
        Ok(format!("{cores} with {cpus}, of {model}")),
    )];
    lines.extend(network(host));
    if let Some(cpus) = host.cpu_quota() {
        let text = format!("{cpus} CPUs, so `cores` is {}", host.usable_cores());
        lines.push(line("CPU quota", Ok(text)));
    }
    for (what, fact) in [("memory limit", "memory_limit"), ("/dev/shm", "shm_size")] {
        if let Some(text) = host.facts.get(fact)
            && let Ok(bytes) = text.parse()
        {
            lines.push(line(what, Ok(quantity(bytes, "B"))));
        }
    }
    for fact in ["kernel", "governor"] {
        if let Some(text) = host.facts.get(fact) {
            lines.push(line(fact, Ok(text.clone())));
        }
    }
    lines
}

/// A host's interfaces, RDMA devices and network cards, and the memory that RDMA may lock.
fn network(host: &HostInfo) -> Vec<Line> {
    let mut interfaces = Vec::new();
    for interface in &host.interfaces {
        interfaces.push(match interface.speed {
            Some(speed) => format!("{} ({})", interface.name, quantity(speed, "B/s")),
            None => interface.name.clone(),
        });
    }
    let no_interface = "none is up, so tcp cannot run";
    let no_device = "no device, so cells with verbs or ipoib are skipped";
    let mut lines = vec![
        line("interfaces", comma_list(&interfaces, no_interface)),
        line("RDMA", comma_list(&host.rdma_devices, no_device)),
    ];
    for (key, text) in &host.facts {
        if let Some(card) = key.strip_prefix("nic.") {
            let found = match rdma::fault_of_card(host, card) {
                Some(fault) => Err(fault),
                None => Ok(text.clone()),
            };
            lines.push(line(card, found));
        }
    }
    lines.extend(rdma::own_locked_memory(host));
    lines
}

/// The names with commas between them, or `if_none` as a lack.
fn comma_list(names: &[String], if_none: &str) -> Result<String, String> {
    if names.is_empty() {
        Err(if_none.to_owned())
    } else {
        Ok(names.join(", "))
    }
}
