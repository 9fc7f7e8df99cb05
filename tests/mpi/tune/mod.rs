//! The library's own settings as axes, `best`, and `tune`.

mod files;
mod legal;
mod settings;
mod shaped;

use mpitrial::store::Run;
use serde_json::json;

use crate::support::*;

/// Few samples: these tests are about what ran, not how fast.
const BRIEF: &str = "[measure]\nrounds = 1\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\n";

fn stored(sandbox: &Sandbox) -> Run {
    mpitrial::modes::stored::open_silently(&sandbox.path("out")).unwrap()
}

#[test]
fn tune_refuses_what_no_file_could_hold_before_it_launches_anything() {
    for (matrix, message) in [
        ("kernel = 'bcast'", "nothing to tune"),
        (
            "kernel = 'bcast'\nalgorithm = 'all'\nmpi = ['openmpi', 'mpich']",
            "for one MPI",
        ),
        ("kernel = 'pingpong'\nenv.A = [1, 2]", "add \"unset\""),
        (
            "kernel = 'bcast'\nalgorithm = 'all'\nparams.root = [0, 1]",
            "one rule would have to serve both",
        ),
    ] {
        let sandbox = Sandbox::with_suite(&format!("[matrix]\n{matrix}\n"));
        sandbox
            .mpitrial("tune suite.toml --out out")
            .exits(2)
            .says(message);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn an_eager_limit_is_tuned_and_best_names_a_winner_at_each_size() {
    // At the lower limit, a message of 8 KiB takes three trips in place of one.
    let sandbox = Sandbox::with_suite(
        "[matrix]\nkernel = 'pingpong'\nmpi = 'openmpi'\ntransport = 'tcp'\nsizes = '8KiB'\n\
         mca.btl_tcp_eager_limit = ['unset', '1KiB']\n[measure]\nrounds = 2\n",
    );
    sandbox
        .mpitrial("tune suite.toml --out out")
        .exits(0)
        .says("tuning.env");
    assert!(
        sandbox
            .read("out/tuning.env")
            .starts_with("# Written by mpitrial tune for Open MPI")
    );
    assert!(sandbox.read("out/report.md").contains("The best mca"));
    let rows = sandbox.mpitrial("best out --format json").exits(0).rows();
    only(
        &rows,
        json!({"size": 8192, "baseline": "unset", "metric": "time"}),
    );

    let launches = stored(&sandbox).launches.len();
    std::fs::remove_file(sandbox.path("out/tuning.env")).unwrap();
    sandbox.mpitrial("run --resume out").exits(0);
    assert_eq!(
        (
            stored(&sandbox).launches.len(),
            sandbox.path("out/tuning.env").exists()
        ),
        (launches, true)
    );
    sandbox
        .mpitrial("run --resume out --rounds 9")
        .exits(2)
        .says("chooses its own launches");
}
