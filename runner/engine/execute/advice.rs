//! Adds advice to the reason for a failed launch, if the cause lies in how the site is set up.

use itertools::Itertools;

use super::cause::{NO_CONNECTION, TOO_MANY_FILES};
use super::rdma_advice;
use crate::base::machine::HostInfo;
use crate::base::text::units::size;
use crate::site::mpi;
use crate::suite::plan::LaunchSpec;

/// A `/dev/shm` of up to so many bytes counts as small. Docker's default is 64 MiB, which a few
/// ranks fill.
const SMALL_SHM_BYTES: u64 = 256 << 20;

/// What a job prints when shared memory is full.
const SHM_IS_FULL: [&str; 6] = [
    "Bus error",
    "signal 7",
    "SIGBUS",
    "No space left",
    "enough space",
    "enough memory",
];

/// The reason for the failure of a cell's launch, with its likely cause. `launcher` is the program
/// that was started.
pub fn explain_launch(reason: &str, log: &str, spec: &LaunchSpec, launcher: &str) -> String {
    let hosts = spec.hosts_with_ranks();
    // RDMA's faults come first, since ranks that have one also fail to connect.
    match rdma_advice::cause(log, &spec.cell.settings.transport, hosts) {
        Some(cause) if reason.contains(&cause) => reason.to_owned(),
        // A container may have too little of everything, so a fault of RDMA must not hide a shortage.
        Some(cause) => match shortage(reason, log, hosts) {
            Some(shortage) => format!("{reason}; {shortage}; {cause}"),
            None => format!("{reason}; {cause}"),
        },
        None => {
            let version = &spec.mpi.shared_library.version;
            add_cause(reason, log, hosts, version, launcher)
        }
    }
}

/// The reason for a failure, with a likely cause if the launch's output or its hosts show one.
/// `version` is the library's, and `launcher` the program that was started.
pub fn add_cause(
    reason: &str,
    log: &str,
    hosts: &[HostInfo],
    version: &str,
    launcher: &str,
) -> String {
    if let Some(shortage) = shortage(reason, log, hosts) {
        return format!("{reason}; {shortage}");
    }
    // Ranks also fail to connect to one that has died, so the log alone is not enough.
    if hosts.len() > 1 && NO_CONNECTION.iter().any(|sign| reason.contains(sign)) {
        return format!("{reason}; {}", choose_an_interface(hosts));
    }
    // Ranks that each started alone may have a likelier cause than another MPI's launcher.
    let Some((alone, _)) = reason.split_once("; is the launcher another MPI's?") else {
        return reason.to_owned();
    };
    match why_ranks_start_alone(version, launcher) {
        Some(cause) => format!("{alone}; {cause}"),
        None => reason.to_owned(),
    }
}

/// Says what the job ran out of, if that was shared memory or open files.
fn shortage(reason: &str, log: &str, hosts: &[HostInfo]) -> Option<String> {
    if shows_any(reason, log, &SHM_IS_FULL)
        && let Some((bytes, host)) = smallest_shm(hosts)
        && (bytes <= SMALL_SHM_BYTES || shows_any(reason, log, &["/dev/shm"]))
    {
        return Some(format!(
            "/dev/shm on {host} holds only {}, which is likely too little: enlarge it, as with `docker run --shm-size=1g`",
            size(bytes)
        ));
    }
    if shows_any(reason, log, &TOO_MANY_FILES) {
        let advice = "the limit on open files is too low for this job: raise it with `ulimit -n`";
        return Some(advice.to_owned());
    }
    None
}

/// Asks the launchers, and then the MPIs, why each rank took itself for the whole job.
fn why_ranks_start_alone(version: &str, program: &str) -> Option<&'static str> {
    for launcher in mpi::launchers() {
        if let Some(cause) = launcher.why_ranks_start_alone(program) {
            return Some(cause);
        }
    }
    mpi::ALL
        .iter()
        .find_map(|flavour| flavour.why_ranks_start_alone(version))
}

/// Whether the reason or the log holds any of the signs.
fn shows_any(reason: &str, log: &str, signs: &[&str]) -> bool {
    signs
        .iter()
        .any(|sign| reason.contains(sign) || log.contains(sign))
}

/// The bytes of the smallest `/dev/shm`, and the name of its host.
fn smallest_shm(hosts: &[HostInfo]) -> Option<(u64, &String)> {
    let sizes = hosts.iter().filter_map(|host| {
        let bytes = host.facts.get("shm_size")?.parse::<u64>().ok()?;
        Some((bytes, &host.name))
    });
    sizes.min()
}

/// The advice for ranks that cannot connect to each other.
fn choose_an_interface(hosts: &[HostInfo]) -> String {
    let mut common = Vec::from_iter(&hosts[0].interfaces);
    common.retain(|interface| !interface.loopback);
    for host in hosts {
        common.retain(|interface| host.interfaces.iter().any(|own| own.name == interface.name));
    }
    let mut advice = String::from(
        "the MPI may have used an address that does not lead to the other host, such as the one that \
         Docker gives every host: name the network with `transport = \"tcp:INTERFACE\"`",
    );
    if !common.is_empty() {
        let names = common.iter().map(|interface| &interface.name).join(", ");
        advice += &format!(" (all hosts have {names})");
    }
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_start_alone_are_blamed_on_the_pmi_where_that_is_likelier_than_another_mpi() {
        let alone = "MPI_COMM_WORLD has size 1, not 2; is the launcher another MPI's? This kit is for MPICH";
        let ubuntu = "MPICH Version: 4.2.0\nMPICH configure: --with-device=ch4:ucx --with-pmix=/usr/lib/pmix2";
        let advice = add_cause(alone, "", &[], ubuntu, "/usr/bin/mpiexec.mpich");
        assert!(
            advice.contains("built for PMIx") && !advice.contains("another MPI's"),
            "{advice}"
        );
        assert!(add_cause(alone, "", &[], "MPICH Version: 4.0.2", "srun").contains("--mpi=list"));
        assert_eq!(
            add_cause(alone, "", &[], "MPICH configure: --without-pmix", "mpiexec"),
            alone
        );
    }
}
