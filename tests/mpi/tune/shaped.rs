//! Whole tunings on four hosts with slow links, and legal programs under the files that they write.

use mpitrial::analysis::Dataset;
use mpitrial::modes::tune::{FinalCheck, Tuning};

use super::*;
use crate::cluster::rig::Cluster;
use crate::support::noise::{in_some_attempt, require};

/// Collectives that can have rules under both families, but gain nothing on these links.
const OTHERS: [&str; 5] = [
    "allreduce",
    "barrier",
    "allgather",
    "alltoall",
    "reduce-scatter",
];

struct Site {
    cluster: Cluster,
    /// All of a suite but its matrices.
    preamble: String,
    mpicc: String,
}

impl Site {
    fn new(mpi: &str, megabits: u32) -> Option<Site> {
        let (table, mpicc) = files::table_and_compiler(mpi)?;
        // The launching host takes no part: its link is not shaped, and it would be the root.
        let cluster = Cluster::of(4, 900)?;
        // The bucket is as small as a packet, so that no message passes in one burst.
        let bucket = format!("root tbf rate {megabits}mbit burst 2kb latency 400ms");
        for host in ["n1", "n2", "n3", "n4"] {
            cluster
                .shell(&format!("$AGENT {host} tc qdisc replace dev eth0 {bucket}"))
                .exits(0);
        }
        // Each host believes that it has the machine's CPUs to itself. MPICH 4 cannot yield.
        let wait = if mpi == "mpich" { "default" } else { "yield" };
        let preamble = format!(
            "{table}[launch]\nagent = 'rig/agent'\nhosts = 'n1,n2,n3,n4'\n\
             [measure]\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\n\
             [defaults]\nmpi = '{mpi}'\nranks = 4\naffinity = 'none'\ntransport = 'tcp:eth0'\nwait = '{wait}'\n\
             algorithm = 'all'\n"
        );
        Some(Site {
            cluster,
            preamble,
            mpicc,
        })
    }

    /// The budget leaves only the launches that a tuning always makes.
    fn tune(&self, matrices: &str, flags: &str) -> Run {
        self.cluster
            .sandbox
            .write("suite.toml", format!("{}{matrices}", self.preamble));
        let outcome = self.cluster.shell(&format!(
            "rm -rf out; mpitrial tune suite.toml --budget 1s --out out {flags}"
        ));
        println!("{}", outcome.exits(0).stdout);
        println!("{}", self.cluster.sandbox.read("out/tuning.env"));
        stored(&self.cluster.sandbox)
    }

    /// Builds a C program, and runs it under the written file.
    fn run_tuned(&self, run: &Run, source: &str, arguments: &str) -> Outcome {
        self.cluster.sandbox.write("program.c", source);
        self.cluster
            .shell(&format!(
                "OMPI_CC=gcc MPICH_CC=gcc {} program.c -o program",
                self.mpicc
            ))
            .exits(0);
        let launcher = files::launcher_of(run, 0);
        self.cluster.shell(&format!(
            ". out/tuning.env; timeout 60 env {launcher} \"$PWD/program\" {arguments}"
        ))
    }

    /// The programs that first showed the harm, if the public data are here.
    fn run_public_programs(&self, run: &Run) {
        let Some(folder) = needs::shared("cases/tuning") else {
            return;
        };
        let source = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        // Its blocks are 512 bytes, which only a rule for all sizes covers.
        for block in ["N = 128", "N = 1024"] {
            let legal = source("legal.c")
                .replace("N = 128", block)
                .replace("alarm(0)", "alarm(2)");
            let said = self
                .run_tuned(run, &legal, "scatter gather bcast allgather alltoall")
                .stdout;
            assert_eq!(said.matches("rc=0 wrong=0").count(), 5, "{said}");
        }
        let types = source("types.c").replace("MPI_Finalize", "fflush(0); alarm(2); MPI_Finalize");
        for arguments in ["bcast 16384", "bcast3 16384", "all 4096"] {
            self.run_tuned(run, &format!("#include <unistd.h>\n{types}"), arguments)
                .says(": right (0)");
        }
    }
}

/// The greatest gain of any rule in the last check.
fn best_gain(run: &Run) -> f64 {
    let dataset = Dataset::of(run);
    let tuning = Tuning::of(run).unwrap();
    let final_check = FinalCheck::of(&dataset, &tuning);
    tuning
        .rules
        .iter()
        .map(|rule| final_check.gain(rule).unwrap().ratio.estimate)
        .fold(0.0, f64::max)
}

/// Tunes the collectives that gain on these links. Any other would only lose its rule in the final
/// check, and so have that check made twice.
fn a_tuning_gains_and_harms_no_legal_program(mpi: &str, kernels: &[&str]) {
    // MPICH 4's ranks spin, so its messages must take far longer than a time slice.
    let megabits = if mpi == "mpich" { 5 } else { 20 };
    let Some(site) = Site::new(mpi, megabits) else {
        return;
    };
    let matrix = format!("[matrix]\nkernel = {kernels:?}\nsizes = '16KiB'\n");
    let run = in_some_attempt(|| {
        let run = site.tune(&matrix, "");
        // An empty file is no success.
        let gain = best_gain(&run);
        require(gain > 1.1, gain)?;
        Ok(run)
    });
    assert!(Tuning::of(&run).unwrap().safety.has_passed);
    site.run_tuned(&run, include_str!("unusual.c"), "4 512 4096 16384")
        .says("wrong 0");
    site.run_public_programs(&run);
}

#[test]
#[ignore = "makes a whole tuning"]
fn a_tuning_gains_under_open_mpi_4() {
    // Its `bcast` is tuned in the test of uniform calls, and screened in `legal`.
    a_tuning_gains_and_harms_no_legal_program("openmpi", &["reduce"]);
}

#[test]
#[ignore = "makes a whole tuning"]
fn a_tuning_gains_under_open_mpi_5() {
    a_tuning_gains_and_harms_no_legal_program("openmpi5", &["bcast", "reduce"]);
}

#[test]
#[ignore = "makes a whole tuning"]
fn a_tuning_gains_under_mpich_4() {
    a_tuning_gains_and_harms_no_legal_program("mpich", &["bcast"]);
}

#[test]
#[ignore = "makes a whole tuning"]
fn a_tuning_gains_under_mpich_5() {
    a_tuning_gains_and_harms_no_legal_program("mpich5", &["bcast"]);
}

/// Launches every algorithm that a tuning of these collectives would try. None may fail.
fn every_algorithm_runs(mpi: &str, kernels: &[&str]) {
    let Some(site) = Site::new(mpi, 100) else {
        return;
    };
    let sandbox = &site.cluster.sandbox;
    let matrix = format!("[matrix]\nkernel = {kernels:?}\nsizes = '4KiB'\n");
    sandbox.write("suite.toml", format!("{}{matrix}", site.preamble));
    site.cluster
        .shell("mpitrial run suite.toml --rounds 1 --out out")
        .exits(0);
    let points = sandbox.export("point");
    for kernel in kernels {
        let like = json!({"kernel": kernel, "metric": "time", "status": "ok"});
        assert!(select(&points, like).len() > 1, "{kernel} has no candidate");
    }
}

#[test]
#[ignore = "makes many launches"]
fn every_algorithm_of_the_other_collectives_runs_under_open_mpi_5() {
    // MPICH has no rules for these.
    let rooted_blocks = ["gather", "scatter"];
    every_algorithm_runs("openmpi5", &[&OTHERS[..], &rooted_blocks].concat());
}

#[test]
#[ignore = "makes many launches"]
fn every_algorithm_of_the_other_collectives_runs_under_mpich_5() {
    every_algorithm_runs("mpich5", &[&OTHERS[..], &["reduce"]].concat());
}

#[test]
#[ignore = "makes two whole tunings"]
fn with_uniform_calls_open_mpis_bcast_gains_by_half() {
    for mpi in ["openmpi", "openmpi5"] {
        let Some(site) = Site::new(mpi, 5) else {
            continue;
        };
        let matrix = "[matrix]\nkernel = 'bcast'\nsizes = '16KiB'\nalgorithm = ['scatter_allgather', 'scatter_allgather_ring']\n";
        in_some_attempt(|| {
            let gain = best_gain(&site.tune(matrix, "--assume-uniform-calls"));
            require(gain >= 1.5, (mpi, gain))
        });
        assert!(
            site.cluster
                .sandbox
                .read("out/tuning.env")
                .contains("ASSUMES that all ranks pass the same")
        );
    }
}
