//! The studies of schedulers across two boots: Linux 6.1 has CFS, and Linux 6.12 has EEVDF.

use serde_json::json;

use super::rig::{Guests, Kernel, Layout};
use crate::support::{Sandbox, only};

/// Each study by its short name, cut down to one cell.
const STUDIES: [(&str, &str); 2] = [
    (
        "collectives",
        "--where kernel=gather --where affinity=none --where scheduler=other --set sizes=3200",
    ),
    (
        "farm",
        "--where kernel=spin --where load=0 --where scheduler=other --set params.work=1ms",
    ),
];

/// Runs both studies as the manual says, into `runs/STUDY-LABEL`.
fn run_studies(guests: &Guests, label: &str) {
    for (study, cuts) in STUDIES {
        let command = format!(
            "mpitrial run scheduler-{study} --label boot={label} --out runs/{study}-{label} \
             --set mpi=mpich --rounds 1 {cuts}"
        );
        guests.shell(&command).exits(0);
    }
}

#[test]
#[ignore = "boots two kernels"]
fn the_studies_compare_two_boots_and_no_run_goes_on_under_the_other_kernel() {
    let Some(guests) = Guests::boot_in(Sandbox::new(), Layout::One, Kernel::Linux6_1) else {
        return;
    };
    run_studies(&guests, "cfs");
    let guests = Guests::boot_in(guests.power_off(), Layout::One, Kernel::Linux6_12).unwrap();
    run_studies(&guests, "eevdf");
    guests
        .shell("mpitrial run --resume runs/collectives-cfs --rounds 2")
        .exits(2)
        .says("cannot resume: host.kernel was Linux 6.1.");
    let sandbox = guests.power_off();

    let compared = sandbox
        .mpitrial("compare runs --axis label.boot --baseline cfs --format json")
        .exits(0)
        .says("each side is one boot");
    let rows = compared.rows();
    for kernel in ["gather", "spin"] {
        let row = only(&rows, json!({"kernel": kernel, "label.boot": "eevdf"}));
        assert!(row["ratio"].is_number(), "{row}");
        assert_eq!([&row["baseline_launches"], &row["new_launches"]], [1, 1]);
    }
    sandbox
        .mpitrial("report runs --axis label.boot --baseline cfs --format md")
        .exits(0)
        .says("label.boot against cfs")
        .says("Linux 6.1.")
        .says("Linux 6.12.");
}
