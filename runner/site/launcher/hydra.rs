//! Hydra, the `mpiexec` of MPICH and of the libraries that descend from it.

use super::{
    HOST_OPTIONS, Invocation, Launcher, Placement, Synonyms, fills_hosts_in_turn, is_option_among,
};

/// One library's variant of Hydra.
#[derive(Debug)]
pub struct Hydra {
    /// The flag that chooses how other hosts are reached.
    pub agent_flag: &'static str,
    /// The arguments that turn binding off.
    pub unbind: &'static [&'static str],
    /// Whether the launcher heeds the numbers in `-hosts a:2,b:1`. Intel's fills each host's cores instead.
    pub takes_counts: bool,
}

impl Launcher for Hydra {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let mut command = Invocation::new(placement.mpiexec.0);
        command.args(["-n", &placement.ranks()]);
        if !placement.hosts.is_local() {
            if !self.takes_counts && fills_hosts_in_turn(placement.ranks_by_host) {
                command.args(["-hosts", &placement.host_names()]);
                command.args(["-ppn", &placement.ranks_by_host[0].to_string()]);
            } else {
                command.args(["-hosts", &placement.host_list()]);
            }
        }
        if let Some(program) = &placement.agent {
            let program_flag = format!("{}-exec", self.agent_flag);
            command.args([self.agent_flag, "ssh"]);
            command.args([program_flag.as_str(), &program.to_string_lossy()]);
        }
        if placement.unbound {
            command.args(self.unbind.iter().copied());
        }
        command
    }

    fn synonyms(&self) -> &'static [Synonyms] {
        &[
            &["n", "np"],
            &["ppn", "perhost"],
            &[
                "hosts",
                "hostlist",
                "host",
                "f",
                "hostfile",
                "machinefile",
                "machine",
            ],
            &["bind-to", "binding", "HYDRA_BINDING"],
            &[
                "launcher",
                "bootstrap",
                "HYDRA_LAUNCHER",
                "HYDRA_BOOTSTRAP",
                "I_MPI_HYDRA_BOOTSTRAP",
            ],
            &[
                "launcher-exec",
                "bootstrap-exec",
                "HYDRA_LAUNCHER_EXEC",
                "I_MPI_HYDRA_BOOTSTRAP_EXEC",
            ],
        ]
    }

    fn chooses_hosts(&self, word: &str) -> bool {
        is_option_among(word, HOST_OPTIONS) || word == "-f"
    }

    fn start_anywhere(&self, command: &mut Invocation) {
        if !command.args.iter().any(|arg| arg.ends_with("wdir")) {
            command.args(["-wdir", "/"]);
        }
    }

    fn failure_banners(&self) -> &'static [&'static str] {
        &[
            "=  ",
            "YOUR APPLICATION",
            "This typically refers",
            "Please see the FAQ",
            "[proxy:",
            "[mpiexec@",
        ]
    }
}
