//! How each launcher is told where ranks go.

use super::Site;
use super::command::Invocation;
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
        (Launcher::Srun, _) => srun(mpi, site, placement),
        (Launcher::Mpiexec, Flavour::OpenMpi) => open_mpi(mpi, launch, site, placement),
        (Launcher::Mpiexec, Flavour::Mpich | Flavour::Intel) => hydra(mpi, launch, site, placement),
    };
    if mpi.flavour == Flavour::Intel && placement.unbound {
        command.set("I_MPI_PIN", "0");
    }
    command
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
    if let Some(program) = &launch.agent {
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
    if let Some(program) = &launch.agent {
        let launcher = if mpi.flavour == Flavour::Intel { "-bootstrap" } else { "-launcher" };
        command.args([launcher, "ssh", &format!("{launcher}-exec"), &program.to_string_lossy()]);
    }
    if placement.unbound && mpi.flavour == Flavour::Mpich {
        command.args(["--bind-to", "none"]);
    }
    command
}

fn srun(mpi: &Mpi, site: &Site, placement: &Placement<'_>) -> Invocation {
    let mut command = Invocation::new("srun".as_ref());
    command.args([
        if mpi.flavour == Flavour::OpenMpi { "--mpi=pmix" } else { "--mpi=pmi2" },
        "--kill-on-bad-exit=1",
    ]);
    command.args([format!("--ntasks={}", ranks(placement)), format!("--nodes={}", placement.layout.len())]);
    if !site.is_local() {
        let hosts: Vec<&str> =
            site.hosts.iter().take(placement.layout.len()).map(|host| host.name.as_str()).collect();
        command.args([format!("--nodelist={}", hosts.join(","))]);
    }
    if site.is_oversubscribed(placement.layout) {
        command.args(["--overcommit"]);
    } else if placement.threads > 1 && !placement.unbound {
        command.args([format!("--cpus-per-task={}", placement.threads)]);
    }
    if placement.unbound {
        command.args(["--cpu-bind=none"]);
    }
    command
}
