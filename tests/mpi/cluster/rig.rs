//! A cluster on one machine, in namespaces of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::*;

/// The hosts `head`, `n1`, `n2` and so on, which share the machine's files and nothing else.
pub struct Cluster {
    pub sandbox: Sandbox,
    unshare: Child,
    /// The first process of the namespaces.
    init: String,
    /// The seconds that a command may take.
    patience: String,
}

impl Cluster {
    /// With three hosts. None where namespaces cannot be made.
    pub fn new() -> Option<Cluster> {
        Cluster::of(3, 60)
    }

    pub fn of(hosts: usize, patience: u32) -> Option<Cluster> {
        const NAMESPACES: &str = "--pid --fork --kill-child --mount-proc --net --uts --ipc";
        needs::namespaces(NAMESPACES)?;
        // Cargo may need its registry for a kit, and the cluster has no way out.
        let sandbox = Sandbox::new();
        for mpi in MPIS {
            sandbox.mpitrial(&format!("prepare --mpi {mpi}")).exits(0);
        }
        sandbox.script("rig/agent", include_str!("agent.sh"));
        sandbox.script("rig/slurm", include_str!("slurm.sh"));
        sandbox.script("rig/sge", include_str!("sge.sh"));
        sandbox.script("rig/sshd", include_str!("sshd.sh"));
        let mut unshare = Command::new("unshare")
            .args(NAMESPACES.split(' '))
            .arg(sandbox.script("rig/start", include_str!("hosts.sh")))
            .arg(hosts.to_string())
            .current_dir(sandbox.path("rig"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(unshare.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "ready\n");
        let init =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", unshare.id())).unwrap();
        Some(Cluster {
            sandbox,
            unshare,
            init: init.trim().to_owned(),
            patience: patience.to_string(),
        })
    }

    pub fn with_slurm() -> Option<Cluster> {
        needs::tool("slurmd")?;
        Some(Cluster::new()?.start_slurm(2))
    }

    /// With Slurm on each of so many hosts.
    pub fn with_slurm_on(hosts: usize, patience: u32) -> Option<Cluster> {
        needs::tool("slurmd")?;
        Some(Cluster::of(hosts, patience)?.start_slurm(hosts))
    }

    fn start_slurm(self, nodes: usize) -> Cluster {
        self.shell(&format!("\"$PWD/rig/slurm\" {nodes}")).exits(0);
        self
    }

    /// With `sge` or `sshd` started.
    pub fn with_daemon(script: &str) -> Option<Cluster> {
        let (daemons, cluster) = (needs::daemons()?, Cluster::new()?);
        cluster
            .shell(&format!("\"$PWD/rig/{script}\" {}", daemons.display()))
            .exits(0);
        Some(cluster)
    }

    /// Runs shell text on `head`, in the sandbox, with `mpitrial` on the path and the agent in `$AGENT`.
    pub fn shell(&self, text: &str) -> Outcome {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_mpitrial"))
            .parent()
            .unwrap();
        let mut command = Command::new("nsenter");
        command.args([
            "--target", &self.init, "--pid", "--mount", "--net", "--uts", "--ipc",
        ]);
        command.args([
            "timeout",
            "-k",
            "5",
            &self.patience,
            "sh",
            "-c",
            &format!("cd \"$0\" && {{ {text}\n}}"),
        ]);
        command.arg(self.sandbox.path("")).stdin(Stdio::null());
        command.env(
            "PATH",
            format!(
                "{}:{}:/usr/sbin",
                programs.display(),
                std::env::var("PATH").unwrap()
            ),
        );
        command
            .env("MPITRIAL_CACHE", cache())
            .env("TMPDIR", "/run/tmp");
        command
            .env("AGENT", self.sandbox.path("rig/agent"))
            .env("SLURM_CONF", self.sandbox.path("rig/slurm.conf"));
        Outcome::of(&mut command)
    }

    /// Limits what a host sends and what it is sent, to a rate such as `1gbit`.
    pub fn shape(&self, host: &str, rate: &str) {
        let bucket = format!("root tbf rate {rate} burst 64kb latency 50ms");
        self.shell(&format!(
            "tc qdisc replace dev to-{host} {bucket} && $AGENT {host} tc qdisc replace dev eth0 {bucket}"
        ))
        .exits(0);
    }

    /// Delays each packet between two of the hosts `n1`, `n2` and so on. None without a tun device.
    pub fn delay(&self, hosts: usize, microseconds: u32) -> Option<()> {
        needs::required("/dev/net/tun", fs::File::open("/dev/net/tun").ok())?;
        self.sandbox.write("rig/relay.c", include_str!("relay.c"));
        self.sandbox.script("rig/delay", include_str!("delay.sh"));
        self.shell(&format!(
            "cd rig && cc -O2 relay.c -o relay && ./delay {hosts} {microseconds}"
        ))
        .exits(0);
        Some(())
    }

    /// Waits until shell text succeeds.
    #[track_caller]
    pub fn until(&self, text: &str) {
        let start = Instant::now();
        while self.shell(text).code != Some(0) {
            let logs = || self.shell("squeue; tail rig/*.log */*.out */logs/*").stdout;
            assert!(
                start.elapsed() < Duration::from_secs(40),
                "never true: {text}\n{}",
                logs()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Cluster {
    /// Waiting closes the first process's input, and the kernel ends all others with it. The same
    /// happens if the test is killed.
    fn drop(&mut self) {
        let _ = self.unshare.wait();
    }
}
