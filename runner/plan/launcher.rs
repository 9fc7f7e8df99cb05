//! How each launcher is told where ranks go.

use std::path::PathBuf;

use super::Site;
use super::command::Invocation;
use crate::hosts::BatchSystem;
use crate::kit::{Flavour, Mpi};
use crate::suite::{LaunchTable, Launcher};

/// The ranks of one launch.
pub struct Placement<'a> {
    /// How many on each of the site's first hosts.
    pub layout: &'a [u32],
    pub threads: u32,
    /// Whether the launcher must leave binding to the worker.
    pub unbound: bool,
}

/// The launcher with its own arguments.
pub fn start(mpi: &Mpi, launch: &LaunchTable, site: &Site, placement: &Placement<'_>) -> Invocation {
    let mut command = match (launch.launcher, mpi.flavour) {
        (Launcher::Srun, _) => srun(mpi, launch, site, placement),
        (Launcher::Mpiexec, Flavour::OpenMpi) => open_mpi(mpi, launch, site, placement),
        (Launcher::Mpiexec, Flavour::Mpich | Flavour::Intel) => hydra(mpi, launch, site, placement),
    };
    if mpi.flavour == Flavour::Intel && placement.unbound {
        command.set("I_MPI_PIN", "0");
    }
    // Open MPI yields by itself when it is oversubscribed, but takes a list of hosts at its word.
    let yields = "OMPI_MCA_mpi_yield_when_idle";
    let is_crowded = !site.is_local() && placement.layout.iter().any(|&ranks| ranks > site.scale().cores);
    if mpi.flavour == Flavour::OpenMpi && is_crowded && !command.mentions(yields) {
        command.set(yields, "1");
    }
    if site.allocation.as_ref().is_some_and(|allocation| allocation.system == BatchSystem::Slurm) {
        // We may be a step ourselves, and hold the CPUs that the launcher's own steps would wait for.
        command.set("SLURM_OVERLAP", "1");
        // `sbatch --export=NONE` would otherwise keep the suite's variables from the ranks.
        command.set("SLURM_EXPORT_ENV", "ALL");
    }
    command
}

/// The program that reaches other hosts in place of ssh. OAR lets no other than its own in.
pub fn agent_of(launch: &LaunchTable, site: &Site) -> Option<PathBuf> {
    let under_oar = site.allocation.as_ref().is_some_and(|allocation| allocation.system == BatchSystem::Oar);
    let named = launch.agent.as_ref().map(|agent| agent.value.clone());
    // Hydra does not search the path.
    let found = named.map(|agent| which::which(&agent).unwrap_or(agent));
    found.or_else(|| under_oar.then(|| which::which("oarsh").ok())?)
}

fn ranks(placement: &Placement<'_>) -> String {
    placement.layout.iter().sum::<u32>().to_string()
}

/// `a:2,b:1`
fn host_list(site: &Site, placement: &Placement<'_>) -> String {
    let hosts = site.hosts.iter().zip(placement.layout).map(|(host, ranks)| format!("{}:{ranks}", host.name));
    hosts.collect::<Vec<_>>().join(",")
}

fn open_mpi(mpi: &Mpi, launch: &LaunchTable, site: &Site, placement: &Placement<'_>) -> Invocation {
    let mut command = Invocation::new(&mpi.mpiexec);
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        command.set("OMPI_ALLOW_RUN_AS_ROOT", "1").set("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    }
    let (prefix, agent) =
        if mpi.major_version >= 5 { ("PRTE", "plm_ssh_agent") } else { ("OMPI", "plm_rsh_agent") };
    // Otherwise the launcher waits a second between two signals to ranks that are already gone.
    command.set(&format!("{prefix}_MCA_odls_base_sigkill_timeout"), "0");
    command.args(["-n", &ranks(placement)]);
    if !site.is_local() {
        command.args(["--host", &host_list(site, placement), "--map-by", "slot"]);
    }
    if let Some(program) = agent_of(launch, site) {
        command.set(&format!("{prefix}_MCA_{agent}"), &program.to_string_lossy());
    }
    // The flag also turns default binding off, so it is given only when it is needed.
    if site.is_oversubscribed(placement.layout) {
        command.args(["--oversubscribe"]);
    }
    if placement.unbound {
        command.args(["--bind-to", "none"]);
    }
    command
}

fn hydra(mpi: &Mpi, launch: &LaunchTable, site: &Site, placement: &Placement<'_>) -> Invocation {
    let mut command = Invocation::new(&mpi.mpiexec);
    command.args(["-n", &ranks(placement)]);
    if !site.is_local() {
        command.args(["-hosts", &host_list(site, placement)]);
    }
    if let Some(program) = agent_of(launch, site) {
        let launcher = if mpi.flavour == Flavour::Intel { "-bootstrap" } else { "-launcher" };
        command.args([launcher, "ssh", &format!("{launcher}-exec"), &program.to_string_lossy()]);
    }
    if placement.unbound && mpi.flavour == Flavour::Mpich {
        command.args(["--bind-to", "none"]);
    }
    command
}

fn srun(mpi: &Mpi, launch: &LaunchTable, site: &Site, placement: &Placement<'_>) -> Invocation {
    let mut command = Invocation::new("srun".as_ref());
    let interface = if mpi.flavour == Flavour::OpenMpi { "--mpi=pmix" } else { "--mpi=pmi2" };
    command.args([interface, "--kill-on-bad-exit=1", &format!("--ntasks={}", ranks(placement))]);
    if site.allocation.is_none() {
        command.args(launch.batch.partition.iter().map(|partition| format!("--partition={partition}")));
        command.args(launch.batch.account.iter().map(|account| format!("--account={account}")));
        command.args(["--exclusive"]);
    }
    // Slurm deals uneven numbers of ranks in its own way, unless it is told each rank's host.
    let layout = placement.layout;
    let is_even = layout.iter().all(|&ranks| ranks == layout[0]);
    if is_even || site.unnamed {
        command.args([format!("--nodes={}", layout.len()), format!("--ntasks-per-node={}", layout[0])]);
    }
    command.args([if is_even { "--distribution=block" } else { "--distribution=arbitrary" }]);
    if !site.unnamed {
        let mentions = |ranks: u32| if is_even { 1 } else { ranks as usize };
        let hosts = site.hosts.iter().zip(layout);
        let names = hosts.flat_map(|(host, &ranks)| std::iter::repeat_n(host.name.as_str(), mentions(ranks)));
        command.args([format!("--nodelist={}", Vec::from_iter(names).join(","))]);
    }
    // Slurm refuses a step that asks for more CPUs than the job has.
    if site.is_oversubscribed(&Vec::from_iter(
        layout.iter().map(|ranks| ranks.saturating_mul(placement.threads)),
    )) {
        command.args(["--overcommit"]);
    } else if placement.threads > 1 && !placement.unbound {
        command.args([format!("--cpus-per-task={}", placement.threads)]);
    }
    if placement.unbound {
        command.args(["--cpu-bind=none"]);
    }
    command
}
