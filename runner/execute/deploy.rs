//! The files of a tuning: the library's rules, and `tuning.env`, which names them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use miette::{Report, Result, miette};

use crate::files::{cannot, write_whole};
use crate::kit::Mpi;
use crate::model::{Rule, Stage, TUNING_FILE, Tuning, UNIFORM_CALLS_WARNING};
use crate::mpi::tuning::{Selection, Target, Variables};
use crate::plan::{Cell, Chosen, LaunchSpec, Plan};
use crate::suite::Key;
use crate::text::escape::quote;
use crate::text::units::{one_line, size};

/// What a tuning needs to know of the library. Cells are the planned ones.
pub trait Deploy {
    /// Why no file can hold a cell's algorithm or settings.
    fn why_no_rule(&self, cell: usize) -> Option<&'static str>;

    /// The cells whose collective gets at most one algorithm, for all sizes.
    fn one_algorithm_cells(&self, tuning: &Tuning) -> BTreeSet<usize>;

    /// A tuning's rules for algorithms, in the library's terms.
    fn selections(&self, tuning: &Tuning) -> Vec<Selection>;

    /// Whether [`Tuning::outranks`] does anything.
    fn can_outrank(&self) -> bool;

    /// Writes the files that the library reads, and notes in the tuning all that is to be exported.
    /// Returns the part of that which is for the rules.
    fn write_rules(&self, tuning: &mut Tuning) -> Result<Variables>;

    /// The last act: until then, there is no file that a user could take for a result.
    fn write_env(&self, tuning: &Tuning) -> Result<()>;
}

pub struct Deployer {
    pub plan: Arc<Plan>,
    pub folder: PathBuf,
}

impl Deployer {
    /// A tuning has only one.
    fn mpi(&self) -> Result<&Mpi> {
        self.plan
            .mpis()
            .next()
            .map(|mpi| &**mpi)
            .ok_or_else(|| miette!("no cell can run here"))
    }

    /// For each collective, keeps the algorithm of the rule that spans most sizes.
    fn keep_one_algorithm(&self, tuning: &mut Tuning) {
        let all = std::mem::take(&mut tuning.rules);
        let cell = |rule: &Rule| &self.plan.cells[rule.candidate];
        let name = |rule: &Rule| cell(rule).value(&Key::Algorithm);
        for rule in &all {
            let rivals = all
                .iter()
                .filter(|other| cell(other).collective() == cell(rule).collective());
            if rivals
                .max_by_key(|other| other.to / other.from.max(1))
                .and_then(name)
                == name(rule)
            {
                tuning.rules.push(rule.clone());
            } else {
                tuning.taken_out.push((
                    rule.clone(),
                    "the library takes one algorithm for all sizes".into(),
                ));
            }
        }
        tuning.outranks = !self.selections(tuning).is_empty();
    }

    /// What a cell sets, apart from its algorithm.
    fn variables(&self, cell: &Cell) -> Result<Variables> {
        let cell = Cell {
            algorithm: None,
            ..cell.clone()
        };
        let spec = LaunchSpec::new(&self.plan, &cell).map_err(Report::msg)?;
        let built_in = spec
            .ranks
            .options
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()));
        let asked = cell
            .asked(spec.mpi)
            .into_iter()
            .filter_map(|asked| Some((asked.variable, asked.value?)));
        Ok(built_in.chain(asked).collect())
    }

    /// Whether variables say all that a key's value does.
    fn is_exported(&self, key: &str, cell: &Cell, mpi: &Mpi) -> bool {
        match Key::parse(key, &[]) {
            Ok(Key::Axis(name)) => {
                cell.axes
                    .iter()
                    .filter(|value| value.axis == *name)
                    .all(|value| {
                        let (env, args) = (
                            value.extras.env(mpi.names()).count(),
                            value.extras.args(mpi.names()).len(),
                        );
                        !value.has_commands()
                            && 3 * env + args <= 3 * mpi.assignments(&value.extras).len()
                    })
            }
            Ok(Key::BuiltIn(axis)) => {
                key == "transport" || !cell.settings.get(axis).options().is_empty()
            }
            _ => true,
        }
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

    fn selections(&self, tuning: &Tuning) -> Vec<Selection> {
        let selection = |rule: &Rule| {
            let cell = &self.plan.cells[rule.candidate];
            let Some(Chosen::Forced(algorithm)) = &cell.algorithm else {
                return None;
            };
            let bytes = |size| cell.count(size) * cell.element();
            Some(Selection {
                collective: cell.collective()?,
                ranks: cell.settings.ranks.0,
                from: bytes(rule.from),
                to: rule
                    .until
                    .map_or(bytes(rule.to), |next| bytes(next).saturating_sub(1)),
                all_sizes: tuning.one_algorithm.contains(&rule.baseline),
                algorithm: algorithm.clone(),
            })
        };
        // Sizes that come to the same number of elements leave nothing between them.
        let all = tuning
            .rules
            .iter()
            .filter_map(selection)
            .filter(|one| one.from <= one.to);
        let overlaps = |one: &Selection, next: &Selection| {
            (one.collective, one.ranks) == (next.collective, next.ranks) && next.from <= one.to
        };
        all.sorted_by_key(|one| (one.collective, one.ranks, one.from))
            .dedup_by(overlaps)
            .collect()
    }

    fn can_outrank(&self) -> bool {
        self.mpi()
            .is_ok_and(|mpi| mpi.flavour.about().tuning.can_outrank())
    }

    fn write_rules(&self, tuning: &mut Tuning) -> Result<Variables> {
        (tuning.variables, tuning.by_hand, tuning.site_rules) = Default::default();
        if !self.mpi()?.flavour.about().tuning.has_ranges() {
            self.keep_one_algorithm(tuning);
        }
        let (folder, selections) = (absolute(&self.folder)?, self.selections(tuning));
        if tuning.stage != Stage::Done {
            // It would name files whose rules have yet to pass.
            let _ = std::fs::remove_file(folder.join(TUNING_FILE));
        }
        if selections.is_empty() {
            // Those of an earlier check.
            for file in ["tuning.rules", "tuning.json", "tuning-device.json"] {
                let _ = std::fs::remove_file(folder.join(file));
            }
        }
        let Some(rule) = tuning.rules.first() else {
            return Ok(Variables::new());
        };
        let (mpi, cell) = (self.mpi()?, &self.plan.cells[rule.candidate]);
        let (measured_with, usual) = (
            self.variables(cell)?,
            self.variables(&self.plan.cells[rule.baseline])?,
        );
        // What the suite's keys set for both sides may be what the winner needs.
        let asked = cell.asked(mpi);
        let is_asked = |name: &String| asked.iter().any(|asked| asked.variable == *name);
        tuning.variables = measured_with
            .iter()
            .filter(|set| !usual.contains(set) || is_asked(&set.0))
            .cloned()
            .collect();
        let untouched =
            |key: &str| self.plan.cells[rule.baseline].value(&Key::parse(key, &[]).ok()?);
        let changed = tuning
            .settings
            .iter()
            .filter(|(key, value)| untouched(key).as_ref() != Some(*value));
        let by_hand = changed.filter(|(key, _)| !self.is_exported(key, cell, mpi));
        tuning.by_hand = by_hand
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let dropped = usual
            .iter()
            .filter(|(name, _)| measured_with.iter().all(|(kept, _)| kept != name));
        tuning
            .by_hand
            .extend(dropped.map(|(name, _)| format!("unset {name}")));
        if selections.is_empty() {
            return Ok(Variables::new());
        }
        let (library, outrank) = (mpi.prepare()?, tuning.outranks);
        let suites = [mpi.assignments(&self.plan.suite.launch.extras), usual].concat();
        let untouched = |variable: &str| match suites.iter().rfind(|(name, _)| name == variable) {
            Some((_, value)) => Some(value.clone()).filter(|value| !value.is_empty()),
            None => mpi.site_value(variable),
        };
        let target = Target {
            library,
            folder: &folder,
            measured_with: &measured_with,
            outrank,
            untouched: &untouched,
        };
        let deployment = mpi
            .flavour
            .about()
            .tuning
            .write(&selections, &target)
            .map_err(Report::msg)?;
        deployment
            .files
            .iter()
            .try_for_each(|(path, text)| write_whole(path, text.as_bytes()))?;
        tuning.variables.extend(deployment.variables.clone());
        tuning.site_rules = deployment.notes;
        Ok(deployment.variables)
    }

    fn write_env(&self, tuning: &Tuning) -> Result<()> {
        let library = self.mpi().map_or("", |mpi| {
            mpi.found.version.lines().next().unwrap_or_default()
        });
        let mut remarks = vec![format!(
            "Written by mpitrial tune for {}",
            library.split_whitespace().join(" ")
        )];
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
        for Selection {
            collective,
            ranks,
            from,
            to,
            all_sizes,
            algorithm,
        } in self.selections(tuning)
        {
            let sizes = if all_sizes {
                "all sizes".to_owned()
            } else {
                format!("{} to {}", size(from), size(to))
            };
            remarks.push(format!(
                "{collective}, {ranks} ranks, {sizes}: {}",
                algorithm.name
            ));
        }
        remarks.dedup();
        remarks.extend(
            tuning
                .by_hand
                .iter()
                .map(|it| format!("No variable stands for this; apply it too: {it}")),
        );
        let remarks = remarks
            .iter()
            .map(|remark| format!("# {}\n", one_line(remark)));
        let exports = tuning
            .variables
            .iter()
            .map(|(name, value)| format!("export {name}={}\n", quote(value)));
        write_whole(
            &self.folder.join(TUNING_FILE),
            String::from_iter(remarks.chain(exports)).as_bytes(),
        )
    }
}

fn absolute(folder: &Path) -> Result<PathBuf> {
    folder.canonicalize().map_err(cannot("find", folder))
}
