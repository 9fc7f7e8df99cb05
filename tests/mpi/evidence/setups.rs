//! Real launches where a site or a suite has options of its own.

use super::ways::{isolated, on_loopback, table_of};
use super::*;

#[test]
fn a_suites_own_binding_and_mapping_replace_ours() {
    let suite = format!(
        "{PINGPONG}mpi = {MPIS:?}\ntransport = 'shm'\naffinity = 'core'\n[launch]\nlauncher_args = ['--bind-to', 'none']"
    );
    let Some(_) = two_cores() else { return };
    let run = launched(&Sandbox::with_suite(&suite), 0);
    assert_all_confirmed(&run);
    assert!(
        run.header.cells.iter().all(|cell| cell
            .command
            .as_ref()
            .unwrap()
            .matches("bind-to")
            .count()
            == 1)
    );
}

#[test]
fn a_sites_list_of_what_to_leave_out_does_not_make_tcp_or_ofi_fail() {
    let sandbox = Sandbox::with_suite(&format!(
        "{PINGPONG}mpi = 'openmpi'\ntransport = ['tcp', 'ofi:tcp']"
    ));
    sandbox.write(
        ".openmpi/mca-params.conf",
        "# ours\nmtl_ofi_provider_exclude = tcp\n",
    );
    let site = "HOME=$PWD OMPI_MCA_btl_tcp_if_exclude=docker0,lo FI_PROVIDER=verbs LOADEDMODULES=gcc/13:ucx/1.15";
    let Some(outcome) = isolated(&sandbox, site, "--rounds 1") else {
        return;
    };
    outcome.exits(0);
    let run = opened(&sandbox);
    run.launches
        .iter()
        .for_each(|launch| assert_stands(launch, "transport", Confirmed, "TCP over lo"));
    let facts = &run.header.provenance;
    assert_eq!(facts["modules"], "gcc/13:ucx/1.15");
    assert!(
        facts
            .values()
            .any(|text| text == "mtl_ofi_provider_exclude = tcp"),
        "{facts:#?}"
    );
}

#[test]
fn any_other_launcher_is_given_as_a_command() {
    let sandbox = Sandbox::with_suite(&format!(
        "{PINGPONG}mpi = 'mpich'\n[launch]\nlauncher = ['./go', '{{ranks}}', 'on={{host_slots}}']"
    ));
    sandbox.script(
        "go",
        "[ \"$2\" = on=localhost:2 ] || exit 9; n=$1; shift 2; exec mpiexec.mpich -n \"$n\" \"$@\"",
    );
    assert_stands(&launched(&sandbox, 0).launches[0], "ranks", Confirmed, "2");
    sandbox
        .mpitrial("plan suite.toml --set 'launch.launcher=[\"go\", \"{rank}\"]'")
        .exits(2)
        .says("{ranks}");
}

#[test]
#[ignore = "MVAPICH is slow to start"]
fn mvapich_leaves_unbound_ranks_alone_and_its_variables_are_recorded() {
    let Some(table) = table_of("mvapich") else {
        return;
    };
    let sandbox = Sandbox::with_suite(&format!(
        "{table}{PINGPONG}mpi = 'mvapich'\naffinity = 'none'"
    ));
    let Some(outcome) = isolated(&sandbox, "MVP_SHOW_ENV_INFO=0", "--rounds 1") else {
        return;
    };
    outcome.exits(0);
    assert_stands(
        &opened(&sandbox).launches[0],
        "affinity",
        Confirmed,
        "all on CPUs",
    );
    assert_eq!(
        opened(&sandbox).header.provenance["env.MVP_SHOW_ENV_INFO"],
        "0"
    );
}

#[test]
fn a_plugin_is_compiled_by_a_conda_wrapper_whose_own_compiler_is_not_on_path() {
    let Some(table) = table_of("mpich5") else {
        return;
    };
    let suite = format!(
        "{table}[plugin.own]\nsource = 'ring.c'\n[matrix]\nkernel = 'own/ring'\nmpi = 'mpich5'"
    );
    let sandbox = Sandbox::with_suite(&suite);
    sandbox.write("ring.c", include_str!("../../../plugins/example-c/ring.c"));
    sandbox
        .mpitrial("plan suite.toml")
        .exits(0)
        .says("mpich5/bin/mpiexec -n");
}

#[test]
fn doctor_says_what_works_what_fails_and_what_to_change() {
    let sandbox = Sandbox::new();
    let doctor = |more: &str| {
        on_loopback(
            &sandbox,
            "",
            &format!("doctor --launch --set mpi=mpich {more}"),
        )
    };
    let Some(healthy) = doctor("") else { return };
    healthy
        .exits(0)
        .says("ok      mpich        tcp      TCP over lo")
        .says("lacks   mpich        verbs")
        .says("mpi.mpich.version: MPICH");
    let broken = doctor("--set transport=shm,tcp --set 'launch.env.UCX_TLS=\"sm,self\"'").unwrap();
    broken
        .exits(3)
        .says("ok      mpich        shm")
        .says("WRONG   mpich        tcp")
        .says("try: look for")
        .says("command: ");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}
