//! What the preloaded library sees of an unchanged program.

use std::process::Command;

use serde_json::json;

use super::{assert_all_confirmed, known, label, scripted};
use crate::support::{Outcome, Sandbox, needs, only, select};

#[test]
fn a_program_of_the_other_family_fails_with_that_cause() {
    for (built_for, other, family) in [
        ("openmpi", "mpich", "Open MPI"),
        ("mpich", "openmpi", "MPICH"),
    ] {
        let sandbox = known("", "");
        let mut mpicc = Command::new(format!("mpicc.{built_for}"));
        Outcome::of(
            mpicc
                .args(["known.c", "-o", "app"])
                .current_dir(sandbox.path("")),
        )
        .exits(0);
        let flags = format!("--set mpi={other} --set transport=shm --set measure.evidence=false");
        sandbox
            .mpitrial(&format!("run -n 2 {flags} -- ./app"))
            .exits(3)
            .says(&format!("is built for {family}"));
    }
}

#[test]
fn placement_policy_waiting_and_load_are_seen_inside_a_program() {
    let Some(_) = needs::two_cores() else { return };
    let matrix = "mpi = 'openmpi'\ntransport = 'tcp'\naffinity = 'core'\nscheduler = 'batch'\nwait = ['spin', 'yield']\nload = 1";
    let sandbox = known(matrix, "");
    sandbox.run("").exits(0);
    assert_all_confirmed(&sandbox);
    let ranks = sandbox.export("rank");
    assert_eq!(select(&ranks, json!({ "policy": "batch" })).len(), 4);
    assert!(
        ranks
            .iter()
            .all(|rank| rank["peak_memory"].as_u64() > Some(1 << 20) && rank["cpu_time"].is_f64())
    );
}

#[test]
fn a_place_that_all_ranks_inherited_is_not_confirmed_and_fluxs_is_taken() {
    let Some(_) = needs::two_cores() else { return };
    for (told, code, standing) in [
        ("SLURM_LOCALID=0", 3, "contradicted"),
        (
            "SLURM_LOCALID=0 FLUX_TASK_LOCAL_ID=$PMI_RANK",
            0,
            "confirmed",
        ),
    ] {
        let launch = "[launch]\nlauncher = ['mpiexec.mpich', '-n', '{ranks}', './task']";
        let sandbox = known("mpi = 'mpich'\naffinity = 'core'", launch);
        sandbox.script(
            "task",
            &format!(r#"unset MPI_LOCALRANKID MPI_LOCALNRANKS; {told} exec "$@""#),
        );
        sandbox.run("").exits(code);
        assert_eq!(
            label(&sandbox.export("evidence"), "affinity")[0]["standing"],
            standing
        );
    }
}

#[test]
fn a_wrapper_that_changes_a_label_is_found_out_also_if_it_takes_the_output() {
    let sandbox = known(
        "mpi = 'openmpi'\ntransport = 'shm'",
        "command = ['./wrapper', '{out}']",
    );
    let wrapper = r#"OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo nice -n 3 chrt --batch 0 "$1" > log"#;
    sandbox.script("wrapper", wrapper);
    sandbox.run("--set measure.timeout=20s").exits(3);
    let evidence = sandbox.export("evidence");
    for name in ["transport", "scheduler"] {
        assert_eq!(
            label(&evidence, name)[0]["standing"],
            "contradicted",
            "{name}"
        );
    }
    assert!(!sandbox.read("log").contains("mpitrial"));
}

#[test]
fn a_programs_own_bytes_that_go_another_way_than_the_test_messages_leave_the_transport_unchecked() {
    let layer = "OMPI_MCA_osc = 'ucx', OMPI_MCA_opal_common_ucx_tls = 'any', OMPI_MCA_opal_common_ucx_devices = 'any', \
                 UCX_TLS = 'tcp,self', UCX_NET_DEVICES = 'lo'";
    let rest = format!(
        "command = ['{{out}}', 1, 'put']\n[launch]\ncheck_options = false\nenv = {{ {layer} }}"
    );
    let sandbox = known("mpi = 'openmpi'\ntransport = 'shm'", &rest);
    sandbox.run("").exits(0);
    let evidence = sandbox.export("evidence");
    let check = label(&evidence, "transport")[0];
    assert!(
        check["standing"] == "unchecked" && check["detail"].as_str().unwrap().contains("by TCP"),
        "{check}"
    );
}

#[test]
#[ignore = "makes many launches"]
fn threads_sets_openmps_team_and_places_it() {
    let Some(cpus) = needs::two_cores() else {
        return;
    };
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1, threads = 2, affinity = 'core', measure.rounds = 1 }
        [plugin.app]
        build = '{mpicxx} -fopenmp team.cpp -o {out}'
        command = ['{out}']
        success = 'a team of 2'",
    );
    sandbox.write(
        "team.cpp",
        r#"#include <mpi.h>
        #include <cstdio>
        int main() {
            int team = 0, level;
            MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
            #pragma omp parallel reduction(+ : team)
            team++;
            std::printf("a team of %d\n", team);
            MPI_Finalize();
        }"#,
    );
    Outcome::of(
        sandbox
            .command("run suite.toml --out out")
            .env("OMP_NUM_THREADS", "3"),
    )
    .exits(0);
    assert_all_confirmed(&sandbox);
    assert_eq!(
        only(&sandbox.export("thread"), json!({ "thread": 1 }))["cpus"],
        cpus[1].to_string()
    );
    let overridden = "run suite.toml --out other --set launch.env.OMP_NUM_THREADS=3 --set plugin.app.success=team";
    sandbox.mpitrial(overridden).exits(3).says("had 3 threads");

    // A suite that does not state `threads` leaves them to the program, and reports what it chose.
    let suite = sandbox.read("suite.toml");
    sandbox.write(
        "suite.toml",
        suite.replace("threads = 2, ", "").replace("of 2", "of"),
    );
    for (affinity, team, out) in [("none", None, "free"), ("core", Some("2"), "bound")] {
        let mut run = sandbox.command(&format!(
            "run suite.toml --out {out} --set affinity={affinity}"
        ));
        run.env_remove("OMP_NUM_THREADS")
            .envs(team.map(|team| ("OMP_NUM_THREADS", team)));
        Outcome::of(&mut run)
            .exits(0)
            .says("the program chose its own");
        let evidence = sandbox
            .mpitrial(&format!("export {out} --format json --level evidence"))
            .rows();
        let standings = ["threads", "affinity"].map(|name| &label(&evidence, name)[0]["standing"]);
        assert_eq!(standings, ["confirmed", "confirmed"]);
    }
    sandbox.write("suite.toml", suite);

    let idle = sandbox
        .read("team.cpp")
        .replace("#pragma", "if (level < 0)\n#pragma");
    sandbox.write("team.cpp", &idle);
    sandbox
        .mpitrial("run suite.toml --out idle --set plugin.app.success=team")
        .exits(0);
    sandbox
        .mpitrial("export idle --format json --level evidence")
        .says("no such team");
}

#[test]
fn where_nothing_can_be_observed_the_labels_are_unchecked_and_the_terminal_says_why() {
    let script = scripted("true", "", "command = ['./program']");
    script
        .run("")
        .exits(0)
        .says("settings are unchecked: it did not call MPI_Init");
    assert!(
        script
            .export("evidence")
            .iter()
            .all(|check| check["standing"] == "unchecked")
    );
    known("mpi = 'mpich'", "preload = false")
        .run("--strict")
        .exits(4)
        .says("`preload = false`");
}

#[test]
fn evidence_alone_intercepts_only_the_start_and_end_of_mpi_and_the_making_of_windows() {
    let kit = Sandbox::new()
        .mpitrial("prepare --mpi mpich")
        .exits(0)
        .stdout;
    let library = format!("{}/libattach.so", kit.split_whitespace().nth(1).unwrap());
    let symbols = Outcome::of(Command::new("nm").args(["-D", "--defined-only", "-j", &library]))
        .exits(0)
        .stdout;
    let names = Vec::from_iter(symbols.lines().filter(|name| !name.starts_with("PMPI_")));
    let (windows, others): (Vec<&str>, Vec<&str>) =
        names.iter().partition(|name| name.starts_with("MPI_Win_"));
    assert_eq!(others, ["MPI_Finalize", "MPI_Init", "MPI_Init_thread"]);
    assert!(
        windows
            .iter()
            .all(|name| name.contains("_create") || name.contains("_allocate")),
        "{windows:?}"
    );
    assert!(
        !Outcome::of(Command::new("ldd").arg(&library))
            .exits(0)
            .stdout
            .contains("libmpi")
    );
}
