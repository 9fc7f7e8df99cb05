//! The launcher of the batch system Flux, `flux run`.

use std::path::Path;

use super::{Invocation, Launcher, Placement, Synonyms, cannot_deal, is_option_among};
use crate::model::Unavailable;
use crate::model::protocol::LOCAL_RANKS;
use crate::site::hosts::Hosts;

/// Starts jobs with `flux run`.
#[derive(Debug)]
pub struct Flux;

impl Launcher for Flux {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let Placement {
            hosts,
            ranks_by_host,
            resources,
            ..
        } = *placement;
        let mut command = Invocation::new("flux".as_ref());
        command.args([
            "run",
            "--exclusive",
            &format!("--nodes={}", ranks_by_host.len()),
        ]);
        // Otherwise the ranks go on for 30 s after one has failed.
        command.args(["--setopt=exit-on-error"]);
        // Flux serves PMIx only on request, through the plugin flux-pmix. Where that is missing, Flux passes
        // over the name, and its simple PMI still serves a build of Open MPI 4 that knows Flux.
        if placement.pmi.contains(&"pmix") {
            command.args(["--setopt=pmi=pmix,simple"]);
        }
        // The two ways to give a size do not mix, and only the first lets ranks outnumber cores.
        if placement.is_even() {
            command.args([format!("--tasks-per-node={}", ranks_by_host[0])]);
            command.set(LOCAL_RANKS, &ranks_by_host[0].to_string());
        } else {
            command.args([format!("--ntasks={}", placement.ranks())]);
        }
        if !hosts.unnamed {
            command.args([format!("--requires=host:{}", placement.host_names())]);
        }
        if hosts.allocation.is_none() {
            if let Some(queue) = &resources.partition {
                command.args([format!("--queue={queue}")]);
            }
            if let Some(bank) = &resources.account {
                command.args([format!("--setattr=system.bank={bank}")]);
            }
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

    fn chooses_hosts(&self, word: &str) -> bool {
        is_option_among(word, &["requires"])
    }

    fn asks_for_hosts(&self) -> bool {
        true
    }

    /// Flux ends a job whose input exceeds 10 MB.
    fn max_input_bytes(&self) -> u64 {
        7_000_000
    }

    /// Flux deals ranks as evenly as it can, the first hosts first. Uneven numbers need a core for each rank.
    fn is_available(&self, hosts: &Hosts, ranks_by_host: &[u32]) -> Result<(), Unavailable> {
        let may_be_uneven = !hosts.probed || ranks_by_host[0] <= hosts.cores();
        let max_difference = if may_be_uneven { 1 } else { 0 };
        let is_descending = ranks_by_host.is_sorted_by(|a, b| a >= b);
        if !is_descending
            || ranks_by_host[0] - ranks_by_host[ranks_by_host.len() - 1] > max_difference
        {
            return Err(cannot_deal("Flux", ranks_by_host));
        }
        if which::which("flux").is_err() {
            return Err(Unavailable("there is no flux on PATH".to_owned()));
        }
        Ok(())
    }

    /// A Flux job lets no `mpiexec` reach other hosts.
    fn is_required_under(&self, batch_system: &str) -> bool {
        batch_system == "Flux"
    }

    fn why_ranks_start_alone(&self, program: &str) -> Option<&'static str> {
        if !program.ends_with("flux") {
            return None;
        }
        Some(
            "Flux and the library share no PMI: Open MPI needs Flux's plugin flux-pmix, and another MPI may need \
             its own PMI in `launcher_args`, as \"--setopt=pmi=cray-pals\"",
        )
    }

    fn abort_signs(&self) -> &'static [&'static str] {
        &[r"job\.exception .*severity=0", r"flux-job: task\(s\) "]
    }
}
