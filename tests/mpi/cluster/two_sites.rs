//! One checked-in suite on two clusters, which only their site files tell apart.

use super::*;

const SUITE: &str = r#"include = ["common.toml"]

[matrix]
kernel = ["pingpong", "solver"]
ranks = 2
ranks_per_host = 1

[plugin.solver]
command = ["sh", "-c", "test -z \"$BREAKS_SOLVER\""]
preload = false
"#;

/// The hosts share the machine's CPUs, so ranks are not bound.
const COMMON: &str = r#"defaults = { sizes = 8, affinity = "none" }
measure = { rounds = 6, max_rounds = 6, min_samples = 3, max_samples = 3, warmup = 1 }
"#;

/// It is found by the name of its Slurm cluster. The references of both sites are too high for noise to fail them.
const ALPHA: &str = r#"match = ["rig"]
mpi.house.modules = ["openmpi/4"]
defaults = { mpi = "house", transport = "tcp:eth0" }
launch = { submit = "slurm", partition = "bench" }

[[limit]]
where = { kernel = "pingpong" }
metric = "time"
reference = "10s"
tolerance = "10%"
"#;

/// It is found by the name of its login node.
const BETA: &str = r#"match = ["hea*"]
mpi.house.modules = ["mpich/4"]
defaults = { mpi = "house", transport = "tcp:fast0" }
launch = { submit = "sge", partition = "bench" }

[[limit]]
where = { kernel = "pingpong" }
metric = "time"
reference = "20s"
tolerance = "10%"

[[known_failure]]
where = { kernel = "solver" }
reason = "this MPICH breaks the solver"
"#;

/// A cluster, with the shell text that its users and its administrator would type.
struct Site {
    cluster: Cluster,
    /// What a login shell does.
    login: &'static str,
    stop_queue: &'static str,
    start_queue: &'static str,
    /// It prints something if a job is queued.
    list_jobs: &'static str,
}

impl Site {
    fn alpha() -> Option<Site> {
        let site = Site {
            cluster: Cluster::with_slurm()?,
            login: "export MODULEPATH=$PWD/modules",
            stop_queue: "scontrol update partition=bench state=down",
            start_queue: "scontrol update partition=bench state=up",
            list_jobs: "squeue --noheader",
        };
        site.shell("hostname login1").exits(0);
        site.install_module("openmpi", "");
        Some(site)
    }

    fn beta() -> Option<Site> {
        let site = Site {
            cluster: Cluster::with_daemon("sge")?,
            login: "export MODULEPATH=$PWD/modules; unset SLURM_CONF; . rig/sge.env",
            stop_queue: "qmod -d bench >&2",
            start_queue: "qmod -e bench >&2",
            list_jobs: "qstat",
        };
        let rename = "ip link set eth0 down && ip link set eth0 name fast0 up";
        site.shell(&format!("$AGENT n1 '{rename}' && $AGENT n2 '{rename}'"))
            .exits(0);
        site.install_module("mpich", "setenv BREAKS_SOLVER 1");
        // Hydra looks for its proxy beside `mpiexec`.
        site.shell("ln -s \"$(command -v hydra_pmi_proxy)\" opt/bin")
            .exits(0);
        Some(site)
    }

    fn shell(&self, text: &str) -> Outcome {
        self.cluster.shell(&format!("{}\n{text}", self.login))
    }

    /// Makes the module `MPI/4`, which brings Debian's build of that MPI.
    fn install_module(&self, mpi: &str, more: &str) {
        self.shell(&format!(
            "mkdir -p opt/bin && for tool in mpicc mpiexec; do ln -s \"$(command -v $tool.{mpi})\" opt/bin/$tool; done"
        ))
        .exits(0);
        let sandbox = &self.cluster.sandbox;
        let bin = sandbox.path("opt/bin");
        let module = format!("#%Module\nprepend-path PATH {}\n{more}\n", bin.display());
        sandbox.write(&format!("modules/{mpi}/4"), module);
    }

    /// Checks the suite out and runs it. While its job is queued, the site files and the included
    /// file are spoilt, and they are gone when the run is resumed.
    fn run_and_resume(&self) {
        let sandbox = &self.cluster.sandbox;
        sandbox.write("bench/suite.toml", SUITE);
        sandbox.write("bench/common.toml", COMMON);
        sandbox.write("bench/sites/alpha.toml", ALPHA);
        sandbox.write("bench/sites/beta.toml", BETA);
        let Site {
            stop_queue,
            start_queue,
            list_jobs,
            ..
        } = self;
        self.shell(&format!(
            "{stop_queue}; mpitrial run bench/suite.toml &\n\
             until [ \"$({list_jobs})\" ] || ! kill -0 $!; do sleep 0.1; done\n\
             sed -i 's/0s\"/ns\"/; s/tcp:/tcp:no/' bench/sites/*; echo 'not TOML' >bench/common.toml\n\
             {start_queue}; wait $!"
        ))
        .exits(0)
        .says("waiting for the job");
        self.shell("rm -r bench/sites bench/common.toml; mv mpitrial-runs/* out; mpitrial run --resume out --rounds 7")
            .exits(0)
            .says("waiting for the job");
    }

    /// Asserts that the ping-pong of the run was measured in each round on both nodes, as the site's file said.
    #[track_caller]
    fn assert_measured(&self, name: &str, library: &str, transport: &str, reference: f64) {
        let run = self.cluster.stored();
        assert_eq!(run.header.labels["site"], name);
        let version = &run.header.provenance["mpi.house.version"];
        assert!(version.contains(library), "{version}");
        let mut layouts = Vec::new();
        for launch in &run.launches {
            let Some(observed) = &launch.observed else {
                continue;
            };
            assert!(!launch.is_contradicted(), "{launch:#?}");
            let mut hosts = Vec::from_iter(observed.ranks.iter().map(|rank| rank.host.as_str()));
            hosts.sort();
            layouts.push(hosts);
        }
        assert_eq!(layouts, [["n1", "n2"]; 7]);
        let judged = self
            .cluster
            .sandbox
            .mpitrial("compare out --format json")
            .exits(0);
        let limit = json!({"kernel": "pingpong", "transport": transport, "reference": reference, "verdict": "within-margin"});
        only(&judged.rows(), limit);
    }
}

#[test]
#[ignore = "starts Slurm and Grid Engine"]
fn one_suite_runs_on_two_clusters_without_flags_and_one_report_compares_them() {
    assert!(SUITE.lines().count() < 15);
    let Some(alpha) = needs::tool("modulecmd").and_then(|_| Site::alpha()) else {
        return;
    };
    let Some(beta) = Site::beta() else {
        return;
    };
    alpha.run_and_resume();
    beta.run_and_resume();
    let [first, second] = [&alpha, &beta].map(|site| site.cluster.sandbox.path("out"));
    let report = format!(
        "report {} {} --format md",
        first.display(),
        second.display()
    );
    let report = Sandbox::new().mpitrial(&report).exits(0);
    alpha.assert_measured("alpha", "Open MPI", "tcp:eth0", 10.0);
    beta.assert_measured("beta", "MPICH", "tcp:fast0", 20.0);
    for (site, outcome) in [(&alpha, "passed"), (&beta, "known-failures")] {
        let runs = site
            .cluster
            .sandbox
            .mpitrial("runs . --format json")
            .exits(0)
            .rows();
        only(&runs, json!({"state": "complete", "outcome": outcome}));
    }
    report
        .says("site=beta")
        .says("transport is tcp:eth0 at alpha and tcp:fast0 at beta")
        .says("this MPICH breaks the solver");
}
