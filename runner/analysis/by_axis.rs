//! Comparisons along one axis of a dataset, which may be a label of its runs.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::builder::Builder;
use super::cell::is_among;
use super::comparison::{Comparison, UnpairedReason};
use super::dataset::{Dataset, is_run_axis};
use super::pairing;
use crate::model::{CompareSpec, RUN_KEY, Value};

impl Dataset<'_> {
    /// Those that the runs' suites ask for, and one against the first run for each label that differs.
    pub fn comparisons(&self) -> Vec<Comparison<'_>> {
        let mut specs = self.compare_specs();
        for axis in self.axes().into_iter().filter(|axis| is_run_axis(axis)) {
            let values = self.values_of(&axis);
            if values.len() > 1 && specs.iter().all(|spec| spec.axis != axis) {
                specs.push(CompareSpec::new(axis, values[0].clone()));
            }
        }
        specs.iter().flat_map(|spec| self.compare(spec)).collect()
    }

    /// The suites' own, except those for `compare BASE NEW`. One along a label waits until there are runs with several values of it.
    pub fn compare_specs(&self) -> Vec<CompareSpec> {
        let mut specs = Vec::new();
        for spec in self.runs.iter().flat_map(|run| &run.header.compare) {
            let waits = is_run_axis(&spec.axis) && self.values_of(&spec.axis).len() < 2;
            if !waits && spec.axis != RUN_KEY && !specs.contains(spec) {
                specs.push(spec.clone());
            }
        }
        specs
    }

    /// One for each of its metrics.
    pub fn compare(&self, spec: &CompareSpec) -> Vec<Comparison<'_>> {
        let builders = Builder::for_each_metric(spec, &spec.axis, self.adjust).into_iter();
        builders
            .map(|builder| self.compare_with(builder, spec))
            .collect()
    }

    fn compare_with<'a>(
        &'a self,
        mut builder: Builder<'a, '_>,
        spec: &CompareSpec,
    ) -> Comparison<'a> {
        let CompareSpec {
            axis,
            baseline,
            filter,
            ..
        } = spec;
        let pairing = pairing::along(self, axis, baseline);
        let moving = self.zipped_with(axis);
        let mut partnered: HashSet<(usize, &Value)> = HashSet::new();
        let mut runs_with: HashMap<&Value, BTreeSet<usize>> = HashMap::new();
        for &(new, ref baselines) in &pairing.others {
            runs_with
                .entry(&new.keys[axis])
                .or_default()
                .extend(new.runs());
            if baselines.is_empty() {
                let reason = format!("it has no partner with {axis}={baseline}");
                builder.alone(new, UnpairedReason::NoPartner, &reason);
            }
            for &base in baselines {
                partnered.insert((base.index, &new.keys[axis]));
                builder.cells(&[base], new, base.runs().eq(new.runs()));
                builder.note_defaults(base, new, &moving);
            }
        }

        let used: HashSet<usize> = partnered.iter().map(|&(base, _)| base).collect();
        let base_runs: BTreeSet<usize> = pairing
            .baselines
            .iter()
            .flat_map(|cell| cell.runs())
            .collect();
        let mut elsewhere = self.values_of(axis);
        elsewhere.retain(|value| {
            runs_with
                .get(value)
                .is_some_and(|runs| runs.is_disjoint(&base_runs))
        });
        let is_wanted = |value: &&Value| {
            filter
                .get(axis)
                .is_none_or(|wanted| is_among(value, wanted))
        };
        for &base in &pairing.baselines {
            let lacking =
                |value: &&Value| is_wanted(value) && !partnered.contains(&(base.index, *value));
            for value in elsewhere.iter().copied().filter(lacking) {
                let reason = format!("it is missing with {axis}={value}");
                builder.baseline_alone(base.located(), UnpairedReason::Missing, &reason);
            }
            if elsewhere.is_empty() && !used.contains(&base.index) {
                let reason = format!("it has no partner with another {axis}");
                builder.baseline_alone(base.located(), UnpairedReason::NoPartner, &reason);
            }
        }

        let runs = |indices: &BTreeSet<usize>| {
            indices
                .iter()
                .map(|&run| &self.runs[run])
                .collect::<Vec<_>>()
        };
        let new_runs: BTreeSet<usize> = elsewhere
            .iter()
            .flat_map(|value| &runs_with[value])
            .copied()
            .collect();
        let mut comparison = builder.finish(&format!("{axis} against {baseline}"), filter);
        if !new_runs.is_empty() {
            comparison.note_runs(&runs(&base_runs), &runs(&new_runs));
            comparison
                .provenance
                .retain(|difference| difference.key != *axis);
        }
        if self
            .runs
            .iter()
            .any(|run| run.header.blocked_axes.contains(axis))
        {
            let note = format!(
                "{axis} was switched in blocks, so a drift of the machine can look like its effect"
            );
            comparison.notes.push(note);
        }
        Comparison {
            along: Some((axis.clone(), baseline.clone())),
            keys: self.naming_keys(),
            ..comparison
        }
    }
}
