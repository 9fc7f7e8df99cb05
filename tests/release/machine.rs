//! A machine that is the same everywhere: two cores, stand-ins for five MPIs, and no variables.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;

use super::transcript::Case;
use crate::support::{Outcome, Sandbox, checkout, fake_mpi, needs};

/// Patterns for what differs between machines, builds and moments, and what is put in their place.
const VARYING: [(&str, &str); 9] = [
    (r"/suites/\.\./", "/"),
    // What the ranks are asked to report is between the command and its own worker.
    (r#",\\?"read_back\\?":\{.*?\]\}\}"#, ""),
    (r"/sandbox/cache/kits/[\w.-]+", "KIT"),
    (r"OMPI_ALLOW_RUN_AS_ROOT(_CONFIRM)?=1 ", ""),
    (r"\S+ has no interface", "HOST has no interface"),
    (r"mpitrial \d+\.\d+\.\d+", "mpitrial VERSION"),
    (r#" (uuid|timestamp)="[^"]*""#, ""),
    // The markup of plots is free to change, and the rest is the templates' own text.
    (r"(?s)<svg.*?</svg>", "<svg/>"),
    (r"(?s)<style>.*?</style>|<script>.*?</script>", ""),
];

pub struct Machine {
    program: PathBuf,
    sandbox: Sandbox,
    root: PathBuf,
    topology: String,
    varying: Vec<(Regex, &'static str)>,
}

impl Machine {
    pub fn new(program: &Path) -> Option<Machine> {
        // CPUs that we may not use would be left out of the topology.
        let [first, second] = needs::two_cores()?;
        let topology = format!("package:1 l3:1 core:2 pu:1(indexes={first},{second})");
        let sandbox = Sandbox::new();
        let root = sandbox.path("").canonicalize().unwrap();
        let copy = |from: PathBuf, to: &str| {
            Outcome::of(Command::new("cp").arg("-R").arg(from).arg(root.join(to))).exits(0);
        };
        copy(super::folder().join("given/."), "");
        copy(checkout().join("tests/formats/1"), "runs/mixed");
        for name in ["srun", "squeue", "oarsh", "agent", "program"] {
            sandbox.script(&format!("bin/{name}"), "exit 1");
        }
        let varying = VARYING
            .map(|(pattern, stand_in)| (Regex::new(pattern).unwrap(), stand_in))
            .into();
        Some(Machine {
            program: program.to_owned(),
            sandbox,
            root,
            topology,
            varying,
        })
    }

    /// Runs `[NAME=VALUE ...] mpitrial ARGS [< TEXT]`. TEXT becomes `suite.toml`, with `\n` between lines.
    pub fn run(&self, line: &str) -> Case {
        let (words, suite) = line.split_once(" < ").unwrap_or((line, ""));
        self.sandbox
            .write("suite.toml", suite.replace(r"\n", "\n") + "\n");
        let words = shlex::split(words).unwrap();
        let start = words.iter().position(|word| word == "mpitrial").unwrap();
        if words[start + 1] == "plan" && !self.root.join("mpis").exists() {
            self.install_mpis();
        }
        let root = self.root.display().to_string();
        let mut command = Command::new(&self.program);
        command
            .args(&words[start + 1..])
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env_clear();
        command.env(
            "PATH",
            format!("{root}/bin:{root}/mpis/openmpi/bin:{root}/mpis/mpich/bin"),
        );
        command.env("I_MPI_ROOT", format!("{root}/mpis/intel"));
        command.env("MPITRIAL_CACHE", format!("{root}/cache"));
        command.env("HWLOC_SYNTHETIC", &self.topology);
        command.envs(
            words[..start]
                .iter()
                .map(|word| word.split_once('=').unwrap()),
        );
        let Outcome {
            code,
            stdout,
            stderr,
        } = Outcome::of(&mut command);
        Case {
            command: line.to_owned(),
            stdout: self.neutral(&stdout),
            stderr: self.neutral(&stderr),
            code,
        }
    }

    fn install_mpis(&self) {
        for (name, mpi) in [
            ("openmpi", fake_mpi::OPEN_MPI_4),
            ("openmpi5", fake_mpi::OPEN_MPI_5),
            ("mpich", fake_mpi::MPICH_4),
            ("mpich5", fake_mpi::MPICH_5),
            ("intel", fake_mpi::INTEL),
        ] {
            mpi.install(&self.sandbox, &format!("mpis/{name}"));
        }
    }

    fn neutral(&self, text: &str) -> String {
        let mut text = text.replace(self.root.to_str().unwrap(), "/sandbox");
        for (pattern, stand_in) in &self.varying {
            text = pattern.replace_all(&text, *stand_in).into_owned();
        }
        text
    }
}
