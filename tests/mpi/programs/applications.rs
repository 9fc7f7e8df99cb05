//! Other people's programs, unchanged: confirmed as they are, and contradicted behind a wrapper that swaps
//! their transport.

use serde_json::json;

use super::{assert_all_confirmed, known, label};
use crate::support::{Sandbox, needs, only};

const OPEN_MPI_TCP: &str = "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo";

/// `plugin` has a command that starts with `./wrapper`.
fn hold_to_labels(sandbox: &Sandbox, mpi: &str, plugin: &str, swap: &str) {
    let matrix = format!(
        "kernel = 'app'\nmpi = '{mpi}'\ntransport = 'shm'\naffinity = 'core'\nmeasure.rounds = 1"
    );
    sandbox.write(
        "suite.toml",
        format!("[matrix]\n{matrix}\n[plugin.app]\n{plugin}"),
    );
    sandbox.script("wrapper", &format!(r#"{swap} exec "$@""#));
    sandbox
        .mpitrial("run suite.toml --out swapped --set measure.timeout=40s --set measure.tolerate=3")
        .exits(3);
    let evidence = sandbox
        .mpitrial("export swapped --level evidence --format json")
        .rows();
    assert!(
        label(&evidence, "transport")
            .iter()
            .any(|check| check["standing"] == "contradicted")
    );
    sandbox.script("wrapper", r#"exec "$@""#);
    sandbox.run("").exits(0);
    assert_all_confirmed(sandbox);
}

#[test]
#[ignore = "runs whole programs"]
fn netpipe_is_held_to_its_labels() {
    let Some(_) = needs::tool("NPopenmpi").and(needs::tool("NPmpich2")) else {
        return;
    };
    let swaps = [
        ("openmpi", "NPopenmpi", OPEN_MPI_TCP),
        ("mpich", "NPmpich2", "UCX_TLS=tcp,self UCX_NET_DEVICES=lo"),
    ];
    for (mpi, program, swap) in swaps {
        let plugin = format!(
            "format = 'netpipe'\ncommand = ['./wrapper', '{program}', '-u', 8, '-p', 0, '-n', 100]"
        );
        hold_to_labels(&Sandbox::new(), mpi, &plugin, swap);
    }
}

#[test]
#[ignore = "runs whole programs"]
fn imb_is_held_to_its_labels() {
    let Some(prefix) = needs::mpi("intel") else {
        return;
    };
    let command = format!(
        "['./wrapper', '{}/bin/IMB-MPI1', 'PingPong', '-msglog', '3:4']",
        prefix.display()
    );
    let plugin = format!(
        "format = 'imb'\ncommand = {command}\n[mpi.site]\nprefix = '{}'",
        prefix.display()
    );
    hold_to_labels(
        &Sandbox::new(),
        "site",
        &plugin,
        "I_MPI_FABRICS=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo",
    );
}

#[test]
#[ignore = "runs whole programs"]
fn a_fortran_program_is_held_to_its_labels() {
    let Some(_) = needs::tool("gfortran") else {
        return;
    };
    let sandbox = Sandbox::new();
    sandbox.write("known.F90", include_str!("known.F90"));
    let plugin =
        "build = '{mpifort} -DBINDING=mpi known.F90 -o {out}'\ncommand = ['./wrapper', '{out}']";
    hold_to_labels(&sandbox, "openmpi", plugin, OPEN_MPI_TCP);
}

#[test]
#[ignore = "runs whole programs"]
fn an_mpi4py_script_is_held_to_its_labels_profiled_and_refused_by_the_other_family() {
    let installed = std::path::Path::new("/usr/lib/python3/dist-packages/mpi4py").exists();
    let Some(_) = needs::required("Debian's python3-mpi4py", installed.then_some(())) else {
        return;
    };
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.py",
        "from mpi4py import MPI\nfor _ in range(9):\n    MPI.COMM_WORLD.Bcast(bytearray(64))\n",
    );
    let plugin = "command = ['./wrapper', '/usr/bin/python3', 'app.py']\n[measure]\nprofile = true";
    hold_to_labels(&sandbox, "openmpi", plugin, OPEN_MPI_TCP);
    assert_eq!(
        only(
            &sandbox.export("call"),
            json!({ "function": "MPI_Bcast", "size": 64 })
        )["calls"],
        18
    );
    sandbox
        .mpitrial("run suite.toml --set mpi=mpich")
        .exits(3)
        .says("is built for Open MPI");
}

#[test]
#[ignore = "runs whole programs"]
fn hpcc_is_held_to_its_labels_with_an_input_file_from_a_template() {
    let Some(_) = needs::tool("hpcc") else { return };
    let sandbox = Sandbox::new();
    // It reads the first word of each line: one problem of N, in blocks of 40, on a grid of 1 by all ranks.
    let deck = "- - - 8 1 {params.n} 1 40 0 1 1 {ranks} 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 1 0 1";
    sandbox.write("hpccinf.txt", deck.replace(' ', "\n") + "\n");
    let plugin = r"command = ['./wrapper', 'hpcc']
        templates = ['hpccinf.txt']
        output = 'hpccoutf.txt'
        success = 'HPL_N=200'
        metrics.hpl = { pattern = '^HPL_Tflops=(\S+)', unit = 'TFLOP/s' }
        [defaults]
        params.n = 200
        measure.profile = true";
    hold_to_labels(&sandbox, "openmpi", plugin, OPEN_MPI_TCP);
    assert!(
        only(&sandbox.export("point"), json!({ "metric": "hpl" }))["median"].as_f64() > Some(0.0)
    );
}

#[test]
#[ignore = "runs whole programs"]
fn programs_are_built_observed_and_profiled_under_newer_mpis() {
    for name in ["openmpi5", "mpich5", "mvapich"] {
        let Some(prefix) = needs::mpi(name) else {
            return;
        };
        let matrix = "mpi = 'site'\ntransport = 'shm'\nmeasure.profile = true";
        let sandbox = known(
            matrix,
            &format!("[mpi.site]\nprefix = '{}'", prefix.display()),
        );
        sandbox.run("").exits(0);
        assert_all_confirmed(&sandbox);
        assert_eq!(
            only(
                &sandbox.export("call"),
                json!({ "function": "MPI_Allreduce", "size": 8 })
            )["calls"],
            2
        );
    }
}
