//! A study of schedulers across two boots: Linux 6.1 has CFS, and Linux 6.12 has EEVDF.

use serde_json::json;

use super::rig::{Guests, Kernel, Layout};
use crate::support::{Sandbox, only};

/// The study, cut down to one short launch. Its kernel calibrates, which each boot would do differently.
const STUDY: &str = "scheduler-farm --where kernel=spin --where load=0 --where scheduler=other \
    --set mpi=mpich --set ranks=1 --set params.work=1ms --rounds 1";

/// Runs the study as the manual says, into `runs/LABEL`.
fn run_study(guests: &Guests, label: &str) {
    let command = format!("mpitrial run {STUDY} --label boot={label} --out runs/{label}");
    guests.shell(&command).exits(0);
}

#[test]
#[ignore = "boots two kernels"]
fn a_study_compares_two_boots_and_no_run_goes_on_under_the_other_kernel() {
    let Some(guests) = Guests::boot_in(Sandbox::new(), Layout::One, Kernel::Linux6_1) else {
        return;
    };
    run_study(&guests, "cfs");
    let guests = Guests::boot_in(guests.power_off(), Layout::One, Kernel::Linux6_12).unwrap();
    run_study(&guests, "eevdf");
    guests
        .shell("mpitrial run --resume runs/cfs --rounds 2")
        .exits(2)
        .says("cannot resume: host.kernel was Linux 6.1.");
    let sandbox = guests.power_off();

    let rows = sandbox
        .mpitrial("compare runs --axis label.boot --baseline cfs --format json")
        .exits(0)
        .says("each side is one boot")
        .rows();
    let row = only(&rows, json!({"kernel": "spin", "label.boot": "eevdf"}));
    assert!(row["ratio"].is_number(), "{row}");
    assert_eq!([&row["baseline_launches"], &row["new_launches"]], [1, 1]);
    sandbox
        .mpitrial("report runs --axis label.boot --baseline cfs --format md")
        .exits(0)
        .says("label.boot against cfs")
        .says("Linux 6.1.")
        .says("Linux 6.12.");
}
