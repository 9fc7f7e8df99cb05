//! The written files, under the real libraries and a plain C program.

use mpitrial::modes::tune::{Rule, Safety, Stage, Tuning};
use mpitrial::store::Store;

use super::*;
use crate::cluster::rig::Cluster;

/// Which algorithm wins depends on the machine, so a run is told that it has found these rules: each with its
/// baseline's cell and its sizes, for the algorithm of the next cell.
pub fn plant(sandbox: &Sandbox, rules: &[(usize, u64, u64)], state: Tuning) -> Run {
    let (store, mut run) = Store::reopen(&sandbox.path("out")).unwrap();
    let rule = |&(baseline, from, to)| Rule {
        baseline,
        candidate: baseline + 1,
        from,
        to,
        until: None,
    };
    let (axes, rules) = (
        vec!["algorithm".to_owned()],
        rules.iter().map(rule).collect(),
    );
    run.header.sections.set(&Tuning {
        axes,
        rules,
        ..state
    });
    store.write_header(&run.header).unwrap();
    run
}

/// A tuning that has only its files left to write.
pub fn finished() -> Tuning {
    Tuning {
        stage: Stage::Done,
        safety: Safety {
            has_passed: true,
            ..Safety::default()
        },
        ..Tuning::default()
    }
}

fn find(sandbox: &Sandbox, rules: &[(usize, u64, u64)]) -> Run {
    plant(sandbox, rules, finished())
}

/// The table that a suite needs for an MPI, and the command that compiles against it.
pub fn table_and_compiler(mpi: &str) -> Option<(String, String)> {
    if MPIS.contains(&mpi) {
        return Some((String::new(), format!("mpicc.{mpi}")));
    }
    let prefix = needs::mpi(mpi)?;
    let mpicc = format!("{0}/bin/mpicc -Wl,-rpath,{0}/lib", prefix.display());
    Some((format!("[mpi.{mpi}]\nprefix = {prefix:?}\n"), mpicc))
}

/// A cell's command line, up to the program.
pub fn launcher_of(run: &Run, cell: usize) -> &str {
    let command = run.header.cells[cell].command.as_ref().unwrap();
    command
        .split_once("mpitrial-worker")
        .unwrap()
        .0
        .rsplit_once(' ')
        .unwrap()
        .0
}

#[test]
fn a_sites_rules_do_not_overrule_a_candidate_and_are_kept_or_said_to_be_lost() {
    let sandbox = Sandbox::with_suite(&format!(
        "{BRIEF}[matrix]\nkernel = 'allreduce'\nmpi = 'openmpi'\nranks = 3\ntransport = 'tcp'\nsizes = 4096\n\
         algorithm = 'basic_linear'\n"
    ));
    let rules = sandbox.write(
        "rules",
        "2\n2 1\n2 2\n0 3 0 0\n5000 6 0 0\n7 1\n8 1\n0 2 4 1024\n",
    );
    let at_site = |dynamic: u32, more: &str, args: &str| {
        let file = rules.display();
        let text = format!(
            "coll_tuned_use_dynamic_rules = {dynamic}\ncoll_tuned_dynamic_rules_filename = {file}\n"
        );
        let conf = sandbox.write("site.conf", text + more);
        Outcome::of(
            sandbox
                .command(args)
                .env("OMPI_MCA_mca_base_param_files", conf),
        )
        .exits(0)
    };
    at_site(1, "", "run suite.toml --out out");
    only(
        &sandbox.export("point"),
        json!({"algorithm": "basic_linear", "standing.algorithm": "confirmed", "metric": "time"}),
    );

    find(&sandbox, &[(0, 4096, 6144)]);
    let numbers = || {
        let text = sandbox.read("out/tuning.rules");
        let lines = text
            .lines()
            .map(|line| line.split('#').next().unwrap().trim());
        Vec::from_iter(lines.filter(|line| !line.is_empty())).join(", ")
    };
    let (sites, ours) = ("0 3 0 0, 5000 6 0 0", "0 3 0 0, 4096 1 4 0, 6145 6 0 0");
    at_site(1, "", "run --resume out").says("keeps a copy of its rules");
    assert_eq!(
        numbers(),
        format!(
            "2, 2, 4, 1 2, {sites}, 2 2, {sites}, 3 3, {ours}, 4 2, {sites}, 7, 1, 8 1, 0 2 4 1024"
        )
    );

    let alone = "1, 2, 3, 1 1, 0 0 0 0, 3 3, 0 0 0 0, 4096 1 4 0, 6145 0 0 0, 4 1, 0 0 0 0";
    sandbox.write("rules", "rule-file-version-2\n0\n");
    for (dynamic, more, told) in [
        (1, "", "REPLACES"),
        (
            0,
            "coll_tuned_bcast_algorithm = 2",
            "with it the site's coll_tuned_bcast_algorithm",
        ),
    ] {
        at_site(dynamic, more, "run --resume out").says(told);
        assert!(sandbox.read("out/tuning.env").contains(told));
        assert_eq!(numbers(), alone);
    }
}

/// Rules for 4 ranks and 4 to 6 KiB, whose algorithms the default does not choose there.
fn switches_at_the_written_sizes(cluster: &Cluster, mpi: &str, hosts: &str) {
    let is_open_mpi = mpi.starts_with("openmpi");
    let Some((table, mpicc)) = table_and_compiler(mpi) else {
        return;
    };
    let names = match is_open_mpi {
        true => ["basic_linear", "scatter_allgather_ring", "modified_bruck"],
        false => ["recursive_doubling", "scatter_ring_allgather", "brucks"],
    };
    let (transport, launch) = match hosts {
        "" => ("tcp", String::new()),
        _ => (
            "tcp:eth0",
            format!("[launch]\nagent = 'rig/agent'\nhosts = '{hosts}'\n"),
        ),
    };
    let mut suite = format!(
        "{BRIEF}{table}{launch}[defaults]\nmpi = '{mpi}'\nranks = 4\naffinity = 'none'\ntransport = '{transport}'\nsizes = 4096\n"
    );
    if is_open_mpi {
        // Each host believes that it has the machine's CPUs to itself.
        suite += "wait = 'yield'\n";
    }
    for (kernel, name) in ["allreduce", "bcast", "alltoall"].into_iter().zip(names) {
        suite += &format!("[[matrix]]\nkernel = '{kernel}'\nalgorithm = '{name}'\n");
    }
    let sandbox = &cluster.sandbox;
    sandbox.write("suite.toml", suite);
    sandbox.write("plain.c", include_str!("plain.c"));
    cluster
        .shell(&format!(
            "OMPI_CC=gcc MPICH_CC=gcc {mpicc} -O1 plain.c -o plain"
        ))
        .exits(0);
    cluster
        .shell("rm -rf out && mpitrial run suite.toml --out out")
        .exits(0);

    let run = find(sandbox, &[0, 2, 4].map(|baseline| (baseline, 4096, 6144)));
    cluster.shell("mpitrial run --resume out").exits(0);

    let sent = |before: &str, cell: usize| {
        let launcher = launcher_of(&run, cell);
        // Ranks that share one of several hosts are to know it, so that MPICH's device has a say.
        let launcher = launcher.replace(
            if hosts.is_empty() {
                "\0"
            } else {
                "MPIR_CVAR_NOLOCAL=1"
            },
            "",
        );
        // MPICH 4 may hang in MPI_Finalize over TCP.
        let start =
            format!("{before} {launcher} \"$PWD/plain\" 4092 4096 6144 6148 >said & job=$!");
        let wait = "until grep -q wrong said || ! kill -0 $job; do sleep 0.05; done; kill $job; wait; cat said";
        let said = cluster
            .shell(&format!(": >said; {start}; {wait}"))
            .says("wrong 0")
            .stdout;
        Vec::from_iter(
            said.lines()
                .filter(|line| line.starts_with("sent"))
                .map(str::to_owned),
        )
    };
    let (default, tuned) = (sent("", 0), sent(". out/tuning.env;", 0));
    let mut widened = tuned.clone();
    for call in 0..3 {
        let (forced, at) = (sent("", 2 * call + 1), 4 * call);
        assert!(
            forced[at + 1] != default[at + 1] && forced[at + 2] != default[at + 2],
            "{mpi} {call}: {default:#?}"
        );
        let expected = [
            &default[at],
            &forced[at + 1],
            &forced[at + 2],
            &default[at + 3],
        ];
        assert_eq!(
            Vec::from_iter(&tuned[at..at + 4]),
            expected,
            "{mpi} on {hosts:?}, call {call}"
        );
        if call == 0 {
            widened[3] = forced[3].clone();
        }
    }

    // With those files as the site's own, a file of one more rule keeps them.
    cluster
        .shell("rm -rf site; cp -r out site; sed -i s,/out/,/site/, site/tuning.env")
        .exits(0);
    find(sandbox, &[(0, 6148, 6148)]);
    cluster
        .shell(". site/tuning.env; mpitrial run --resume out")
        .exits(0)
        .says("keeps a copy of its rules");
    assert_eq!(sent(". out/tuning.env;", 0), widened, "{mpi} on {hosts:?}");
    println!("{mpi} on {hosts:?} switches as written");
}

fn on_one_host_and_on_several(mpi: &str) {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    switches_at_the_written_sizes(&cluster, mpi, "");
    // With several ranks on each host, Open MPI 5 takes more than rules: a tuning finds that out by itself.
    switches_at_the_written_sizes(
        &cluster,
        mpi,
        if mpi == "openmpi5" {
            "head,n1,n2,n3"
        } else {
            "n1,n2"
        },
    );
}

#[test]
#[ignore = "makes many launches"]
fn a_plain_program_follows_the_file_under_open_mpi_4() {
    on_one_host_and_on_several("openmpi");
}

#[test]
#[ignore = "makes many launches"]
fn a_plain_program_follows_the_file_under_open_mpi_5() {
    on_one_host_and_on_several("openmpi5");
}

#[test]
#[ignore = "makes many launches"]
fn a_plain_program_follows_the_file_under_mpich_4() {
    on_one_host_and_on_several("mpich");
}

#[test]
#[ignore = "makes many launches"]
fn a_plain_program_follows_the_file_under_mpich_5() {
    on_one_host_and_on_several("mpich5");
}
