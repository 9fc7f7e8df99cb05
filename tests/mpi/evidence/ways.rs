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

fn assert_confirmed_under(mpi: &str, matrix: &str) -> Option<Run> {
    let suite = table_of(mpi)? + &honest::brief_suite(mpi, matrix);
    let sandbox = Sandbox::with_suite(&suite);
    isolated(&sandbox, "", "--rounds 1")?.exits(0);
    let run = opened(&sandbox);
    assert_eq!(
        run.launches.len(),
        run.header.cells.len(),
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
        let Some(run) = assert_confirmed_under(mpi, &matrix) else {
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
#[ignore = "makes many launches"]
fn ucx_and_ofi_are_confirmed_with_their_versions_under_current_mpis() {
    assert_layers_confirmed(&WAYS[2..]);
}

#[test]
#[ignore = "makes many launches"]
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

#[test]
#[ignore = "makes many launches"]
fn honest_launches_of_five_kernels_over_four_transports_are_confirmed_under_every_mpi() {
    for (mpi, layers) in honest::LAYERS {
        assert_confirmed_under(mpi, &honest::kernels_over(layers));
    }
}
