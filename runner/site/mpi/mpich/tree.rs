//! MPICH's selection trees: finding the library's own, and adding branches for selected algorithms.

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::model::Collective;
use crate::site::mpi::tuning::{AlgorithmRule, by_collective, by_ranks};

/// Only strings in a library that are longer than this are searched for a tree.
const MAX_SKIPPED_LENGTH: usize = 1000;

/// The name of the condition on a collective's size, and whether that size counts the blocks of all
/// ranks.
pub(super) fn size_condition(collective: Collective) -> Option<(&'static str, bool)> {
    use Collective::*;
    match collective {
        Allreduce | Bcast | Reduce | Alltoall => Some(("avg_msg_size", false)),
        Allgather | ReduceScatter | ReduceScatterBlock => Some(("total_msg_size", true)),
        _ => None,
    }
}

/// The leaf that calls a rule's algorithm, such as `algorithm=MPIR_Bcast_intra_binomial`.
pub(super) fn algorithm_leaf(rule: &AlgorithmRule) -> Tree {
    let algorithm = &rule.algorithm.name;
    let kind = if algorithm == "nb" {
        "allcomm"
    } else {
        "intra"
    };
    let collective = rule.collective.to_string();
    let (initial, rest) = collective.split_at(1);
    let initial = initial.to_uppercase();
    let key = format!("algorithm=MPIR_{initial}{rest}_{kind}_{algorithm}");
    Tree(vec![(key, Tree::default())])
}

/// Conditions, which are tried in order, and what each leads to.
#[derive(Clone, Default)]
pub(super) struct Tree(Vec<(String, Tree)>);

impl Tree {
    pub(super) fn parse(text: &str) -> serde_json::Result<Tree> {
        serde_json::from_str(text)
    }

    /// Finds the first tree among a library's strings whose leaves begin with `leaf_prefix`.
    pub(super) fn within(library: &[u8], leaf_prefix: &str) -> Option<Tree> {
        const START: &[u8] = b"{\"collective=";
        for text in library.split(|byte| *byte == 0) {
            if text.len() > MAX_SKIPPED_LENGTH
                && let Some(start) = text.windows(START.len()).position(|window| window == START)
                && let Ok(tree) = serde_json::from_slice::<Tree>(&text[start..])
                && let Some((leaf, _)) = tree.last_leaf().0.first()
                && leaf.starts_with(leaf_prefix)
            {
                return Some(tree);
            }
        }
        None
    }

    fn push(&mut self, condition: String, below: Tree) {
        self.0.push((condition, below));
    }

    /// The leaf that is reached by taking the last branch at each level.
    pub(super) fn last_leaf(&self) -> Tree {
        match self.0.last() {
            Some((key, _)) if key.starts_with("algorithm=") || key.starts_with("composition=") => {
                self.clone()
            }
            Some((_, below)) => below.last_leaf(),
            None => Tree::default(),
        }
    }

    fn branch(&mut self, key: &str) -> Option<&mut Tree> {
        self.0
            .iter_mut()
            .find(|(known, _)| known == key)
            .map(|(_, below)| below)
    }

    /// Returns a copy that means the same when it is placed below a condition on the call.
    ///
    /// MPICH decides leading conditions on the communicator when it makes the communicator. It
    /// decides later ones at each call, and then takes `comm_size<8` for `comm_size<=8`.
    fn nested(&self) -> Tree {
        let mut tree = self.clone();
        for (key, below) in &mut tree.0 {
            let is_on_communicator =
                key.starts_with("comm_") || key.starts_with("is_node_consecutive");
            if !is_on_communicator {
                break;
            }
            if let Some(bound) = key.strip_prefix("comm_size<")
                && let Ok(bound) = bound.parse::<i64>()
            {
                *key = format!("comm_size<={}", bound.saturating_sub(1));
            }
            *below = below.nested();
        }
        tree
    }

    /// The branch for a rule's collective on intracommunicators.
    pub(super) fn branch_of(&mut self, rule: &AlgorithmRule) -> Option<&mut Tree> {
        self.branch(&format!("collective={}", rule.collective))?
            .branch("comm_type=intra")
    }

    /// Adds a branch to `leaf` for each rule. Calls that no rule covers take the old
    /// branch.
    pub(super) fn with(
        mut self,
        rules: &[AlgorithmRule],
        leaf: impl Fn(&AlgorithmRule) -> Tree,
    ) -> Tree {
        for rules in by_collective(rules) {
            let Some(branch) = self.branch_of(&rules[0]) else {
                continue;
            };
            let old = std::mem::take(branch);
            for rules in by_ranks(rules) {
                let ranks = rules[0].ranks;
                let sizes = by_size(rules, &old.nested(), &leaf);
                branch.push(format!("comm_size<={}", ranks - 1), old.clone());
                branch.push(format!("comm_size<={ranks}"), sizes);
            }
            branch.push("comm_size=any".to_owned(), old);
        }
        self
    }
}

/// Builds the branches by size for one collective and rank count. Other sizes take the old branch.
fn by_size(rules: &[AlgorithmRule], old: &Tree, leaf: impl Fn(&AlgorithmRule) -> Tree) -> Tree {
    // The library reads sizes as `int`.
    const MAX_SIZE: u64 = i32::MAX as u64;

    let Some((size, is_total)) = size_condition(rules[0].collective) else {
        return leaf(&rules[0]);
    };
    let mut sizes = Tree::default();
    for rule in rules {
        let blocks = if is_total { u64::from(rule.ranks) } else { 1 };
        let from = (rule.from * blocks).min(MAX_SIZE);
        let to = (rule.to * blocks).min(MAX_SIZE);
        let selected = guard_leaf(rule, leaf(rule), old);
        sizes.push(format!("{size}<{from}"), old.clone());
        sizes.push(format!("{size}<={to}"), selected);
    }
    sizes.push(format!("{size}=any"), old.clone());
    if rules[0].collective == Collective::Alltoall {
        // The size is taken from the send count and datatype, which mean nothing in place.
        return Tree(vec![
            ("is_sendbuf_inplace=yes".to_owned(), old.clone()),
            ("is_sendbuf_inplace=no".to_owned(), sizes),
        ]);
    }
    sizes
}

/// Puts a leaf below the conditions that its algorithm needs, since a leaf does not check them
/// itself. Calls that are unlike the measured ones take the old branch.
fn guard_leaf(rule: &AlgorithmRule, leaf: Tree, old: &Tree) -> Tree {
    use Collective::*;
    // Each guard is the condition for other calls, and then that for calls like the measured ones.
    let built_in = ("is_op_built_in=no", "is_op_built_in=yes");
    let commutative = ("is_commutative=no", "is_commutative=yes");
    let guards = match (rule.collective, rule.algorithm.name.as_str()) {
        (Allreduce | Reduce, "recursive_doubling" | "binomial" | "nb") => vec![built_in],
        (Allreduce | Reduce, _) => vec![("count<pow2", "count=any"), built_in],
        (ReduceScatter, _) => vec![("is_block_regular=no", "is_block_regular=yes"), commutative],
        (ReduceScatterBlock, _) => vec![commutative],
        _ => Vec::new(),
    };
    let mut tree = leaf;
    for (unlike, like) in guards {
        tree = Tree(vec![(unlike.into(), old.clone()), (like.into(), tree)]);
    }
    tree
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A repeated condition is never reached, but the library's parser would put it in the first
        // one's place.
        let branches = self.0.iter().map(|(key, below)| (key, below));
        serializer.collect_map(branches.unique_by(|(key, _)| *key))
    }
}

/// This is written by hand, since `serde_json`'s own maps would sort the conditions.
impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Tree, D::Error> {
        deserializer.deserialize_map(Tree::default())
    }
}

impl<'de> Visitor<'de> for Tree {
    type Value = Tree;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object of conditions")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Tree, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::mpi::tuning::Algorithm;

    #[test]
    fn the_librarys_bound_on_ranks_keeps_its_meaning_below_a_rule_and_no_condition_repeats() {
        let old = r#"{"comm_size<8":{},"comm_size=any":{}}"#;
        let within =
            |branch: &str| format!(r#"{{"collective=bcast":{{"comm_type=intra":{branch}}}}}"#);
        let algorithm = Algorithm {
            name: "nb".to_owned(),
            number: 1,
        };
        let rule = |ranks| AlgorithmRule {
            collective: Collective::Bcast,
            ranks,
            from: 4,
            to: 6,
            all_sizes: false,
            algorithm: algorithm.clone(),
        };
        let tree = serde_json::from_str::<Tree>(&within(old))
            .unwrap()
            .with(&[7, 8].map(rule), |_| Tree::default());
        let kept = old.replace("<8", "<=7");
        let sizes = format!(
            r#"{{"avg_msg_size<4":{kept},"avg_msg_size<=6":{{}},"avg_msg_size=any":{kept}}}"#
        );
        let ours = format!(
            r#"{{"comm_size<=6":{old},"comm_size<=7":{sizes},"comm_size<=8":{sizes},"comm_size=any":{old}}}"#
        );
        assert_eq!(serde_json::to_string(&tree).unwrap(), within(&ours));
    }
}
