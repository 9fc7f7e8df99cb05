//! Writes the files of a tuning: the library's rules, and `tuning.env`, which names them. The
//! driver of a tuning reaches the library only through [`Deploy`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use miette::{Report, Result, miette};

use crate::base::files::{cannot, write_whole};
use crate::base::text::escape::quote;
use crate::base::text::units::{one_line, size};
use crate::modes::tune::{Rule, Stage, TUNING_FILE, Tuning, UNIFORM_CALLS_WARNING};
use crate::site::kit::Mpi;
use crate::site::mpi::tuning::{AlgorithmRule, Target, Variables};
use crate::suite::plan::{Chosen, LaunchSpec, Plan, PlannedCell};
use crate::suite::{AxisValue, MatrixKey};

/// The names that a library's files of rules may have.
const RULE_FILES: [&str; 3] = ["tuning.rules", "tuning.json", "tuning-device.json"];

/// What a tuning needs to know of the library. A cell is an index into the planned cells.
pub trait Deploy {
    /// Why no file can hold a cell's algorithm or settings.
    fn why_no_rule(&self, cell: usize) -> Option<&'static str>;

    /// The cells whose collective gets at most one algorithm, for all sizes.
    fn one_algorithm_cells(&self, tuning: &Tuning) -> BTreeSet<usize>;

    /// A tuning's rules for algorithms, in the library's terms.
    fn algorithm_rules(&self, tuning: &Tuning) -> Vec<AlgorithmRule>;

    /// Whether [`Tuning::outranks`] does anything.
    fn can_outrank(&self) -> bool;

    /// Writes the files that the library reads, and notes in the tuning all that is to be exported.
    /// Returns the variables among these that put the rules into force.
    fn write_rules(&self, tuning: &mut Tuning) -> Result<Variables>;

    /// Writes `tuning.env`. This comes last, so that until then there is no file that a user could
    /// take for a result.
    fn write_env(&self, tuning: &Tuning) -> Result<()>;
}

/// The [`Deploy`] for a real library.
pub struct Deployer {
    pub plan: Arc<Plan>,
    /// Where the files are written.
    pub folder: PathBuf,
}

impl Deployer {
    /// The MPI that is being tuned. A tuning has only one.
    fn mpi(&self) -> Result<&Mpi> {
        match self.plan.mpis().next() {
            Some(mpi) => Ok(mpi),
            None => Err(miette!("no cell can run here")),
        }
    }

    /// The cell whose settings a rule recommends.
    fn candidate(&self, rule: &Rule) -> &PlannedCell {
        &self.plan.cells[rule.candidate]
    }

    /// For each collective, keeps the algorithm of the rule that spans most sizes.
    fn keep_one_algorithm(&self, tuning: &mut Tuning) {
        let rules = std::mem::take(&mut tuning.rules);
        for rule in &rules {
            let cell = self.candidate(rule);
            let widest = rules
                .iter()
                .filter(|other| self.candidate(other).collective() == cell.collective())
                .max_by_key(|other| other.to / other.from.max(1));
            let kept =
                widest.and_then(|widest| self.candidate(widest).value(&MatrixKey::Algorithm));
            if kept == cell.value(&MatrixKey::Algorithm) {
                tuning.rules.push(rule.clone());
            } else {
                let reason = "the library takes one algorithm for all sizes";
                tuning.taken_out.push((rule.clone(), reason.into()));
            }
        }
        tuning.outranks = !self.algorithm_rules(tuning).is_empty();
    }

    /// The variables that a cell sets, apart from those for its algorithm.
    fn variables(&self, cell: &PlannedCell) -> Result<Variables> {
        let cell = PlannedCell {
            algorithm: None,
            ..cell.clone()
        };
        let spec = LaunchSpec::new(&self.plan, &cell).map_err(Report::msg)?;
        let mut variables = Variables::new();
        for (name, value) in spec.ranks.options.iter() {
            variables.push((name.to_string(), value.clone()));
        }
        for asked in cell.asked(spec.mpi) {
            if let Some(value) = asked.value {
                variables.push((asked.variable, value));
            }
        }
        Ok(variables)
    }

    /// A rule in the library's terms, if it forces an algorithm.
    fn algorithm_rule(&self, rule: &Rule, tuning: &Tuning) -> Option<AlgorithmRule> {
        let cell = self.candidate(rule);
        let Some(Chosen::Forced(algorithm)) = &cell.algorithm else {
            return None;
        };
        let collective = cell.collective()?;
        let bytes = |size| cell.count(size) * cell.element();
        let to = match rule.until {
            Some(next) => bytes(next).saturating_sub(1),
            None => bytes(rule.to),
        };
        Some(AlgorithmRule {
            collective,
            ranks: cell.settings.ranks.0,
            from: bytes(rule.from),
            to,
            all_sizes: tuning.one_algorithm.contains(&rule.baseline),
            algorithm: algorithm.clone(),
        })
    }

    /// The settings of a tuning that differ from the baseline's, and that no variable stands for.
    fn settings_by_hand(&self, tuning: &Tuning, rule: &Rule, mpi: &Mpi) -> Vec<String> {
        let baseline = &self.plan.cells[rule.baseline];
        let mut by_hand = Vec::new();
        for (key, value) in tuning.settings.iter() {
            let baseline_value = match MatrixKey::parse(key, &[]) {
                Ok(key) => baseline.value(&key),
                Err(_) => None,
            };
            let is_changed = baseline_value.as_ref() != Some(value);
            if is_changed && !is_exported(key, self.candidate(rule), mpi) {
                by_hand.push(format!("{key}={value}"));
            }
        }
        by_hand
    }

    /// The comments at the top of `tuning.env`.
    fn remarks(&self, tuning: &Tuning) -> Vec<String> {
        let version = match self.mpi() {
            Ok(mpi) => mpi
                .shared_library
                .version
                .lines()
                .next()
                .unwrap_or_default(),
            Err(_) => "",
        };
        let library = version.split_whitespace().join(" ");
        let mut remarks = vec![format!("Written by mpitrial tune for {library}")];
        if tuning.assume_uniform_calls && !tuning.rules.is_empty() {
            remarks.push(UNIFORM_CALLS_WARNING.to_owned());
        }
        if tuning.outranks {
            remarks.push(
                "It also changes calls at ranks and sizes that were not measured.".to_owned(),
            );
        }
        remarks.extend(tuning.site_rules.iter().cloned());
        if tuning.rules.is_empty() {
            remarks.push(
                "Nothing was shown to be both safe and faster than the default, so this file sets nothing."
                    .to_owned(),
            );
        }
        remarks.extend(
            self.algorithm_rules(tuning)
                .iter()
                .map(describe_algorithm_rule),
        );
        remarks.dedup();
        for setting in &tuning.by_hand {
            remarks.push(format!(
                "No variable stands for this; apply it too: {setting}"
            ));
        }
        remarks
    }
}

impl Deploy for Deployer {
    fn why_no_rule(&self, cell: usize) -> Option<&'static str> {
        let cell = &self.plan.cells[cell];
        let library = self.mpi().ok()?.flavour.about().tuning;
        for (variable, value) in self.variables(cell).unwrap_or_default() {
            if let Some(reason) = library.why_harmful(&variable, &value) {
                return Some(reason);
            }
        }
        let Some(Chosen::Forced(algorithm)) = &cell.algorithm else {
            return None;
        };
        library.why_no_rule(cell.collective()?, &algorithm.name)
    }

    fn one_algorithm_cells(&self, tuning: &Tuning) -> BTreeSet<usize> {
        let mut cells = BTreeSet::new();
        let Ok(mpi) = self.mpi() else { return cells };
        let library = mpi.flavour.about().tuning;
        for (index, cell) in self.plan.cells.iter().enumerate() {
            let (Some(collective), Some(_)) = (cell.collective(), &cell.algorithm) else {
                continue;
            };
            let may_disagree =
                library.lookup_may_disagree(collective) && !tuning.assume_uniform_calls;
            if may_disagree || !library.has_ranges() {
                cells.insert(index);
            }
        }
        cells
    }

    fn algorithm_rules(&self, tuning: &Tuning) -> Vec<AlgorithmRule> {
        let mut algorithm_rules: Vec<AlgorithmRule> = tuning
            .rules
            .iter()
            .filter_map(|rule| self.algorithm_rule(rule, tuning))
            .collect();
        // Sizes that come to the same number of elements leave nothing between them.
        algorithm_rules.retain(|one| one.from <= one.to);
        algorithm_rules.sort_by_key(|one| (one.collective, one.ranks, one.from));
        algorithm_rules.into_iter().dedup_by(overlaps).collect()
    }

    fn can_outrank(&self) -> bool {
        self.mpi()
            .is_ok_and(|mpi| mpi.flavour.about().tuning.can_outrank())
    }

    fn write_rules(&self, tuning: &mut Tuning) -> Result<Variables> {
        tuning.variables.clear();
        tuning.by_hand.clear();
        tuning.site_rules.clear();
        if !self.mpi()?.flavour.about().tuning.has_ranges() {
            self.keep_one_algorithm(tuning);
        }
        let folder = absolute(&self.folder)?;
        let algorithm_rules = self.algorithm_rules(tuning);
        remove_stale_files(&folder, tuning, &algorithm_rules);
        let Some(rule) = tuning.rules.first() else {
            return Ok(Variables::new());
        };
        let mpi = self.mpi()?;
        let cell = self.candidate(rule);
        let measured_with = self.variables(cell)?;
        let baseline_variables = self.variables(&self.plan.cells[rule.baseline])?;
        tuning.variables = to_export(cell, mpi, &measured_with, &baseline_variables);
        tuning.by_hand = self.settings_by_hand(tuning, rule, mpi);
        for (name, _) in &baseline_variables {
            if measured_with.iter().all(|(kept, _)| kept != name) {
                tuning.by_hand.push(format!("unset {name}"));
            }
        }
        if algorithm_rules.is_empty() {
            return Ok(Variables::new());
        }

        let library = mpi.prepare()?;
        let mut suite_variables = mpi.assignments(&self.plan.suite.launch.extras);
        suite_variables.extend(baseline_variables);
        let target = Target {
            library,
            folder: &folder,
            measured_with: &measured_with,
            outrank: tuning.outranks,
            untouched: &|variable| untuned_value(variable, &suite_variables, mpi),
        };
        let tunable = mpi.flavour.about().tuning;
        let deployment = tunable
            .write(&algorithm_rules, &target)
            .map_err(Report::msg)?;
        for (path, text) in &deployment.files {
            write_whole(path, text.as_bytes())?;
        }
        tuning.variables.extend(deployment.variables.clone());
        tuning.site_rules = deployment.notes;
        tuning.outranks |= deployment.outranks;
        Ok(deployment.variables)
    }

    fn write_env(&self, tuning: &Tuning) -> Result<()> {
        let mut text = String::new();
        for remark in self.remarks(tuning) {
            text += &format!("# {}\n", one_line(&remark));
        }
        for (name, value) in &tuning.variables {
            text += &format!("export {name}={}\n", quote(value));
        }
        write_whole(&self.folder.join(TUNING_FILE), text.as_bytes())
    }
}

/// Removes the files of earlier stages that no longer hold.
fn remove_stale_files(folder: &Path, tuning: &Tuning, algorithm_rules: &[AlgorithmRule]) {
    if tuning.stage != Stage::Done {
        // `tuning.env` would name files whose rules have yet to pass their checks.
        let _ = std::fs::remove_file(folder.join(TUNING_FILE));
    }
    if algorithm_rules.is_empty() {
        // An earlier check may have written rules.
        for file in RULE_FILES {
            let _ = std::fs::remove_file(folder.join(file));
        }
    }
}

/// The variables of the winning cell that a user must export: those that the baseline lacks, and
/// those that the suite's keys set. The winner may need the latter, even if the baseline has them too.
fn to_export(
    cell: &PlannedCell,
    mpi: &Mpi,
    measured_with: &Variables,
    baseline: &Variables,
) -> Variables {
    let all_asked = cell.asked(mpi);
    let mut exported = Variables::new();
    for assignment in measured_with {
        let (name, _) = assignment;
        let is_asked = all_asked.iter().any(|asked| asked.variable == *name);
        if is_asked || !baseline.contains(assignment) {
            exported.push(assignment.clone());
        }
    }
    exported
}

/// The value that a variable has without the tuning: the last value that the suite assigns to it,
/// or else the site's value. An empty value in the suite counts as none.
fn untuned_value(variable: &str, suite_variables: &Variables, mpi: &Mpi) -> Option<String> {
    match suite_variables.iter().rfind(|(name, _)| name == variable) {
        Some((_, value)) if value.is_empty() => None,
        Some((_, value)) => Some(value.clone()),
        None => mpi.site_value(variable),
    }
}

/// Whether variables say all that the cell's value of a key does.
fn is_exported(key: &str, cell: &PlannedCell, mpi: &Mpi) -> bool {
    match MatrixKey::parse(key, &[]) {
        Ok(MatrixKey::Axis(name)) => cell
            .axes
            .iter()
            .filter(|value| value.axis == *name)
            .all(|value| only_sets_variables(value, mpi)),
        Ok(MatrixKey::BuiltIn(axis)) => cell.settings.get(axis).is_set_by_variables(),
        _ => true,
    }
}

/// Whether a value of a user's axis has no commands, and no launcher arguments but those that
/// stand for a variable.
fn only_sets_variables(value: &AxisValue, mpi: &Mpi) -> bool {
    /// As in `--mca NAME VALUE`.
    const ARGS_PER_VARIABLE: usize = 3;
    if value.has_commands() {
        return false;
    }
    let in_env = value.extras.env(mpi.names()).count();
    let args = value.extras.args(mpi.names()).len();
    let variables = mpi.assignments(&value.extras).len();
    ARGS_PER_VARIABLE * in_env + args <= ARGS_PER_VARIABLE * variables
}

/// Whether `next`, which is sorted after `one`, begins within it.
fn overlaps(one: &AlgorithmRule, next: &AlgorithmRule) -> bool {
    one.collective == next.collective && one.ranks == next.ranks && next.from <= one.to
}

fn describe_algorithm_rule(algorithm_rule: &AlgorithmRule) -> String {
    let sizes = if algorithm_rule.all_sizes {
        "all sizes".to_owned()
    } else {
        format!(
            "{} to {}",
            size(algorithm_rule.from),
            size(algorithm_rule.to)
        )
    };
    format!(
        "{}, {} ranks, {sizes}: {}",
        algorithm_rule.collective, algorithm_rule.ranks, algorithm_rule.algorithm.name
    )
}

fn absolute(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(cannot("find", folder))
}
