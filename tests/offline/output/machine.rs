//! A machine that is the same everywhere: two cores, stand-ins for five MPIs, and no variables.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;

use crate::support::{Outcome, Sandbox, checkout, fake_mpi, needs};

/// Patterns for what differs between machines, builds and moments, and what is put in their place.
const VARYING: [(&str, &str); 7] = [
    (r"/suites/\.\./", "/"),
    // What the ranks are asked to report is between the command and its own worker.
    (r#",\\?"read_back\\?":\{.*?\]\}\}"#, ""),
    (r"/sandbox/cache/kits/[\w.-]+", "KIT"),
    (r"OMPI_ALLOW_RUN_AS_ROOT(_CONFIRM)?=1 ", ""),
    (r"\S+ has no interface", "HOST has no interface"),
    (r"mpitrial \d+\.\d+\.\d+", "mpitrial VERSION"),
    (r#" (uuid|timestamp)="[^"]*""#, ""),
];

/// The folder of each stand-in under `mpis/`.
const MPIS: [(&str, fake_mpi::FakeMpi); 5] = [
    ("openmpi", fake_mpi::OPEN_MPI_4),
    ("openmpi5", fake_mpi::OPEN_MPI_5),
    ("mpich", fake_mpi::MPICH_4),
    ("mpich5", fake_mpi::MPICH_5),
    ("intel", fake_mpi::INTEL),
];

pub struct Machine {
    sandbox: Sandbox,
    /// The sandbox's folder, without links.
    root: PathBuf,
    /// The cores, as `HWLOC_SYNTHETIC` describes them.
    topology: String,
    varying: Vec<(Regex, &'static str)>,
}

impl Machine {
    /// Sets the machine up in a sandbox. Returns `None` if the real one lacks two cores.
    pub fn new() -> Option<Machine> {
        // CPUs that we may not use would be left out of the topology.
        let [first, second] = needs::two_cores()?;
        let topology = format!("package:1 l3:1 core:2 pu:1(indexes={first},{second})");

        let sandbox = Sandbox::new();
        let root = sandbox.path("").canonicalize().unwrap();
        copy(&super::folder().join("suites"), &root);
        copy(&super::folder().join("runs"), &root);
        let mixed = root.join("runs/mixed");
        copy(&checkout().join("tests/formats/1"), &mixed);
        for name in ["srun", "squeue", "oarsh", "agent", "program"] {
            sandbox.script(&format!("bin/{name}"), "exit 1");
        }
        for (name, mpi) in MPIS {
            mpi.install(&sandbox, &format!("mpis/{name}"));
        }

        let mut varying = Vec::new();
        for (pattern, stand_in) in VARYING {
            varying.push((Regex::new(pattern).unwrap(), stand_in));
        }
        Some(Machine {
            sandbox,
            root,
            topology,
            varying,
        })
    }

    pub fn write(&self, name: &str, text: &str) {
        self.sandbox.write(name, text);
    }

    /// Runs a line of the form `[NAME=VALUE ...] mpitrial ARGS`. Returns the line, its standard
    /// output, its standard error with `!` before each line, and its exit code.
    pub fn run(&self, line: &str) -> String {
        let outcome = Outcome::of(&mut self.command(line));
        let mut printed = format!("$ {line}\n");
        for output in self.without_varying(&outcome.stdout).lines() {
            printed += &format!("{output}\n");
        }
        for error in self.without_varying(&outcome.stderr).lines() {
            printed += &format!("! {error}\n");
        }
        printed + &format!("[exit {}]\n\n", outcome.code.unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let start = words.iter().position(|word| word == "mpitrial").unwrap();
        let root = self.root.display();
        let search_path = format!("{root}/bin:{root}/mpis/openmpi/bin:{root}/mpis/mpich/bin");
        let mut command = Command::new(env!("CARGO_BIN_EXE_mpitrial"));
        command
            .args(&words[start + 1..])
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", search_path)
            .env("I_MPI_ROOT", self.root.join("mpis/intel"))
            .env("MPITRIAL_CACHE", self.root.join("cache"))
            .env("HWLOC_SYNTHETIC", &self.topology);
        for assignment in &words[..start] {
            let (name, value) = assignment.split_once('=').unwrap();
            command.env(name, value);
        }
        command
    }

    fn without_varying(&self, text: &str) -> String {
        let mut text = text.replace(self.root.to_str().unwrap(), "/sandbox");
        for (pattern, stand_in) in &self.varying {
            text = pattern.replace_all(&text, *stand_in).into_owned();
        }
        text
    }
}

fn copy(from: &Path, to: &Path) {
    Outcome::of(Command::new("cp").arg("-R").arg(from).arg(to)).exits(0);
}
