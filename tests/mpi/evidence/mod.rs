//! Labels and findings, on real launches that are honest or are tampered with behind the runner's back.

mod containers;
mod honest;
mod sched_ext;
mod setups;
pub mod ways;

use mpitrial::analysis::findings::{self, FindingKind};
use mpitrial::model::Standing::{self, Confirmed, Contradicted, Unchecked};
use mpitrial::model::{Check, Launch};
use mpitrial::store::Run;

use self::honest::with_loopback_flooded;
use crate::support::{MPIS, Sandbox};
use crate::worker::{key, launched, observed, opened, two_cores};

const PINGPONG: &str = "[matrix]\nkernel = 'pingpong'\nsizes = 8\n";

#[track_caller]
fn check<'a>(launch: &'a Launch, label: &str) -> &'a Check {
    launch
        .evidence
        .iter()
        .find(|check| check.label == label)
        .unwrap_or_else(|| panic!("{launch:#?}"))
}

#[track_caller]
fn assert_stands(launch: &Launch, label: &str, standing: Standing, detail: &str) {
    let check = check(launch, label);
    assert!(
        check.standing == standing && check.detail.contains(detail),
        "{check:?}"
    );
}

/// A suite whose launcher is a script. `edits` is a `sed` program for each argument, and `launcher`
/// goes before the real one.
fn wrapped(mpi: &str, edits: &str, launcher: &str, matrix: &str) -> Sandbox {
    let table = format!("[mpi.wrapped]\nmpicc = 'mpicc.{mpi}'\nmpiexec = './mpiexec'\n");
    let sandbox = Sandbox::with_suite(&format!("{table}{PINGPONG}mpi = 'wrapped'\n{matrix}"));
    let edit = format!(
        "for word; do shift; set -- \"$@\" \"$(printf %s \"$word\" | sed '{edits}')\"; done"
    );
    sandbox.script(
        "mpiexec",
        &format!("{edit}\nexec {launcher} mpiexec.{mpi} \"$@\""),
    );
    sandbox
}

fn assert_all_confirmed(run: &Run) {
    for launch in &run.launches {
        assert!(
            launch.evidence.len() > 10
                && launch
                    .evidence
                    .iter()
                    .all(|check| check.standing == Confirmed),
            "{launch:#?}"
        );
    }
}

#[test]
fn honest_cells_are_confirmed_while_another_program_fills_loopback() {
    let Some(_) = two_cores() else { return };
    let matrix =
        format!("mpi = {MPIS:?}\ntransport = ['default', 'shm', 'tcp:lo']\naffinity = 'core'");
    let run =
        with_loopback_flooded(|| launched(&Sandbox::with_suite(&format!("{PINGPONG}{matrix}")), 0));
    assert_all_confirmed(&run);
    for launch in &run.launches {
        let way = if key(&run, launch, "transport") == "tcp:lo" {
            "TCP over lo"
        } else {
            "shared memory"
        };
        assert_stands(launch, "transport", Confirmed, way);
    }
}

#[test]
#[ignore = "makes many launches"]
fn honest_launches_are_confirmed_under_every_affinity() {
    let sandbox = Sandbox::with_suite(honest::AFFINITIES);
    let run = with_loopback_flooded(|| launched(&sandbox, 0));
    assert_eq!(run.launches.len(), 20);
    assert_all_confirmed(&run);
}

#[test]
fn a_wrapper_that_swaps_the_transport_is_caught_both_ways() {
    let cases = [
        (
            "openmpi",
            "tcp",
            "s/self,tcp/self,vader/",
            "",
            "shared memory",
        ),
        (
            "openmpi",
            "shm",
            "s/self,vader.*/self,tcp/",
            "env OMPI_MCA_btl_tcp_if_include=lo",
            "TCP over lo",
        ),
        (
            "mpich",
            "tcp",
            "s/tcp,self/sm,self/",
            "env UCX_TLS=sm,self",
            "shared memory",
        ),
        (
            "mpich",
            "shm",
            "s/sm,self/tcp,self/",
            "env UCX_TLS=tcp,self UCX_NET_DEVICES=lo",
            "TCP over lo",
        ),
    ];
    for (mpi, label, edits, launcher, truth) in cases {
        let sandbox = wrapped(mpi, edits, launcher, &format!("transport = '{label}'"));
        let run = with_loopback_flooded(|| launched(&sandbox, 3));
        assert_stands(&run.launches[0], "transport", Contradicted, truth);
        assert!(
            sandbox
                .export("point")
                .iter()
                .all(|row| row["status"] == "contradicted")
        );
    }
}

#[test]
fn spinning_and_yielding_are_told_apart() {
    let matrix = "transport = 'shm'\nwait = ['spin', 'yield']";
    let honest = launched(&wrapped("openmpi", "", "", matrix), 0);
    assert_stands(&honest.launches[0], "wait", Confirmed, "spun");
    assert_stands(&honest.launches[1], "wait", Confirmed, "yielded");
    let ignored = wrapped(
        "openmpi",
        "s/mpi_yield_when_idle/no_such_thing/",
        "",
        "transport = 'shm'\nwait = 'yield'",
    );
    assert_stands(
        &launched(&ignored, 3).launches[0],
        "wait",
        Contradicted,
        "spun",
    );
}

#[test]
fn a_thread_level_that_was_raised_from_outside_is_contradicted() {
    let sandbox = wrapped(
        "mpich",
        "",
        "env MPIR_CVAR_ASYNC_PROGRESS=1",
        "thread_level = 'single'",
    );
    assert_stands(
        &launched(&sandbox, 3).launches[0],
        "thread_level",
        Contradicted,
        "multiple",
    );
}

#[test]
fn ranks_pushed_onto_one_core_are_found_and_bound_ones_are_not() {
    let Some([cpu, _]) = two_cores() else { return };
    let shared_core = |run: &Run| {
        findings::of(run)
            .into_iter()
            .find(|finding| finding.kind == FindingKind::SharedCore)
    };
    let pushed = launched(
        &wrapped(
            "mpich",
            "",
            &format!("taskset -c {cpu}"),
            "affinity = ['default', 'none']",
        ),
        3,
    );
    let finding = shared_core(&pushed).unwrap_or_else(|| panic!("{:#?}", pushed.launches));
    assert!(
        finding.cells.len() == 2
            && finding
                .text
                .contains(&format!("ranks 0, 1 shared CPU {cpu}")),
        "{finding:?}"
    );
    assert_stands(
        &pushed.launches[0],
        "affinity",
        Confirmed,
        &format!("all on CPUs {cpu}"),
    );
    assert_stands(&pushed.launches[1], "affinity", Contradicted, "had only");
    assert_eq!(
        shared_core(&launched(&wrapped("mpich", "", "", "affinity = 'core'"), 0)),
        None
    );
}

#[test]
fn whatever_was_not_counted_is_null_with_a_reason() {
    let sandbox = Sandbox::with_suite(&format!(
        "{PINGPONG}mpi = 'mpich'\n[measure]\nsystem = true\ntimeline = true"
    ));
    let run = launched(&sandbox, 0);
    let seen = observed(&run.launches[0]);
    let fields = |value: serde_json::Value| value.as_object().unwrap().clone();
    let threads = seen
        .threads()
        .map(|thread| fields(serde_json::to_value(thread).unwrap()));
    for (name, value) in threads
        .flatten()
        .chain(fields(serde_json::to_value(&seen.hosts[0]).unwrap()))
    {
        assert_eq!(
            value.is_null(),
            seen.unobserved.contains_key(&name),
            "{name}"
        );
    }
    let host = &seen.hosts[0];
    assert_ne!(
        host.kernel_messages.is_some(),
        seen.unobserved.contains_key("kernel_messages")
    );
    assert!(
        host.scheduler_settings
            .as_ref()
            .unwrap()
            .keys()
            .any(|name| name.contains("sched_"))
    );
    assert!(
        seen.threads().all(|thread| thread.cpu_time.unwrap() > 0.0)
            && seen.ranks[0].peak_memory > Some(1 << 20)
    );
    let timelines = run.attachments(&run.launches[0]).unwrap().timelines;
    assert!(
        timelines.len() == 2
            && timelines
                .iter()
                .all(|line| line.stays.last().unwrap().end > 0.0),
        "{timelines:?}"
    );
}

#[test]
fn without_evidence_every_label_is_unchecked() {
    let run = launched(
        &Sandbox::with_suite(&format!(
            "{PINGPONG}mpi = 'mpich'\n[measure]\nevidence = false"
        )),
        0,
    );
    assert!(run.launches[0].observed.is_none());
    assert_stands(&run.launches[0], "transport", Unchecked, "not observed");
}
