//! The way of the kernel's own calls, and the layer that drove it, under each MPI.

use std::process::Command;

use super::*;
use crate::support::{Outcome, needs};

/// Runs `suite.toml` where there is only loopback, since UCX and libfabric would take any interface.
pub fn isolated(sandbox: &Sandbox, setup: &str, args: &str) -> Option<Outcome> {
    on_loopback(sandbox, setup, &format!("run suite.toml --out out {args}"))
}

/// `setup` is shell text that goes before the command.
pub fn on_loopback(sandbox: &Sandbox, setup: &str, args: &str) -> Option<Outcome> {
    needs::namespaces("-n -m")?;
    for family in MPIS {
        sandbox
            .mpitrial(&format!("prepare --mpi {family}"))
            .exits(0);
    }
    let script =
        format!("ip link set lo up && mount -t sysfs none /sys && {setup} exec \"$0\" {args}");
    let mut command = Command::new("unshare");
    command.args([
        "-n",
        "-m",
        "sh",
        "-c",
        &script,
        env!("CARGO_BIN_EXE_mpitrial"),
    ]);
    Some(Outcome::of(
        command
            .current_dir(sandbox.path(""))
            .env("MPITRIAL_CACHE", crate::support::cache()),
    ))
}

#[test]
fn an_allreduce_that_goes_around_tcp_is_not_confirmed() {
    for (mpi, sizes, from, standing, code) in [
        ("openmpi", "[8, 65536]", 1, Contradicted, 3),
        ("mpich", "[8, 4096, 65536]", 65536, Contradicted, 3),
        ("mpich", "8", 1, Unchecked, 0),
        ("mpich", "[8, 4096]", 65536, Confirmed, 0),
    ] {
        let sandbox = Sandbox::new();
        let (source, library) = (
            sandbox.write("shortcut.c", include_str!("shortcut.c")),
            sandbox.path("shortcut.so"),
        );
        Outcome::of(
            Command::new(format!("mpicc.{mpi}"))
                .args(["-shared", "-fPIC", "-o"])
                .args([&library, &source]),
        )
        .exits(0);
        sandbox.write(
            "suite.toml",
            format!(
                "[matrix]\nkernel = 'allreduce'\nmpi = '{mpi}'\nranks = 2\ntransport = 'tcp'\nsizes = {sizes}\n\
                 [launch.env]\nLD_PRELOAD = {library:?}\nFROM_BYTES = {from}\nMEETING_FILE = {:?}",
                sandbox.path("meeting")
            ),
        );
        let detail = if standing == Confirmed {
            "TCP over lo"
        } else {
            "the kernel's own calls did not go by TCP"
        };
        assert_stands(
            &launched(&sandbox, code).launches[0],
            "transport",
            standing,
            detail,
        );
    }
}

/// The labels that each MPI can run on one host without RDMA.
const WAYS: [(&str, &str); 6] = [
    ("openmpi", "'ucx:tcp,self', 'ucx:sm,self', 'ofi', 'ofi:tcp'"),
    ("mpich", "'ucx', 'ucx:tcp,self', 'ucx:sm,self'"),
    (
        "openmpi5",
        "'ucx:tcp,self', 'ucx:sm,self', 'ofi', 'ofi:tcp'",
    ),
    ("mpich5", "'ucx:tcp,self', 'ucx:sm,self', 'ofi', 'ofi:tcp'"),
    ("mvapich", "'ucx:sm,self', 'ofi', 'ofi:tcp'"),
    ("intel", "'ofi', 'ofi:tcp'"),
];

/// The table that names an MPI which Debian lacks.
pub fn table_of(mpi: &str) -> Option<String> {
    Some(if MPIS.contains(&mpi) {
        String::new()
    } else {
        format!("[mpi.{mpi}]\nprefix = {:?}\n", needs::mpi(mpi)?)
    })
}

fn assert_confirmed_under(mpi: &str, matrix: &str, rounds: usize) -> Option<Run> {
    let sandbox = Sandbox::with_suite(&format!(
        "{}[measure]\nmin_samples = 2\nmax_samples = 2\nwarmup = 1\ntimeout = '20s'\n[matrix]\nmpi = '{mpi}'\nranks = 2\n{matrix}",
        table_of(mpi)?
    ));
    isolated(&sandbox, "", &format!("--rounds {rounds}"))?.exits(0);
    let run = opened(&sandbox);
    assert_eq!(
        run.launches.len(),
        rounds * run.header.cells.len(),
        "{:#?}",
        run.header.cells
    );
    for launch in &run.launches {
        let is_sound = |check: &Check| {
            check.standing == Confirmed || check.label == "wait" && check.standing == Unchecked
        };
        assert!(
            launch.evidence.iter().all(is_sound),
            "{:?}\n{:#?}",
            run.header.cells[launch.cell].keys,
            launch.evidence
        );
    }
    Some(run)
}

fn assert_layers_confirmed(ways: &[(&str, &str)]) {
    for (mpi, ways) in ways {
        let matrix = format!("kernel = 'allreduce'\nsizes = [8, 65536]\ntransport = [{ways}]");
        let Some(run) = assert_confirmed_under(mpi, &matrix, 1) else {
            return;
        };
        let facts = Vec::from_iter(mpitrial::analysis::facts_of(&run).map(|(key, _)| key));
        for (label, layer) in [("ucx", "ucx"), ("ofi", "libfabric")] {
            assert!(
                !ways.contains(label) || facts.contains(&format!("mpi.{mpi}.{layer}")),
                "{facts:?}"
            );
        }
    }
}

#[test]
fn ucx_and_ofi_are_confirmed_with_their_versions_under_debians_mpis() {
    assert_layers_confirmed(&WAYS[..2]);
}

#[test]
#[ignore = "13 launches of MPIs that are slow to start"]
fn ucx_and_ofi_are_confirmed_with_their_versions_under_current_mpis() {
    assert_layers_confirmed(&WAYS[2..]);
}

#[test]
#[ignore = "2 launches of MPIs that are slow to start"]
fn a_wrapper_that_swaps_the_layer_is_caught_under_current_mpis() {
    for (mpi, swap, truth) in [
        (
            "openmpi5",
            "for word; do shift; set -- \"$@\" \"$([ \"$word\" = ucx ] && echo ob1 || printf %s \"$word\")\"; done",
            "pml_ob1",
        ),
        (
            "mpich5",
            "export MPIR_CVAR_CH4_NETMOD=ofi",
            "libfabric, not UCX",
        ),
    ] {
        let (Some(table), Some(prefix)) = (table_of(mpi), needs::mpi(mpi)) else {
            return;
        };
        let sandbox = Sandbox::with_suite(&format!(
            "{table}mpiexec = './mpiexec'\n{PINGPONG}mpi = '{mpi}'\ntransport = 'ucx'"
        ));
        sandbox.script(
            "mpiexec",
            &format!("{swap}\nexec {}/bin/mpiexec \"$@\"", prefix.display()),
        );
        let Some(outcome) = isolated(&sandbox, "", "--rounds 1") else {
            return;
        };
        outcome.exits(3);
        assert_stands(
            &opened(&sandbox).launches[0],
            "transport",
            Contradicted,
            truth,
        );
    }
}

macro_rules! honest_launches {
    ($($mpi:ident: $layer:literal,)*) => {
        /// Five kernels, by four ways, five times over.
        mod a_hundred_honest_launches_are_confirmed {
            $(#[test]
            #[ignore = "100 launches"]
            fn $mpi() {
                let matrix = concat!(
                    "kernel = ['pingpong', 'bandwidth', 'bcast', 'allreduce', 'reduce-scatter']\nsizes = [8, 2048, 262144]\n\
                     affinity = 'none'\ntransport = ['shm', 'tcp', ", $layer, "]"
                );
                super::assert_confirmed_under(stringify!($mpi), matrix, 5);
            })*
        }
    };
}

honest_launches! {
    openmpi: "'ucx:tcp,self', 'ofi:tcp'",
    mpich: "'ucx:tcp,self', 'default'",
    openmpi5: "'ucx:tcp,self', 'ofi:tcp'",
    mpich5: "'ucx:tcp,self', 'ofi:tcp'",
    mvapich: "'ucx:sm,self', 'ofi:tcp'",
    intel: "'default', 'ofi:tcp'",
}
