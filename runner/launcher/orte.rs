//! Open MPI's `mpiexec`: ORTE, and from version 5 on PRRTE.

use std::net::IpAddr;

use itertools::Itertools;

use super::{Invocation, Launcher, Placement, Synonyms, Variables};
use crate::hosts::Hosts;

#[derive(Debug)]
pub struct Orte;

impl Launcher for Orte {
    fn start(&self, placement: &Placement) -> Invocation {
        let mut command = Invocation::new(placement.mpiexec.0);
        // SAFETY: `geteuid` has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            command
                .set("OMPI_ALLOW_RUN_AS_ROOT", "1")
                .set("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        }
        let (prefix, agent) = if placement.mpiexec.1 >= 5 {
            ("PRTE", "plm_ssh_agent")
        } else {
            ("OMPI", "plm_rsh_agent")
        };
        // Otherwise the launcher waits a second between two signals to ranks that are already gone.
        command.set(&format!("{prefix}_MCA_odls_base_sigkill_timeout"), "0");
        command.args(["-n", &placement.ranks()]);
        let is_oversubscribed = placement.hosts.is_oversubscribed(placement.layout);
        if !placement.hosts.is_local() {
            command.args(["--host", &placement.host_list()]);
            let keep_domains = format!("{prefix}_MCA_{}_keep_fqdn_hostnames", runtime(placement));
            if needs_whole_names(placement.hosts) && !command.mentions(&keep_domains) {
                command.set(&keep_domains, "1");
            }
            // The mapping also decides where ranks are bound, so it is the site's wherever they are.
            if placement.unbound || is_oversubscribed {
                command.args(["--map-by", "slot"]);
            }
        }
        if let Some(program) = &placement.agent {
            command.set(&format!("{prefix}_MCA_{agent}"), &program.to_string_lossy());
        }
        // The flag also turns default binding off, so it is given only when it is needed.
        if is_oversubscribed {
            command.args(["--oversubscribe"]);
        }
        if placement.unbound {
            command.args(["--bind-to", "none"]);
        }
        command
    }

    fn synonyms(&self) -> &'static [Synonyms] {
        &[
            &["n", "np", "c"],
            &["host", "H", "hostfile", "machinefile"],
            &[
                "map-by",
                "N",
                "npernode",
                "pernode",
                "rankfile",
                "rf",
                "rmaps_base_mapping_policy",
                "rmaps_default_mapping_policy",
            ],
            &[
                "bind-to",
                "rankfile",
                "rf",
                "hwloc_base_binding_policy",
                "hwloc_default_binding_policy",
            ],
            &["oversubscribe", "nooversubscribe"],
            &["plm_rsh_agent", "plm_ssh_agent"],
            &["odls_base_sigkill_timeout"],
            &["orte_keep_fqdn_hostnames", "prte_keep_fqdn_hostnames"],
        ]
    }

    /// It passes on only its own variables, and those that it is told to.
    fn pass(&self, command: &mut Invocation, mut variables: Variables) {
        for (name, value) in variables
            .ours
            .extract_if(.., |(name, _)| name.starts_with("OMPI_MCA_"))
        {
            command.args(["--mca", name.trim_start_matches("OMPI_MCA_"), &value]);
        }
        let (for_launcher, mut names) =
            (command.env.len(), std::mem::take(&mut variables.inherited));
        variables.assign_to(command);
        names.extend(
            command.env[for_launcher..]
                .iter()
                .map(|set| set.name.clone()),
        );
        names.sort();
        names.dedup();
        command.args(
            names
                .iter()
                .filter(|name| !name.starts_with("OMPI_"))
                .flat_map(|name| ["-x", name]),
        );
    }
}

/// How the names of the launcher's own MCA parameters start.
fn runtime(placement: &Placement) -> &'static str {
    if placement.mpiexec.1 >= 5 {
        "prte"
    } else {
        "orte"
    }
}

/// Whether the launcher must be kept from cutting each host's name at its first dot. It would otherwise call the
/// agent for another name than the user's, and take `node.east` and `node.west` for one host.
fn needs_whole_names(hosts: &Hosts) -> bool {
    let names = hosts.list.iter().map(|host| host.name.as_str());
    let mut names = names.filter(|name| name.parse::<IpAddr>().is_err());
    if hosts.allocation.is_some() {
        // The batch system may spell its hosts without their domain, so the default stays wherever it can.
        return !names.map(|name| name.split('.').next()).all_unique();
    }
    names.any(|name| name.contains('.'))
}
