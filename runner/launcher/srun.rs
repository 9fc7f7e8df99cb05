//! Slurm's `srun`.

use super::{Invocation, Launcher, Placement};
use crate::hosts::Hosts;
use crate::model::Unavailable;

#[derive(Debug)]
pub struct Srun;

impl Launcher for Srun {
    fn start(&self, placement: &Placement) -> Invocation {
        let Placement { hosts, layout, .. } = *placement;
        let mut command = Invocation::new("srun".as_ref());
        let interface = &format!("--mpi={}", placement.pmi);
        command.args([interface, "--kill-on-bad-exit=1", &format!("--ntasks={}", placement.ranks())]);
        if hosts.allocation.is_none() {
            command.args(
                placement.resources.partition.iter().map(|partition| format!("--partition={partition}")),
            );
            command.args(placement.resources.account.iter().map(|account| format!("--account={account}")));
            command.args(["--exclusive"]);
        }
        // Slurm deals uneven numbers of ranks in its own way, unless it is told each rank's host.
        let is_even = layout.iter().all(|&ranks| ranks == layout[0]);
        if is_even || hosts.unnamed {
            command.args([format!("--nodes={}", layout.len()), format!("--ntasks-per-node={}", layout[0])]);
        }
        command.args([if is_even { "--distribution=block" } else { "--distribution=arbitrary" }]);
        if !hosts.unnamed {
            let mentions = |ranks: u32| if is_even { 1 } else { ranks as usize };
            let names = hosts
                .list
                .iter()
                .zip(layout)
                .flat_map(|(host, &ranks)| std::iter::repeat_n(host.name.as_str(), mentions(ranks)));
            command.args([format!("--nodelist={}", Vec::from_iter(names).join(","))]);
        }
        // Slurm refuses a step that asks for more CPUs than the job has.
        if hosts.is_oversubscribed(&Vec::from_iter(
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

    fn asks_for_hosts(&self) -> bool {
        true
    }

    fn is_available(&self, hosts: &Hosts) -> Result<(), Unavailable> {
        if hosts.allocation.is_none() && which::which("srun").is_err() {
            return Err(Unavailable("there is no srun on PATH".to_owned()));
        }
        Ok(())
    }
}
