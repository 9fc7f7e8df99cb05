//! MPIs whose environment comes from the shell lines of `setup`.

use super::*;

/// Prints the sum, over all ranks, of a number from the build and one from the rank's environment.
const PROGRAM: &str = r#"
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, sum, own = BUILT + atoi(getenv("LAUNCHED"));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Reduce(&own, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("time: %d\nlicence %s\n", sum, getenv("LICENCE_TOKEN"));
    return MPI_Finalize();
}"#;

const SECRET: &str = "q7x2-k9z4-w3v8";

/// A script as a site would write it, which selects the MPI that its argument names.
fn site_script(built: u32, launched: u32) -> String {
    format!(
        "PATH=$PWD/$1/bin:$PATH\n\
         export BUILT={built} LAUNCHED={launched} UCX_RNDV_THRESH={launched}k LICENCE_TOKEN={SECRET}"
    )
}

#[test]
fn a_sourced_script_decides_the_mpi_the_build_and_the_variables_on_other_hosts() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let sandbox = &cluster.sandbox;
    for mpi in MPIS {
        for program in ["mpicc", "mpiexec"] {
            let wrapper = format!("exec {program}.{mpi} \"$@\"");
            sandbox.script(&format!("{mpi}/bin/{program}"), &wrapper);
        }
    }
    sandbox.write("sum.c", PROGRAM);
    // Over TCP, a program under MPICH 4.0 may hang in `MPI_Finalize`.
    sandbox.write(
        "suite.toml",
        "measure.rounds = 1\nlaunch.hosts = 'n1,n2'\n\
         defaults = { kernel = 'sum', ranks = 2, affinity = 'none' }\n\
         matrix = [{ mpi = 'a', transport = 'shm', ranks_per_host = 2 }, { mpi = 'b', transport = 'tcp:eth0' }]\n\
         mpi.a.setup = '. ./select.sh mpich'\nmpi.b.setup = '. ./select.sh openmpi'\n\
         [plugin.sum]\nbuild = 'mpicc -DBUILT=$BUILT sum.c -o {out}'\ncommand = ['{out}']\n\
         pattern = 'time: (\\S+)'\nunit = 's'",
    );
    for (built, launched, sum) in [(10, 1, 22.0), (20, 2, 44.0)] {
        sandbox.write("select.sh", site_script(built, launched));
        cluster.run("").exits(0);
        let points = sandbox.export("point");
        for mpi in ["a", "b"] {
            let point = only(&points, json!({ "mpi": mpi, "metric": "time" }));
            assert_eq!(point["median"], sum, "{mpi}");
        }
    }
    assert_eq!(cluster.layouts(), ["n1 n1", "n1 n2"]);
    let facts = cluster.stored().header.provenance;
    assert!(facts["mpi.a.version"].contains("MPICH"));
    assert!(facts["mpi.b.version"].contains("Open MPI"));
    assert_eq!(facts["mpi.a.setup"], ". ./select.sh mpich");

    sandbox.write("select.sh", site_script(20, 3));
    cluster
        .shell("mpitrial run --resume out")
        .exits(0)
        .says("mpi.a.variables was UCX_RNDV_THRESH=2k");
    cluster.shell(&format!("grep -r {SECRET} out")).exits(1);
}

#[test]
fn intels_own_script_selects_its_mpi() {
    let Some(prefix) = needs::mpi("intel") else {
        return;
    };
    let sandbox = Sandbox::with_suite(&format!(
        "measure = {{ rounds = 1, min_samples = 3, max_samples = 3, warmup = 1 }}\n\
         matrix = {{ kernel = 'pingpong', mpi = 'site', sizes = 8, transport = 'shm' }}\n\
         mpi.site.setup = ['CONDA_PREFIX={}', '. $CONDA_PREFIX/etc/conda/activate.d/mpivars.activate.sh']",
        prefix.display()
    ));
    sandbox.run("").exits(0);
    let run = Run::open(&sandbox.path("out")).unwrap();
    assert!(run.header.provenance["mpi.site.version"].contains("Intel(R) MPI"));
    let command = run.header.cells[0].command.as_ref().unwrap();
    assert!(command.contains("CLASSPATH="), "{command}");
}

#[test]
fn doctor_and_kernels_launch_the_sites_mpi_on_its_hosts() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.sandbox.write(
        "sites/alpha.toml",
        "match = 'head'\nlaunch = { hosts = 'n2,n3', agent = './agent' }\n\
         defaults = { mpi = 'own', ranks_per_host = 2 }\nmpi.own.mpicc = 'mpicc.openmpi'",
    );
    cluster.sandbox.script(
        "sites/agent",
        "echo \"$@\" >>\"${0%/*}/../reached\"; exec \"${0%/*}/../rig/agent\" \"$@\"",
    );
    cluster
        .shell("mpitrial doctor --launch --set mpi=own --set transport=tcp:eth0")
        .exits(0)
        .says("Two ranks on n2 and n3")
        .says("TCP over eth0");
    cluster
        .shell("rm reached && mpitrial kernels --check barrier && grep n3 reached")
        .exits(0)
        .says("under openmpi");
}
