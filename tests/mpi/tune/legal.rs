//! Rules that are known to harm legal programs, under the real libraries.

use mpitrial::modes::tune::{Stage, Tuning};

use super::files::plant;
use super::*;

/// A run of the default and one algorithm on 4 ranks, at blocks of 512 bytes.
fn measured(mpi: &str, kernel: &str, algorithm: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "{BRIEF}[matrix]\nkernel = '{kernel}'\nmpi = '{mpi}'\nranks = 4\naffinity = 'none'\nsizes = 512\n\
         algorithm = '{algorithm}'\n"
    ));
    sandbox.run("").exits(0);
    sandbox
}

/// Lets the tuning go on from where the rule for that algorithm has been shown to gain.
fn verify(sandbox: &Sandbox, assume_uniform_calls: bool) -> Outcome {
    verify_rules(sandbox, &[0], assume_uniform_calls)
}

/// Like [`verify`], with a rule for the cell after each of these.
fn verify_rules(sandbox: &Sandbox, baselines: &[usize], assume_uniform_calls: bool) -> Outcome {
    let rules = Vec::from_iter(baselines.iter().map(|&baseline| (baseline, 512, 512)));
    plant(
        sandbox,
        &rules,
        Tuning {
            stage: Stage::Verify,
            assume_uniform_calls,
            ..Tuning::default()
        },
    );
    sandbox.mpitrial("run --resume out").exits(0)
}

#[test]
#[ignore = "makes many launches"]
fn a_bcast_that_splits_by_elements_gets_a_rule_only_if_calls_are_uniform() {
    let sandbox = measured("openmpi", "bcast", "scatter_allgather");
    verify(&sandbox, false)
        .says("gets no rule")
        .says("datatypes that differ between ranks");
    assert!(
        !sandbox.read("out/tuning.env").contains("export")
            && !sandbox.path("out/tuning.rules").exists()
    );
    assert!(
        sandbox
            .read("out/report.md")
            .contains("datatypes that differ between ranks")
    );

    verify(&sandbox, true).says("ASSUMES");
    assert!(sandbox.read("out/tuning.env").contains("ASSUMES"));
    assert!(
        sandbox
            .read("out/tuning.rules")
            .contains("512 8 4 0 # scatter_allgather")
    );
}

#[test]
#[ignore = "waits for a hang"]
fn a_hang_and_wrong_data_are_told_apart() {
    for (kernel, algorithm, reason) in [
        ("bcast", "split_binary_tree", "between ranks) hangs"),
        ("allreduce", "ring", "commutative) gives wrong data"),
    ] {
        let sandbox = measured("openmpi", kernel, algorithm);
        verify(&sandbox, false);
        let tuning = Tuning::of(&stored(&sandbox)).unwrap();
        assert!(
            tuning.rules.is_empty() && tuning.safety.rejected[&1].ends_with(reason),
            "{tuning:#?}"
        );
    }
}

#[test]
#[ignore = "waits for a hang"]
fn where_ranks_may_find_different_rules_one_algorithm_holds_for_all_sizes() {
    // They share one file, since each test of a file waits for a call that hangs without any rule.
    let mut suite =
        format!("{BRIEF}[defaults]\nmpi = 'openmpi'\nranks = 4\naffinity = 'none'\nsizes = 512\n");
    for (kernel, algorithm) in [
        ("scatter", "basic_linear"),
        ("gather", "basic_linear"),
        ("allgather", "ring"),
    ] {
        suite += &format!("[[matrix]]\nkernel = '{kernel}'\nalgorithm = '{algorithm}'\n");
    }
    let sandbox = Sandbox::with_suite(&suite);
    sandbox.run("").exits(0);
    let baselines = [0, 2, 4];

    verify_rules(&sandbox, &baselines, false).says("holds at all sizes");
    let rules = sandbox.read("out/tuning.rules");
    let single_rules = rules.matches("\n4 1 # from so many ranks on").count();
    assert!(single_rules == 3 && !rules.contains("2048"), "{rules}");

    verify_rules(&sandbox, &baselines, true);
    let rules = sandbox.read("out/tuning.rules");
    assert_eq!(rules.matches("  2048 ").count(), 3, "{rules}");
}

#[test]
fn nothing_puts_tuned_above_the_component_that_stages_gpu_buffers() {
    let sandbox = Sandbox::with_suite(&format!(
        "{BRIEF}[matrix]\nkernel = 'allreduce'\nmpi = 'openmpi'\nranks = 2\nsizes = 512\nalgorithm = 'basic_linear'\n"
    ));
    sandbox.run("").exits(0);
    let run = plant(
        &sandbox,
        &[(0, 512, 512)],
        Tuning {
            outranks: true,
            ..files::finished()
        },
    );
    sandbox.mpitrial("run --resume out").exits(0);
    for text in [
        run.header.cells[1].command.clone().unwrap(),
        sandbox.read("out/tuning.env"),
    ] {
        let after = text.split_once("coll_tuned_priority").unwrap().1;
        let priority = after
            .split(|c: char| !c.is_ascii_digit())
            .find(|digits| !digits.is_empty())
            .unwrap();
        assert!((36..78).contains(&priority.parse().unwrap()), "{text}");
    }

    let sandbox = Sandbox::with_suite(&format!(
        "{BRIEF}[matrix]\nkernel = 'allreduce'\nmpi = 'openmpi'\nranks = 2\nsizes = 512\n\
         mca.coll_tuned_priority = ['unset', 100]\n"
    ));
    sandbox.mpitrial("tune suite.toml --out out").exits(0);
    assert!(Tuning::of(&stored(&sandbox)).unwrap().left_out[&1].contains("GPU buffers"));
}

#[test]
#[ignore = "makes many launches"]
fn mpich_4_is_not_contradicted_for_reading_a_files_name_back_as_empty() {
    let matrix =
        format!("{BRIEF}[matrix]\nkernel = 'bcast'\nmpi = 'mpich'\nranks = 2\nsizes = 512\n");
    let tuned = Sandbox::with_suite(&format!("{matrix}algorithm = 'binomial'\n"));
    tuned.run("").exits(0);
    verify(&tuned, false);
    let key = "env.MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE";
    let sandbox = Sandbox::with_suite(&format!(
        "{matrix}{key} = {:?}\n",
        tuned.path("out/tuning.json")
    ));
    sandbox.run("").exits(0);
    only(
        &sandbox.export("point"),
        json!({format!("standing.{key}"): "confirmed", "metric": "time"}),
    );
}
