//! A real Slurm with two nodes.

use super::hosts::{UNDER_WAY, assert_witnessed, witness};
use super::*;

const CELLS: &str = "[[matrix]]\nmpi = ['openmpi', 'mpich']\nkernel = 'pingpong'\n\
                     [[matrix]]\nmpi = ['openmpi', 'mpich']\nkernel = 'barrier'\nranks = 3\nranks_per_host = 2\n";

impl Cluster {
    fn until_the_queue_is_empty(&self) {
        self.until("[ -z \"$(squeue --noheader)\" ]");
    }

    /// What Slurm knows about the job whose number a command printed.
    fn job(&self, submitted: &Outcome) -> Outcome {
        self.shell(&format!("scontrol show job {}", submitted.stdout.trim()))
            .exits(0)
    }
}

#[test]
#[ignore = "starts Slurm"]
pub fn both_launchers_use_the_hosts_of_an_allocation_and_pass_the_environment_on() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    for launcher in ["srun", "mpiexec"] {
        let run = format!(
            "salloc --nodes=2 --exclusive mpitrial run suite.toml --out out --set launch.launcher={launcher}"
        );
        cluster
            .suite(CELLS)
            .shell(&format!("rm -rf out && {run}"))
            .exits(0);
        assert_eq!(
            cluster.layouts(),
            ["n1 n2", "n1 n2", "n1 n1 n2", "n1 n1 n2"],
            "{launcher}"
        );
        cluster
            .suite(witness(&cluster))
            .shell(&format!(
                "rm -r out && UCX_LOG_LEVEL=error SLURM_EXPORT_ENV=NONE {run}"
            ))
            .exits(0);
        assert_witnessed(&cluster);
    }
}

#[test]
#[ignore = "starts Slurm"]
fn placement_keeps_to_the_cpus_of_the_allocation() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    // Another job has the first CPU.
    cluster
        .shell("sbatch --nodelist=n1 --ntasks=1 --output=/dev/null --wrap 'sleep 100'")
        .exits(0);
    cluster.until("squeue --noheader --states=running | grep -q .");
    let mask = "srun --nodelist=n1 --ntasks=1 sh -c 'taskset -pc $$'";
    let allowed: u32 = cluster
        .shell(mask)
        .exits(0)
        .stdout
        .split(": ")
        .nth(1)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    assert_ne!(allowed, 0);
    cluster.suite("[[matrix]]\nmpi = ['openmpi', 'mpich']\nkernel = 'barrier'\nranks = 'cores'\naffinity = 'core'\ntransport = 'default'\n\
 [[matrix]]\nmpi = 'mpich'\nkernel = 'counter'\nranks = 1\nthreads = 2\naffinity = 'default'\ntransport = 'default'\n");
    for launcher in ["srun", "mpiexec"] {
        let run = format!("mpitrial run suite.toml --out out --set launch.launcher={launcher}");
        cluster
            .shell(&format!(
                "rm -rf out && salloc --nodelist=n1 --ntasks=1 {run}"
            ))
            .exits(0);
        assert_eq!(cluster.layouts(), ["n1"; 3], "{launcher}");
        for launch in cluster.stored().launches {
            assert_eq!(
                launch.observed.unwrap().ranks[0].threads[0].cpus,
                Some(vec![allowed]),
                "{launcher}"
            );
        }
    }
}

#[test]
fn srun_outside_an_allocation_measures_on_the_nodes_that_it_names() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    cluster.suite(
        "[matrix]\nkernel = 'pingpong'\nmpi = 'mpich'\n[launch]\nlauncher = 'srun'\nnodes = 2\n",
    );
    cluster.shell("mpitrial run suite.toml --out out").exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"]);
    assert_eq!(
        Vec::from_iter(cluster.stored().header.hosts.iter().map(|host| &*host.name)),
        ["n1", "n2"]
    );
    assert_a_new_site_file_sends_runs_to_slurm(&cluster);
}

/// The file that `new site` writes is found on the login host and on a node, and works as it is.
fn assert_a_new_site_file_sends_runs_to_slurm(cluster: &Cluster) {
    cluster
        .shell("mpitrial new site && cat sites/rig.toml")
        .exits(0)
        .says("match = [\"rig\"]")
        .says("IFACE = \"eth0\"")
        .says("[partition.bench]");
    cluster
        .suite("[matrix]\nkernel = 'pingpong'\nmpi = 'mpich'\n")
        .shell("srun --partition=bench mpitrial plan suite.toml")
        .exits(0)
        .says("site: rig:bench");
    cluster
        .shell("rm -r out && mpitrial run suite.toml --out out --nodes 2")
        .exits(0)
        .says("site: rig:debug");
    assert_eq!(cluster.layouts(), ["n1 n2"]);
}

#[test]
#[ignore = "starts Slurm"]
fn a_submitted_job_that_is_cancelled_resumes_to_a_complete_run() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    cluster.suite(&format!(
        "[matrix]\nmpi = ['openmpi', 'mpich']\nkernel = 'pingpong'\nranks = 2\nranks_per_host = 1\naxis.a = ['x', 'y']\n\
         [axis.a]\nx = {{ before = '{0}', after = 'touch undone' }}\ny = {{ before = '{0}', after = 'touch undone' }}\n",
        // Holds the first job up, so that it cannot finish before it is cancelled.
        "[ ! -s out/launches.jsonl ] || [ -e resumed ] || sleep 60"
    ));
    cluster
        .shell("mpitrial run suite.toml --out out --submit slurm --partition nowhere")
        .exits(2)
        .says("invalid partition");
    let submitted = cluster
        .shell("mpitrial run suite.toml --out out --submit slurm --partition bench --account lab")
        .exits(0);
    cluster
        .job(&submitted)
        .says("Partition=bench")
        .says("Account=lab")
        .says("NumNodes=2")
        .says("TimeLimit=00:06:00");
    cluster
        .shell(&format!(
            "{UNDER_WAY}; rm -f undone; scancel {}",
            submitted.stdout
        ))
        .exits(0);
    cluster.until_the_queue_is_empty();
    let before = cluster.stored().launches;
    assert!((1..4).contains(&before.len()), "{before:?}");
    cluster
        .shell("ls undone out/report.html && cat out/logs/slurm-*.log")
        .exits(0)
        .says("--resume");

    cluster
        .shell("scontrol update partition=bench MaxTime=3 && touch resumed")
        .exits(0);
    let resumed = cluster
        .shell("mpitrial run --resume out --submit slurm")
        .exits(0);
    cluster.until_the_queue_is_empty();
    cluster
        .job(&resumed)
        .says("Partition=bench")
        .says("TimeLimit=00:03:00")
        .says("JobState=COMPLETED");
    assert_eq!(cluster.layouts(), ["n1 n2"; 4]);
    assert_eq!(cluster.stored().launches[..before.len()], before);
}

#[test]
#[ignore = "waits for time-outs"]
fn near_the_time_limit_a_run_stops_cleanly_and_can_be_resumed() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    // The second launch takes the job into its last 20 s.
    let dawdle = "[ ! -s out/launches.jsonl ] || [ -e resumed ] || sleep 6";
    cluster.suite(&format!(
        "[matrix]\nmpi = 'mpich'\nkernel = 'pingpong'\naxis.a = ['x', 'y', 'z']\n[launch]\nlauncher = 'srun'\n\
         [axis.a]\nx.before = '{dawdle}'\ny.before = '{dawdle}'\nz.before = '{dawdle}'\n"
    ));
    // A limit is whole minutes, but an end can be set to the second.
    let job =
        "scontrol update job=$SLURM_JOB_ID EndTime=now+26 && mpitrial run suite.toml --out out";
    cluster
        .shell(&format!("salloc --nodes=2 --time=5 sh -c '{job}'"))
        .exits(143)
        .says("time is nearly up")
        .says("--resume");
    assert!(cluster.layouts().len() < 3 && cluster.sandbox.path("out/report.html").exists());
    cluster
        .shell("touch resumed && salloc --nodes=2 --time=5 mpitrial run --resume out")
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"; 3]);
}

#[test]
#[ignore = "starts Slurm"]
fn a_job_that_is_out_of_steps_blames_no_cell_and_the_rest_can_run_side_by_side() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    cluster
        .shell("echo MaxStepCount=4 >>\"$SLURM_CONF\" && scontrol reconfigure")
        .exits(0);
    cluster
        .suite(
            "[matrix]\nkernel = 'barrier'\nmpi = 'mpich'\nranks = 1\n[launch]\nlauncher = 'srun'\n",
        )
        .shell("salloc --nodes=2 --exclusive mpitrial run suite.toml --out out --rounds 4")
        .exits(143)
        .says("may start no more steps");
    assert_eq!(cluster.layouts(), ["n1", "n1"]);

    cluster
        .shell("mpitrial run --resume out --parallel --submit slurm --nodes 2 --wait")
        .exits(0);
    let run = cluster.stored();
    let hosts = Vec::from_iter(run.launches.iter().map(|launch| launch.hosts.len()));
    assert_eq!(hosts, [0, 0, 1, 1]);
    assert_eq!(run.header.suite.unwrap().set, ["launch.parallel=true"]);
}
