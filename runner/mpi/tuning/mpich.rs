//! MPICH's control variables, and its selection trees.
//!
//! A tree replaces the library's whole one and belongs to its version, so ours is the site's or the library's
//! own with more branches. The device has a tree too, which decides whether a call reaches the other one whole.

use std::path::Path;

use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};

use super::{
    Algorithm, Deployment, NO_SIZES, Readings, Selection, Target, Tunable, Variables,
    by_collective, by_ranks,
};
use crate::model::{Choices, Collective, LibraryInfo, Standing};
use crate::settings::Evidence;

pub struct MpichTuning;

/// The algorithms whose leaves take no parameters. They are also all but `smp` that MPICH 4.0 has.
const PLAIN: [&str; 16] = [
    "binomial",
    "brucks",
    "dissemination",
    "nb",
    "noncommutative",
    "pairwise",
    "pairwise_sendrecv_replace",
    "recursive_doubling",
    "recursive_halving",
    "reduce_scatter_allgather",
    "reduce_scatter_gather",
    "ring",
    "scatter_recursive_doubling_allgather",
    "scatter_ring_allgather",
    "scattered",
    "smp",
];

/// The names in a description, in the order of their numbers. MPICH 4.0 runs its lines together, so that
/// each name is joined to the last word before it.
fn names(parameter: &str, library: &LibraryInfo) -> Vec<String> {
    let Some(Choices::Described(text)) = library.algorithms.get(parameter) else {
        return Vec::new();
    };
    if text.contains('\n') {
        return text
            .lines()
            .filter_map(|line| Some(line.split_once(" - ")?.0.trim().to_owned()))
            .collect();
    }
    let name = |piece: &str| {
        let known = PLAIN
            .iter()
            .chain(&["auto"])
            .filter(|name| piece.trim_end().ends_with(**name));
        known
            .max_by_key(|name| name.len())
            .unwrap_or(&"")
            .to_string()
    };
    text.rsplit_once(" - ")
        .map_or(Vec::new(), |(all, _)| all.split(" - ").map(name).collect())
}

fn device_switch(parameter: &str) -> Option<String> {
    parameter
        .strip_suffix("_INTRA_ALGORITHM")
        .map(|start| format!("{start}_DEVICE_COLLECTIVE"))
}

impl Tunable for MpichTuning {
    fn algorithms(
        &self,
        collective: Collective,
        library: &LibraryInfo,
        _: Option<&Path>,
    ) -> Vec<Algorithm> {
        let numbered = names(&self.variable(collective), library)
            .into_iter()
            .zip(0..)
            .skip(1);
        numbered
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, number)| Algorithm { name, number })
            .collect()
    }

    fn variable(&self, collective: Collective) -> String {
        format!(
            "MPIR_CVAR_{}_INTRA_ALGORITHM",
            collective.to_string().to_uppercase()
        )
    }

    fn force(&self, collective: Collective, algorithm: &Algorithm) -> Variables {
        let variable = self.variable(collective);
        let device = device_switch(&variable).map(|switch| (switch, "0".to_owned()));
        [(variable, algorithm.name.clone())]
            .into_iter()
            .chain(device)
            .collect()
    }

    fn lacks(&self, _: Collective, name: &str, _: u32, _: u64) -> Option<&'static str> {
        (name == "ccl").then_some("buffers on a GPU")
    }

    fn refusal_switch(&self) -> Option<(&'static str, i32)> {
        Some(("MPIR_CVAR_COLLECTIVE_FALLBACK", 0))
    }

    fn needs_shared_memory(&self, name: &str) -> bool {
        name == "smp"
    }

    fn companions(&self, parameter: &str) -> Vec<String> {
        device_switch(parameter).map_or(Vec::new(), |switch| {
            vec![switch, "MPIR_CVAR_DEVICE_COLLECTIVES".into()]
        })
    }

    fn obstacle(&self, parameter: &str, readings: &Readings) -> Option<Evidence> {
        const ALL: i128 = 0;
        const NONE: i128 = 1;
        let switch = device_switch(parameter).filter(|_| readings.number(parameter) != Some(0))?;
        let is_on = match readings.number("MPIR_CVAR_DEVICE_COLLECTIVES")? {
            ALL => true,
            NONE => false,
            _ => readings.number(&switch) != Some(0),
        };
        let detail =
            format!("the device may take calls before {parameter} is looked at; set {switch}=0");
        is_on.then_some((Standing::Unchecked, detail))
    }

    fn name_of_value(
        &self,
        parameter: &str,
        number: &str,
        library: &LibraryInfo,
    ) -> Option<String> {
        let names = if parameter.ends_with("_INTRA_ALGORITHM") {
            names(parameter, library)
        } else {
            Vec::new()
        };
        // The description of a nonblocking collective has other names, which are not all known here.
        let is_blocking =
            !names.iter().any(String::is_empty) && !parameter.starts_with("MPIR_CVAR_I");
        names
            .into_iter()
            .nth(number.parse().ok()?)
            .filter(|_| is_blocking)
    }

    /// MPICH 4.0 gives `MPI_T` a copy of each text before it reads the environment.
    fn may_read_back_default_text(&self) -> bool {
        true
    }

    fn names_a_file(&self, parameter: &str) -> bool {
        parameter.contains("_SELECTION_TUNING_JSON_FILE")
    }

    fn fault_in_file(&self, text: &str, _: &LibraryInfo) -> Option<String> {
        serde_json::from_str::<Tree>(text)
            .err()
            .map(|error| error.to_string())
    }

    fn why_no_rule(&self, collective: Collective, name: &str) -> Option<&'static str> {
        if collective != Collective::Barrier && measure(collective).is_none() {
            Some(NO_SIZES)
        } else if self.needs_shared_memory(name) {
            Some("it holds only for some placements of the ranks")
        } else {
            (!PLAIN.contains(&name))
                .then_some("its leaf in a selection tree takes further parameters")
        }
    }

    fn write(&self, selections: &[Selection], target: &Target) -> Result<Deployment, String> {
        let path = &target.library.path;
        let library =
            std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
        let mut deployment = Deployment::default();
        let mut add = |variable: &str, file: &str, own: Tree, leaf: &dyn Fn(&Selection) -> Tree| {
            // The library takes three spellings, and the first of these wins.
            let spellings =
                ["MPIR_CVAR_", "MPIR_PARAM_", "MPICH_"].map(|start| format!("{start}{variable}"));
            let parse =
                |text: &str| serde_json::from_str::<Tree>(text).map_err(|error| error.to_string());
            let sites = spellings.iter().find_map(|name| (target.untouched)(name));
            let tree = sites
                .and_then(|path| deployment.carry_over(&path, parse))
                .unwrap_or(own)
                .with(selections, leaf);
            let path = target.folder.join(file);
            deployment
                .variables
                .push((format!("MPIR_CVAR_{variable}"), path.display().to_string()));
            deployment.files.push((
                path,
                serde_json::to_string_pretty(&tree).unwrap_or_default() + "\n",
            ));
        };
        let own = Tree::within(&library, "algorithm=MPIR_")
            .ok_or_else(|| format!("{path} holds no selection tree"))?;
        add(
            "COLL_SELECTION_TUNING_JSON_FILE",
            "tuning.json",
            own,
            &algorithm_leaf,
        );
        if let Some(own) = Tree::within(&library, "composition=MPIDI_") {
            // Its last leaf is for communicators that are not split by host, and hands the call on whole.
            let leaf = |rule: &Selection| {
                own.clone()
                    .branch_of(rule)
                    .map_or(Tree::default(), |old| old.last_leaf())
            };
            add(
                "CH4_COLL_SELECTION_TUNING_JSON_FILE",
                "tuning-device.json",
                own.clone(),
                &leaf,
            );
        }
        Ok(deployment)
    }
}

/// The condition on a collective's size, and whether it counts the blocks of all ranks.
fn measure(collective: Collective) -> Option<(&'static str, bool)> {
    use Collective::*;
    match collective {
        Allreduce | Bcast | Reduce | Alltoall => Some(("avg_msg_size", false)),
        Allgather | ReduceScatter | ReduceScatterBlock => Some(("total_msg_size", true)),
        _ => None,
    }
}

fn algorithm_leaf(
    Selection {
        collective,
        algorithm,
        ..
    }: &Selection,
) -> Tree {
    let (name, kind) = (
        collective.to_string(),
        if algorithm.name == "nb" {
            "allcomm"
        } else {
            "intra"
        },
    );
    let key = format!(
        "algorithm=MPIR_{}{}_{kind}_{}",
        name[..1].to_uppercase(),
        &name[1..],
        algorithm.name
    );
    Tree(vec![(key, Tree::default())])
}

/// Conditions, which are tried in order, and what each leads to.
#[derive(Clone, Default)]
struct Tree(Vec<(String, Tree)>);

impl Tree {
    /// The first of the trees in a library's bytes whose leaves begin so.
    fn within(library: &[u8], leaves: &str) -> Option<Tree> {
        const START: &[u8] = b"{\"collective=";
        library
            .split(|byte| *byte == 0)
            .filter(|text| text.len() > 1000)
            .find_map(|text| {
                let start = text
                    .windows(START.len())
                    .position(|window| window == START)?;
                let tree: Tree = serde_json::from_slice(&text[start..]).ok()?;
                tree.last_leaf()
                    .0
                    .first()?
                    .0
                    .starts_with(leaves)
                    .then_some(tree)
            })
    }

    fn last_leaf(&self) -> Tree {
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

    /// The same for a place below a condition on the call. MPICH decides leading conditions on the communicator
    /// when it makes one. It decides later ones at each call, and then takes `comm_size<8` for `comm_size<=8`.
    fn nested(&self) -> Tree {
        let mut tree = self.clone();
        let is_decided =
            |key: &str| key.starts_with("comm_") || key.starts_with("is_node_consecutive");
        for (key, below) in tree.0.iter_mut().take_while(|(key, _)| is_decided(key)) {
            if let Some(bound) = key
                .strip_prefix("comm_size<")
                .and_then(|bound| bound.parse::<i64>().ok())
            {
                *key = format!("comm_size<={}", bound.saturating_sub(1));
            }
            *below = below.nested();
        }
        tree
    }

    fn branch_of(&mut self, selection: &Selection) -> Option<&mut Tree> {
        self.branch(&format!("collective={}", selection.collective))?
            .branch("comm_type=intra")
    }

    /// Whatever a selection does not cover leads to the old branch.
    fn with(mut self, selections: &[Selection], leaf: impl Fn(&Selection) -> Tree) -> Tree {
        for selections in by_collective(selections) {
            let Some(branch) = self.branch_of(&selections[0]) else {
                continue;
            };
            let old = std::mem::take(branch);
            for selections in by_ranks(selections) {
                let ranks = selections[0].ranks;
                branch
                    .0
                    .push((format!("comm_size<={}", ranks - 1), old.clone()));
                branch.0.push((
                    format!("comm_size<={ranks}"),
                    by_size(selections, &old.nested(), &leaf),
                ));
            }
            branch.0.push(("comm_size=any".to_owned(), old));
        }
        self
    }
}

fn by_size(selections: &[Selection], old: &Tree, leaf: impl Fn(&Selection) -> Tree) -> Tree {
    let Some((size, is_total)) = measure(selections[0].collective) else {
        return leaf(&selections[0]);
    };
    let mut branches = Vec::new();
    for selection in selections {
        let blocks = if is_total {
            u64::from(selection.ranks)
        } else {
            1
        };
        // The library reads these as `int`.
        let [from, to] =
            [selection.from, selection.to].map(|bytes| (bytes * blocks).min(i32::MAX as u64));
        branches.push((format!("{size}<{from}"), old.clone()));
        branches.push((
            format!("{size}<={to}"),
            guarded(selection, leaf(selection), old),
        ));
    }
    branches.push((format!("{size}=any"), old.clone()));
    if selections[0].collective == Collective::Alltoall {
        // The size is taken from the send count and datatype, which mean nothing in place.
        let in_place = ("is_sendbuf_inplace=yes".to_owned(), old.clone());
        return Tree(vec![
            in_place,
            ("is_sendbuf_inplace=no".to_owned(), Tree(branches)),
        ]);
    }
    Tree(branches)
}

/// A leaf does not check its own prerequisites. Calls unlike the measured ones keep the old branch.
fn guarded(
    Selection {
        collective,
        algorithm,
        ..
    }: &Selection,
    leaf: Tree,
    old: &Tree,
) -> Tree {
    use Collective::*;
    let (built_in, commutative) = (
        ("is_op_built_in=no", "is_op_built_in=yes"),
        ("is_commutative=no", "is_commutative=yes"),
    );
    let guards = match (collective, algorithm.name.as_str()) {
        (Allreduce | Reduce, "recursive_doubling" | "binomial" | "nb") => vec![built_in],
        (Allreduce | Reduce, _) => vec![("count<pow2", "count=any"), built_in],
        (ReduceScatter, _) => vec![("is_block_regular=no", "is_block_regular=yes"), commutative],
        (ReduceScatterBlock, _) => vec![commutative],
        _ => Vec::new(),
    };
    guards.into_iter().fold(leaf, |inner, (unlike, like)| {
        Tree(vec![(unlike.into(), old.clone()), (like.into(), inner)])
    })
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A repeated condition is never reached, but the library's parser would put it in the first one's place.
        serializer.collect_map(
            self.0
                .iter()
                .map(|(key, below)| (key, below))
                .unique_by(|(key, _)| *key),
        )
    }
}

/// `serde_json`'s own maps would sort the conditions.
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

    #[test]
    fn the_librarys_bound_on_ranks_keeps_its_meaning_below_a_rule_and_no_condition_repeats() {
        let old = r#"{"comm_size<8":{},"comm_size=any":{}}"#;
        let within =
            |branch: &str| format!(r#"{{"collective=bcast":{{"comm_type=intra":{branch}}}}}"#);
        let algorithm = Algorithm {
            name: "nb".to_owned(),
            number: 1,
        };
        let rule = |ranks| Selection {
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
