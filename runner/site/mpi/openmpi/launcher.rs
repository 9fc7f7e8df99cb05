//! Open MPI's `mpiexec`: ORTE, and from version 5 on PRRTE.

use std::net::IpAddr;

use itertools::Itertools;

use super::env_list;
use crate::site::hosts::Hosts;
use crate::site::launcher::{
    HOST_OPTIONS, Invocation, Launcher, Placement, RankVariables, Synonyms, is_option_among,
};

/// Starts jobs with Open MPI's `mpiexec`.
#[derive(Debug)]
pub struct Orte;

/// The names of the launcher's own MCA parameters, which changed with Open MPI 5.
struct ParameterNames {
    /// How the variable of each parameter starts.
    prefix: &'static str,
    /// The parameter that names the program which reaches other hosts.
    agent: &'static str,
    /// The parameter that keeps the domains in host names.
    keep_domains: &'static str,
}

impl ParameterNames {
    fn of(major_version: u32) -> ParameterNames {
        if major_version >= 5 {
            ParameterNames {
                prefix: "PRTE_MCA_",
                agent: "plm_ssh_agent",
                keep_domains: "prte_keep_fqdn_hostnames",
            }
        } else {
            ParameterNames {
                prefix: "OMPI_MCA_",
                agent: "plm_rsh_agent",
                keep_domains: "orte_keep_fqdn_hostnames",
            }
        }
    }

    /// The environment variable that sets a parameter.
    fn variable(&self, parameter: &str) -> String {
        format!("{}{parameter}", self.prefix)
    }
}

impl Launcher for Orte {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let (mpiexec, major_version) = placement.mpiexec;
        let names = ParameterNames::of(major_version);
        let mut command = Invocation::new(mpiexec);
        // SAFETY: `geteuid` has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            command
                .set("OMPI_ALLOW_RUN_AS_ROOT", "1")
                .set("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        }
        // Otherwise the launcher waits a second between two signals to ranks that are already gone.
        command.set(&names.variable("odls_base_sigkill_timeout"), "0");
        command.args(["-n", &placement.ranks()]);
        let is_oversubscribed = placement.hosts.is_oversubscribed(placement.ranks_by_host);
        if !placement.hosts.is_local() {
            command.args(["--host", &placement.host_list()]);
            let keep_domains = names.variable(names.keep_domains);
            if needs_whole_names(placement.hosts) && !command.mentions(&keep_domains) {
                command.set(&keep_domains, "1");
            }
            // The mapping also decides where ranks are bound, so it is left to the site whenever
            // the launcher binds them.
            if placement.unbound || is_oversubscribed {
                command.args(["--map-by", "slot"]);
            }
        }
        if let Some(program) = &placement.agent {
            command.set(&names.variable(names.agent), &program.to_string_lossy());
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

    /// From version 5 on, a rank file is a value of `--map-by`.
    fn chooses_hosts(&self, word: &str) -> bool {
        let own = &["H", "rf", "orte_rankfile", "rmaps_rank_file_path"];
        is_option_among(word, HOST_OPTIONS)
            || is_option_among(word, own)
            || word.contains("rankfile:")
    }

    /// The launcher passes on only Open MPI's own variables, and those that `-x` names.
    fn pass(&self, command: &mut Invocation, mut variables: RankVariables) {
        let parameters = variables
            .ours
            .extract_if(.., |(name, _)| name.starts_with("OMPI_MCA_"));
        for (name, value) in parameters {
            command.args(["--mca", name.trim_start_matches("OMPI_MCA_"), &value]);
        }
        // The variables that the command has so far are for the launcher alone.
        let first_for_ranks = command.env.len();
        let mut names = std::mem::take(&mut variables.inherited);
        variables.assign_to(command);
        for assignment in &command.env[first_for_ranks..] {
            names.push(assignment.name.clone());
        }
        names.sort();
        names.dedup();
        for name in &names {
            if !name.starts_with("OMPI_") {
                command.args(["-x", name]);
            }
        }
    }

    fn fit_site(
        &self,
        command: &mut Invocation,
        placement: &Placement,
        site_value: &dyn Fn(&str) -> Option<String>,
    ) {
        let (_, major_version) = placement.mpiexec;
        if major_version < 5 {
            env_list::absorb_flags(command, site_value);
        }
    }
}

/// Whether the launcher must be kept from cutting each host's name at its first dot. It would otherwise call the
/// agent for another name than the user's, and take `node.east` and `node.west` for one host.
fn needs_whole_names(hosts: &Hosts) -> bool {
    let mut names = hosts
        .list
        .iter()
        .map(|host| host.name.as_str())
        .filter(|name| name.parse::<IpAddr>().is_err());
    if hosts.allocation.is_some() {
        // The batch system may spell its hosts without their domain, so the default stays wherever it can.
        return !names.map(|name| name.split('.').next()).all_unique();
    }
    names.any(|name| name.contains('.'))
}
