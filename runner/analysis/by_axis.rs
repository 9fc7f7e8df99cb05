//! Comparisons along one axis of a dataset, which may be a label of its runs.
//!
//! The `pairing` module finds each cell's baseline, and the `builder` module compares the two.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::builder::Builder;
use super::cell::is_among;
use super::comparison::{Comparison, UnpairedReason};
use super::dataset::{Dataset, is_run_axis};
use super::pairing::{self, Pairing};
use super::sites;
use crate::model::{CompareSpec, Key, Value};
use crate::store::Run;

impl Dataset<'_> {
    /// Makes the comparisons that the runs' suites ask for, and one against the first run for each label that differs.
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

    /// The comparisons that the suites ask for, except those for `compare BASE NEW`. A comparison along a label
    /// is left out until there are runs with several values of that label.
    pub fn compare_specs(&self) -> Vec<CompareSpec> {
        let mut specs = Vec::new();
        for spec in self.runs.iter().flat_map(|run| &run.header.compare) {
            let waits = is_run_axis(&spec.axis) && self.values_of(&spec.axis).len() < 2;
            if !waits && Key::of(&spec.axis) != Key::Run && !specs.contains(spec) {
                specs.push(spec.clone());
            }
        }
        for spec in &mut specs {
            self.keep_to_own_sites(spec);
        }
        specs
    }

    /// Narrows a comparison to the sites whose runs ask for it, since its baseline or its margin may come
    /// from a site's variables.
    fn keep_to_own_sites(&self, spec: &mut CompareSpec) {
        if Key::of(&spec.axis) == Key::SITE {
            return;
        }
        let asks = |run: usize| self.runs[run].header.compare.contains(spec);
        let own_cells = self.cells.iter().filter(|cell| cell.runs().any(asks));
        let own_sites = own_cells.filter_map(|cell| cell.site()).unique();
        let own_sites = own_sites.cloned().collect_vec();
        let site = Key::SITE.to_string();
        if own_sites.len() < self.values_of(&site).len() {
            spec.filter.entry(site).or_insert(own_sites);
        }
    }

    /// Makes one comparison for each metric of the spec.
    pub fn compare(&self, spec: &CompareSpec) -> Vec<Comparison<'_>> {
        Builder::for_each_metric(spec, &spec.axis, self.adjust)
            .into_iter()
            .map(|builder| self.compare_with(builder, spec))
            .collect()
    }

    /// Fills the builder with all cells that have the spec's axis, and finishes it.
    fn compare_with<'a>(
        &'a self,
        mut builder: Builder<'a, '_>,
        spec: &CompareSpec,
    ) -> Comparison<'a> {
        let CompareSpec { axis, baseline, .. } = spec;
        let mut pairing = pairing::along(self, axis, baseline);
        // The values that other sites have are not missing from the sites that the comparison is about.
        let site = Key::SITE.name();
        if let Some(sites) = spec.filter.get(&*site)
            && *axis != site
        {
            pairing.baselines.retain(|cell| cell.has_key(&site, sites));
            pairing
                .others
                .retain(|(cell, _)| cell.has_key(&site, sites));
        }
        add_pairs(&mut builder, &pairing, spec, &self.zipped_with(axis));

        let baseline_runs: BTreeSet<usize> = pairing
            .baselines
            .iter()
            .flat_map(|cell| cell.runs())
            .collect();
        let mut runs_by_value = runs_by_value(&pairing, axis);
        runs_by_value.retain(|_, runs| runs.is_disjoint(&baseline_runs));
        let mut values_in_other_runs = self.values_of(axis);
        values_in_other_runs.retain(|value| runs_by_value.contains_key(value));
        add_lone_baselines(&mut builder, &pairing, spec, &values_in_other_runs);

        let mut comparison = builder.finish(&format!("{axis} against {baseline}"), &spec.filter);
        let other_runs: BTreeSet<usize> = runs_by_value.into_values().flatten().collect();
        if !other_runs.is_empty() {
            comparison.note_runs(&self.runs_at(&baseline_runs), &self.runs_at(&other_runs));
            comparison
                .provenance
                .retain(|difference| difference.key != *axis);
        }
        let mut headers = self.runs.iter().map(|run| &run.header);
        if headers.any(|header| header.blocked_axes.contains(axis)) {
            comparison.notes.push(format!(
                "{axis} was switched in blocks, so a drift of the machine can look like its effect"
            ));
        }
        comparison.notes.extend(self.note_on_mixed_schedulers());
        comparison.along = Some((axis.clone(), baseline.clone()));
        comparison.keys = self.naming_keys();
        comparison
    }

    fn runs_at(&self, indices: &BTreeSet<usize>) -> Vec<&Run> {
        indices.iter().map(|&index| &self.runs[index]).collect()
    }
}

/// Compares each cell with its baselines. `varied_keys` is the axis and the keys that are zipped to it.
fn add_pairs<'a>(
    builder: &mut Builder<'a, '_>,
    pairing: &Pairing<'a>,
    spec: &CompareSpec,
    varied_keys: &[&str],
) {
    let is_along_sites = Key::of(&spec.axis) == Key::SITE;
    for (new, baselines) in &pairing.others {
        if baselines.is_empty() {
            let mut reason = format!("it has no partner with {}={}", spec.axis, spec.baseline);
            if is_along_sites
                && let Some(why) = sites::why_unpaired(new, pairing.baselines.iter().copied())
            {
                reason += &format!(": {why}");
            }
            builder.add_lone_cell(new, UnpairedReason::NoPartner, &reason);
        }
        for &baseline in baselines {
            let interleaved = baseline.runs().eq(new.runs());
            builder.compare_cells(&[baseline], new, interleaved);
            if !is_along_sites {
                builder.note_defaults(baseline, new, varied_keys);
            }
        }
    }
}

/// For each value of the axis other than the baseline, the indices of the runs that measured it.
fn runs_by_value<'a>(pairing: &Pairing<'a>, axis: &str) -> HashMap<&'a Value, BTreeSet<usize>> {
    let mut runs: HashMap<&Value, BTreeSet<usize>> = HashMap::new();
    for &(cell, _) in &pairing.others {
        runs.entry(&cell.keys[axis])
            .or_default()
            .extend(cell.runs());
    }
    runs
}

/// Lists the baseline cells that lack a partner. `values_in_other_runs` are the values of the axis that were
/// measured apart from the baseline. Each of them should have a partner for every baseline cell.
fn add_lone_baselines<'a>(
    builder: &mut Builder<'a, '_>,
    pairing: &Pairing<'a>,
    spec: &CompareSpec,
    values_in_other_runs: &[&Value],
) {
    let axis = &spec.axis;
    // The index of a baseline cell, and the value of the axis that a partner of it has.
    let mut partnered: HashSet<(usize, &Value)> = HashSet::new();
    for (new, baselines) in &pairing.others {
        for baseline in baselines {
            partnered.insert((baseline.index, &new.keys[axis]));
        }
    }
    let used: HashSet<usize> = partnered.iter().map(|&(index, _)| index).collect();
    let wanted_values = spec.filter.get(axis);

    for &baseline in &pairing.baselines {
        for &value in values_in_other_runs {
            let is_wanted = wanted_values.is_none_or(|wanted| is_among(value, wanted));
            if is_wanted && !partnered.contains(&(baseline.index, value)) {
                let reason = format!("it is missing with {axis}={value}");
                builder.add_lone_baseline_points(
                    baseline.cell_points(),
                    UnpairedReason::Missing,
                    &reason,
                );
            }
        }
        if values_in_other_runs.is_empty() && !used.contains(&baseline.index) {
            let reason = format!("it has no partner with another {axis}");
            builder.add_lone_baseline_points(
                baseline.cell_points(),
                UnpairedReason::NoPartner,
                &reason,
            );
        }
    }
}
