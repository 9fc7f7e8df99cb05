//! Tunes MPICH: forces algorithms by control variables, and writes rules as selection trees.
//!
//! A tree replaces the library's whole tree and belongs to one version, so we extend the site's or
//! the library's own. The device has a tree too, which decides whether a call reaches the main tree
//! whole.

use std::path::Path;

use super::tree::{Tree, algorithm_leaf, size_condition};
use crate::model::axes::{Evidence, unchecked};
use crate::model::{Choices, Collective, LibraryInfo};
use crate::site::mpi::tuning::{
    Algorithm, AlgorithmRule, CannotWriteRules, Deployment, NO_SIZES, Readings, Target, Tunable,
    Variables,
};

pub struct MpichTuning;

/// The algorithms whose leaves take no parameters. These, except `smp`, are also all the algorithms
/// of MPICH 4.0.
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

/// Reads the algorithms' names from a parameter's description, in the order of their numbers.
///
/// MPICH 4.0 runs the description's lines together, so that each name is joined to the last word
/// before it. A name that cannot be made out there is empty.
fn names(parameter: &str, library: &LibraryInfo) -> Vec<String> {
    let Some(Choices::Described(text)) = library.algorithms.get(parameter) else {
        return Vec::new();
    };
    if text.contains('\n') {
        let entries = text.lines().filter_map(|line| line.split_once(" - "));
        return entries.map(|(name, _)| name.trim().to_owned()).collect();
    }
    match text.rsplit_once(" - ") {
        Some((pieces, _)) => pieces.split(" - ").map(name_at_end).collect(),
        None => Vec::new(),
    }
}

/// The longest known algorithm's name that a text ends with, or else an empty name.
fn name_at_end(text: &str) -> String {
    let known = PLAIN.into_iter().chain(["auto"]);
    let matching = known.filter(|name| text.trim_end().ends_with(*name));
    matching
        .max_by_key(|name| name.len())
        .unwrap_or("")
        .to_owned()
}

/// For a collective's algorithm parameter, the one that lets the device take that collective's
/// calls.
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
        let mut algorithms = Vec::new();
        for (name, number) in names(&self.variable(collective), library)
            .into_iter()
            .zip(0..)
        {
            // Number 0 is the library's own choice.
            if number > 0 && !name.is_empty() {
                algorithms.push(Algorithm { name, number });
            }
        }
        algorithms
    }

    fn variable(&self, collective: Collective) -> String {
        format!(
            "MPIR_CVAR_{}_INTRA_ALGORITHM",
            collective.to_string().to_uppercase()
        )
    }

    fn force(&self, collective: Collective, algorithm: &Algorithm) -> Variables {
        let variable = self.variable(collective);
        let switch = device_switch(&variable);
        let mut variables = vec![(variable, algorithm.name.clone())];
        if let Some(switch) = switch {
            variables.push((switch, "0".to_owned()));
        }
        variables
    }

    fn unmet_requirement(
        &self,
        _: Collective,
        name: &str,
        _ranks: u32,
        _count: u64,
    ) -> Option<&'static str> {
        if name == "ccl" {
            Some("buffers on a GPU")
        } else {
            None
        }
    }

    fn refusal_switch(&self) -> Option<(&'static str, i32)> {
        Some(("MPIR_CVAR_COLLECTIVE_FALLBACK", 0))
    }

    fn needs_shared_memory(&self, name: &str) -> bool {
        name == "smp"
    }

    fn companions(&self, parameter: &str) -> Vec<String> {
        match device_switch(parameter) {
            Some(switch) => vec![switch, "MPIR_CVAR_DEVICE_COLLECTIVES".into()],
            None => Vec::new(),
        }
    }

    fn obstacle(&self, parameter: &str, readings: &Readings) -> Option<Evidence> {
        const ALL: i128 = 0;
        const NONE: i128 = 1;
        let switch = device_switch(parameter)?;
        if readings.number(parameter) == Some(0) {
            return None;
        }
        let is_on = match readings.number("MPIR_CVAR_DEVICE_COLLECTIVES")? {
            ALL => true,
            NONE => false,
            _ => readings.number(&switch) != Some(0),
        };
        if !is_on {
            return None;
        }
        let detail =
            format!("the device may take calls before {parameter} is looked at; set {switch}=0");
        Some(unchecked(detail))
    }

    fn name_of_value(
        &self,
        parameter: &str,
        number: &str,
        library: &LibraryInfo,
    ) -> Option<String> {
        if !parameter.ends_with("_INTRA_ALGORITHM") {
            return None;
        }
        let names = names(parameter, library);
        // The description of a nonblocking collective has other names, which are not all known
        // here.
        if parameter.starts_with("MPIR_CVAR_I") || names.iter().any(String::is_empty) {
            return None;
        }
        names.into_iter().nth(number.parse().ok()?)
    }

    /// MPICH 4.0 gives `MPI_T` a copy of each text before it reads the environment.
    fn may_read_back_default_text(&self) -> bool {
        true
    }

    fn names_a_file(&self, parameter: &str) -> bool {
        parameter.contains("_SELECTION_TUNING_JSON_FILE")
    }

    fn fault_in_file(&self, text: &str, _: &LibraryInfo) -> Option<String> {
        Tree::parse(text).err().map(|fault| fault.to_string())
    }

    fn why_no_rule(&self, collective: Collective, name: &str) -> Option<&'static str> {
        if collective != Collective::Barrier && size_condition(collective).is_none() {
            Some(NO_SIZES)
        } else if self.needs_shared_memory(name) {
            Some("it holds only for some placements of the ranks")
        } else if !PLAIN.contains(&name) {
            Some("its leaf in a selection tree takes further parameters")
        } else {
            None
        }
    }

    fn write(
        &self,
        rules: &[AlgorithmRule],
        target: &Target,
    ) -> Result<Deployment, CannotWriteRules> {
        let path = &target.library.path;
        let library = std::fs::read(path).map_err(|error| CannotWriteRules::UnreadableLibrary {
            path: path.clone(),
            error,
        })?;
        let mut deployment = Deployment::default();

        let built_in = Tree::within(&library, "algorithm=MPIR_")
            .ok_or_else(|| CannotWriteRules::NoSelectionTree { path: path.clone() })?;
        let base = MAIN_FILE
            .sites_tree(&mut deployment, target)
            .unwrap_or(built_in);
        let tree = base.with(rules, algorithm_leaf);
        MAIN_FILE.deploy(&tree, &mut deployment, target);

        if let Some(built_in) = Tree::within(&library, "composition=MPIDI_") {
            let sites = DEVICE_FILE.sites_tree(&mut deployment, target);
            let base = sites.unwrap_or_else(|| built_in.clone());
            let tree = base.with(rules, |rule| pass_through_leaf(&built_in, rule));
            DEVICE_FILE.deploy(&tree, &mut deployment, target);
        }
        Ok(deployment)
    }
}

/// One of the files from which MPICH reads a selection tree.
struct TreeFile {
    /// The control variable that names the file, without its prefix.
    variable: &'static str,
    name: &'static str,
}

const MAIN_FILE: TreeFile = TreeFile {
    variable: "COLL_SELECTION_TUNING_JSON_FILE",
    name: "tuning.json",
};
const DEVICE_FILE: TreeFile = TreeFile {
    variable: "CH4_COLL_SELECTION_TUNING_JSON_FILE",
    name: "tuning-device.json",
};

impl TreeFile {
    /// Reads the tree that the site names for this file, and notes whether it could be carried
    /// over.
    fn sites_tree(&self, deployment: &mut Deployment, target: &Target) -> Option<Tree> {
        // The library takes three spellings of the variable, and the first of these wins.
        for prefix in ["MPIR_CVAR_", "MPIR_PARAM_", "MPICH_"] {
            if let Some(path) = (target.untouched)(&format!("{prefix}{}", self.variable)) {
                return deployment.carry_over(&path, Tree::parse);
            }
        }
        None
    }

    /// Adds the file with this tree, and the variable that names it, to the deployment.
    fn deploy(&self, tree: &Tree, deployment: &mut Deployment, target: &Target) {
        let path = target.folder.join(self.name);
        let variable = format!("MPIR_CVAR_{}", self.variable);
        let text = serde_json::to_string_pretty(tree).unwrap_or_default() + "\n";
        deployment
            .variables
            .push((variable, path.display().to_string()));
        deployment.files.push((path, text));
    }
}

/// The leaf of the device's tree that hands a collective's call on whole.
///
/// That is the collective's last leaf, which is for communicators that are not split by host.
fn pass_through_leaf(device_tree: &Tree, rule: &AlgorithmRule) -> Tree {
    match device_tree.clone().branch_of(rule) {
        Some(branch) => branch.last_leaf(),
        None => Tree::default(),
    }
}
