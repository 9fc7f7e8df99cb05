//! What only the ranks saw is listed among the differences between runs, though `compare` drops observations.

use mpitrial::model::{Observation, RankUsage};

use super::made_up::{MadeUp, about};
use crate::support::Sandbox;

/// A run whose last launch had this memory policy, a buffer on this node, and this version of UCX.
fn run(policy: &str, node: u32, ucx: &str) -> MadeUp {
    let rank = RankUsage {
        memory_policy: policy.to_owned().try_into().ok(),
        buffer_nodes: Some(vec![node]),
        ..RankUsage::default()
    };
    let observed = Observation {
        ranks: vec![rank],
        layer_versions: [("ucx".to_owned(), ucx.to_owned())].into(),
        ..Observation::default()
    };
    let run = MadeUp::new().cell("mpi=mpich", &about(1.0 + f64::from(node), 10));
    run.launched(|launch| launch.observed = Some(observed))
}

#[test]
fn compare_lists_what_the_ranks_observed_against_a_run_and_against_its_baseline() {
    let sandbox = Sandbox::new();
    run("default", 0, "1.13").store(&sandbox, "old");
    run("bind:2", 2, "1.18").store(&sandbox, "new");
    sandbox.mpitrial("baseline old --out shrunk").exits(0);
    for baseline in ["old", "shrunk"] {
        let compared = sandbox
            .mpitrial(&format!("compare {baseline} new"))
            .exits(0);
        let words = Vec::from_iter(compared.stdout.split_whitespace()).join(" ");
        for row in [
            "ranks.memory_policy default bind:2",
            "ranks.buffer_nodes 0 2",
            "mpi.mpich.ucx 1.13 1.18",
        ] {
            assert!(words.contains(row), "no {row} in {}", compared.stdout);
        }
    }
}
