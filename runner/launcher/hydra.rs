//! MPICH's `mpiexec`, and its descendants.

use super::{Invocation, Launcher, Placement, Synonyms};

#[derive(Debug)]
pub struct Hydra {
    /// The flag that chooses how other hosts are reached.
    pub agent_flag: &'static str,
    /// The arguments that turn binding off.
    pub unbind: &'static [&'static str],
    /// Whether it heeds the numbers in `-hosts a:2,b:1`. Intel's fills each host's cores instead.
    pub takes_counts: bool,
}

impl Launcher for Hydra {
    fn start(&self, placement: &Placement) -> Invocation {
        let mut command = Invocation::new(placement.mpiexec.0);
        command.args(["-n", &placement.ranks()]);
        let layout = placement.layout;
        let fills_in_turn = layout.split_last().is_some_and(|(last, full)| {
            full.iter()
                .all(|ranks| *ranks == layout[0] && ranks >= last)
        });
        if !placement.hosts.is_local() && !self.takes_counts && fills_in_turn {
            command.args([
                "-hosts",
                &placement.host_names(),
                "-ppn",
                &layout[0].to_string(),
            ]);
        } else if !placement.hosts.is_local() {
            command.args(["-hosts", &placement.host_list()]);
        }
        if let Some(program) = &placement.agent {
            command.args([
                self.agent_flag,
                "ssh",
                &format!("{}-exec", self.agent_flag),
                &program.to_string_lossy(),
            ]);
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

    fn start_anywhere(&self, command: &mut Invocation) {
        if !command.args.iter().any(|arg| arg.ends_with("wdir")) {
            command.args(["-wdir", "/"]);
        }
    }
}
