//! The `mpiexec` of HPE's Parallel Application Launch Service, on Crays without Slurm.

use std::path::Path;

use super::{
    HOST_OPTIONS, Invocation, Launcher, Placement, Synonyms, cannot_deal, fills_hosts_in_turn,
    is_option_among,
};
use crate::model::Unavailable;
use crate::site::hosts::Hosts;

/// Starts jobs with the `mpiexec` of PALS.
#[derive(Debug)]
pub struct Pals;

impl Launcher for Pals {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let mut command = Invocation::new(placement.mpiexec.0);
        command.args(["-n", &placement.ranks()]);
        command.args(["--ppn", &placement.ranks_by_host[0].to_string()]);
        // Otherwise PALS starts a copy of the worker, beside which the kit's libraries do not lie.
        command.args(["--no-transfer"]);
        if !placement.hosts.is_local() {
            command.args(["--hosts", &placement.host_names()]);
        }
        if placement.unbound {
            command.args(["--cpu-bind", "none"]);
        } else if placement.threads > 1 {
            command.args(["--depth", &placement.threads.to_string()]);
        }
        command
    }

    fn synonyms(&self) -> &'static [Synonyms] {
        &[
            &["n", "np", "PALS_NRANKS"],
            &["ppn", "PALS_PPN"],
            &[
                "host",
                "hosts",
                "hostlist",
                "f",
                "hostfile",
                "PALS_HOSTLIST",
            ],
            &["no-transfer", "transfer", "PALS_TRANSFER"],
            &["cpu-bind", "PALS_CPU_BIND"],
            &["depth", "d", "PALS_DEPTH"],
        ]
    }

    fn chooses_hosts(&self, word: &str) -> bool {
        is_option_among(word, HOST_OPTIONS) || is_option_among(word, &["f", "PALS_HOSTLIST"])
    }

    fn start_anywhere(&self, command: &mut Invocation) {
        if !command.args.iter().any(|arg| arg.contains("-wdir")) {
            command.args(["--wdir", "/"]);
        }
    }

    /// PALS fills each host in turn with one number of ranks.
    fn is_available(&self, _: &Hosts, ranks_by_host: &[u32]) -> Result<(), Unavailable> {
        if !ranks_by_host.is_empty() && !fills_hosts_in_turn(ranks_by_host) {
            return Err(cannot_deal("PALS", ranks_by_host));
        }
        Ok(())
    }

    /// PALS is installed below a folder `pals`, as in `/opt/cray/pals/1.4/bin`.
    fn provides(&self, mpiexec: &Path) -> bool {
        let Ok(file) = mpiexec.canonicalize() else {
            return false;
        };
        file.iter()
            .any(|part| part == "pals" || part == "cray-pals")
    }

    /// The second sign is also that of ALPS, which came before PALS.
    fn abort_signs(&self) -> &'static [&'static str] {
        &[
            r"rank [0-9]+ (?:died from signal|exited with code [1-9])",
            r"Application [0-9a-f-]+ exit (?:signals|codes):",
        ]
    }
}
