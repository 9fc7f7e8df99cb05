//! The `mpiexec` of HPE's Parallel Application Launch Service, on Crays without Slurm.

use std::path::Path;

use super::{Invocation, Launcher, Placement, Synonyms, cannot_deal};
use crate::hosts::Hosts;
use crate::model::Unavailable;

#[derive(Debug)]
pub struct Pals;

impl Pals {
    /// It is installed below a folder `pals`, as in `/opt/cray/pals/1.4/bin`.
    pub fn is(mpiexec: &Path) -> bool {
        mpiexec.canonicalize().is_ok_and(|file| {
            file.iter()
                .any(|part| part == "pals" || part == "cray-pals")
        })
    }
}

impl Launcher for Pals {
    fn start(&self, placement: &Placement) -> Invocation {
        let mut command = Invocation::new(placement.mpiexec.0);
        command.args([
            "-n",
            &placement.ranks(),
            "--ppn",
            &placement.layout[0].to_string(),
        ]);
        // It would start a copy of the worker, beside which the kit's libraries do not lie.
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

    fn start_anywhere(&self, command: &mut Invocation) {
        if !command.args.iter().any(|arg| arg.contains("-wdir")) {
            command.args(["--wdir", "/"]);
        }
    }

    /// It fills each host in turn with one number of ranks.
    fn is_available(&self, _: &Hosts, layout: &[u32]) -> Result<(), Unavailable> {
        match layout {
            [full @ .., last] if full.iter().any(|ranks| *ranks != layout[0] || ranks < last) => {
                Err(cannot_deal("PALS", layout))
            }
            _ => Ok(()),
        }
    }
}
