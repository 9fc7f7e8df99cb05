//! Flux's `flux run`.

use std::path::Path;

use super::{Invocation, Launcher, Placement, Synonyms, cannot_deal};
use crate::hosts::Hosts;
use crate::model::Unavailable;
use crate::protocol::LOCAL_RANKS;

#[derive(Debug)]
pub struct Flux;

impl Launcher for Flux {
    fn start(&self, placement: &Placement) -> Invocation {
        let Placement {
            hosts,
            layout,
            resources,
            ..
        } = *placement;
        let mut command = Invocation::new("flux".as_ref());
        command.args(["run", "--exclusive", &format!("--nodes={}", layout.len())]);
        // Otherwise the ranks go on for 30 s after one has failed.
        command.args(["--setopt=exit-on-error"]);
        // The two ways to give a size do not mix, and only the first lets ranks outnumber cores.
        if layout.iter().all(|&ranks| ranks == layout[0]) {
            command.args([format!("--tasks-per-node={}", layout[0])]);
            command.set(LOCAL_RANKS, &layout[0].to_string());
        } else {
            command.args([format!("--ntasks={}", placement.ranks())]);
        }
        if !hosts.unnamed {
            command.args([format!("--requires=host:{}", placement.host_names())]);
        }
        if hosts.allocation.is_none() {
            command.args(
                resources
                    .partition
                    .iter()
                    .map(|queue| format!("--queue={queue}")),
            );
            command.args(
                resources
                    .account
                    .iter()
                    .map(|bank| format!("--setattr=system.bank={bank}")),
            );
        }
        if placement.unbound {
            // Where a site has the plugin mpibind, that binds in Flux's place. Elsewhere its option is ignored.
            command.args(["--setopt=cpu-affinity=off", "--setopt=mpibind=off"]);
        }
        command
    }

    fn program(&self) -> Option<&Path> {
        Some("flux".as_ref())
    }

    fn synonyms(&self) -> &'static [Synonyms] {
        &[
            &["nodes", "N"],
            &["ntasks", "n", "tasks-per-node", "tasks-per-core"],
            &["queue", "q"],
        ]
    }

    fn asks_for_hosts(&self) -> bool {
        true
    }

    /// It deals as evenly as it can, the first hosts first. Uneven numbers need a core for each rank.
    fn is_available(&self, hosts: &Hosts, layout: &[u32]) -> Result<(), Unavailable> {
        let most_apart = u32::from(!hosts.probed || layout[0] <= hosts.cores());
        if !layout.is_sorted_by(|a, b| a >= b) || layout[0] - layout[layout.len() - 1] > most_apart
        {
            return Err(cannot_deal("Flux", layout));
        }
        which::which("flux")
            .map(drop)
            .map_err(|_| Unavailable("there is no flux on PATH".to_owned()))
    }
}
