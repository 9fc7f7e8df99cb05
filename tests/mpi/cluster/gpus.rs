//! The GPUs that a real Slurm gives to ranks, in jobs that ask for them in different ways.

use super::*;

/// Each rank notes its host and the GPUs that it may use. One host is fewer than the job has.
const SUITE: &str = "[matrix]\nkernel = 'note'\nmpi = 'mpich'\nranks = 2\nranks_per_host = 2\ntransport = 'default'\n\
                     [plugin.note]\ncommand = ['sh', '-c', 'echo $(hostname) $CUDA_VISIBLE_DEVICES >>$NOTES']\n";

#[test]
#[ignore = "starts Slurm"]
fn ranks_get_the_jobs_gpus_whatever_the_shape_of_its_request() {
    let (Some(_), Some(cluster)) = (needs::two_cores(), Cluster::with_slurm()) else {
        return;
    };
    cluster.suite(SUITE);
    for (request, launcher, seen) in [
        ("--gpus=4 --ntasks-per-gpu=1", "srun", "n1 0\nn1 1\n"),
        (
            "--ntasks=4 --gpus-per-task=1",
            "mpiexec",
            "n1 0,1\nn1 0,1\n",
        ),
    ] {
        let job = format!("NOTES=$PWD/notes salloc --nodes=2 --exclusive {request}");
        let run = format!("mpitrial run suite.toml --out out --set launch.launcher={launcher}");
        cluster
            .shell(&format!("rm -rf out notes; {job} {run}"))
            .exits(0);
        assert_eq!(cluster.shell("sort notes").stdout, seen, "{request}");
    }
}
