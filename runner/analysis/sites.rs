//! Runs from several sites: which runs belong to which site, and in which keys their cells may differ.
//!
//! One suite gives other cells at each site, since a site chooses the MPI, the interface and more. Such a
//! key *follows the site*, and does not keep two cells from being compared. A key that says how much work
//! is done never follows the site, and neither does one for which a site has several values.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::cell::{Cell, CellResult};
use super::dataset::{grouped, is_run_axis, run_names};
use super::provenance::Difference;
use crate::model::{Header, Key, SITE_LABEL, Value, is_workload_key};
use crate::store::Run;

/// The site of a run that has none, where it stands beside runs that have one.
pub const NO_SITE: &str = "none";

/// To explain why a cell has no partner, only so many cells of the baseline are looked at.
const MAX_NEIGHBOURS: usize = 200;

/// The keys of a cell that follow the site. Each has its value as the suite spells it, such as
/// `"tcp:${IFACE}"`, or an empty text if the suite left the value to the site file or to a default.
pub(super) type SiteKeys<'a> = BTreeMap<&'a str, &'a str>;

/// Gives each run without a site the site of the runs that were made on its machine, as older runs need
/// once their cluster has a site file. Returns a sentence for each site that gained runs.
pub fn infer_sites(runs: &mut [Run]) -> Vec<String> {
    let mut inferred = Vec::new();
    for ((index, run), name) in runs.iter().enumerate().zip(run_names(runs.iter())) {
        if run.header.site().is_none()
            && let Some(site) = site_of_machine(&run.header, runs)
        {
            inferred.push((index, name, site.to_owned()));
        }
    }
    let mut sentences = Vec::new();
    for of_site in grouped(&inferred, |(_, _, site)| site) {
        let (_, first, site) = of_site[0];
        let subject = match of_site.len() {
            1 => format!("{first} has no site, and counts as a run"),
            count => format!(
                "{first} and {} more have no site, and count as runs",
                count - 1
            ),
        };
        sentences.push(format!(
            "{subject} of {site}, which has the same kind of hosts"
        ));
    }
    for (index, _, site) in inferred {
        runs[index]
            .header
            .labels
            .insert(SITE_LABEL.to_owned(), site);
    }
    sentences
}

/// The one site whose runs had this run's CPUs and shared a host with it. A batch system gives each run
/// other hosts, so failing that, it is the one site whose hosts' names differ only in their numbers.
fn site_of_machine<'r>(header: &Header, runs: &'r [Run]) -> Option<&'r str> {
    let spellings: [fn(&str) -> String; 2] = [str::to_owned, without_digits];
    for spell in spellings {
        let ours: HashSet<String> = host_names(header).map(spell).collect();
        let sites = runs
            .iter()
            .map(|run| &run.header)
            .filter(|other| has_same_cpus(header, other))
            .filter(|other| host_names(other).any(|name| ours.contains(&spell(name))))
            .filter_map(Header::site)
            .unique()
            .collect_vec();
        match sites[..] {
            [] => {}
            [site] => return Some(site),
            _ => return None,
        }
    }
    None
}

fn has_same_cpus(one: &Header, other: &Header) -> bool {
    ["host.cpu", "host.topology"]
        .iter()
        .all(|&fact| one.provenance.get(fact) == other.provenance.get(fact))
}

fn host_names(header: &Header) -> impl Iterator<Item = &str> {
    let list = header.provenance.get("host.name");
    list.into_iter().flat_map(|list| list.split("; "))
}

fn without_digits(name: &str) -> String {
    name.replace(|letter: char| letter.is_ascii_digit(), "")
}

/// The baselines that a gate may hold a new run against: those of its own site. Failing those, they are the
/// runs that say neither at which site nor on which hosts they were made, as imported ones do.
pub fn baselines_of_site<'r>(baselines: &'r [Run], new: &Run) -> Vec<&'r Run> {
    let mut found = baselines.iter().collect_vec();
    found.retain(|run| run.header.site() == new.header.site());
    if found.is_empty() {
        let is_of_unknown_origin =
            |run: &&Run| run.header.site().is_none() && host_names(&run.header).next().is_none();
        found.extend(baselines.iter().filter(is_of_unknown_origin));
    }
    found
}

/// If some cells have a site, gives the others the site `none`, so that all can be compared along it.
pub(super) fn name_missing_sites(cells: &mut [CellResult]) {
    if cells.iter().all(|cell| cell.site().is_none()) {
        return;
    }
    for cell in cells {
        if cell.site().is_none() {
            cell.keys.to_mut().set(Key::SITE, NO_SITE);
        }
    }
}

/// Finds the keys of each cell that follow its site.
pub(super) fn find_site_keys(cells: &mut [CellResult]) {
    let with_site = (0..cells.len()).filter(|&index| cells[index].site().is_some());
    let kernels = grouped(with_site, |&index| {
        let cell = &cells[index];
        (cell.runs().next(), cell.site(), cell.keys.kernel())
    });
    for members in kernels {
        let mut values = BTreeMap::new();
        let mut with_several_values = HashSet::new();
        for &index in &members {
            let plan = cells[index].plan;
            for (key, spelling) in open_keys(&cells[index]) {
                let value = plan.keys.get(key);
                if *values.entry((key, spelling)).or_insert(value) != value {
                    with_several_values.insert((key, spelling));
                }
            }
        }
        for index in members {
            let mut keys = open_keys(&cells[index]);
            keys.retain(|key, spelling| !with_several_values.contains(&(*key, *spelling)));
            cells[index].site_keys = keys;
        }
    }
}

/// The settings of a cell whose values its suite left to the site or to the machine.
fn open_keys<'a>(cell: &CellResult<'a>) -> SiteKeys<'a> {
    let plan = cell.plan;
    let mut keys = SiteKeys::new();
    for key in plan.keys.keys() {
        if plan.is_incidental(key) || Key::of(key) == Key::Hosts {
            keys.insert(key, "");
        } else if !is_setting(key) {
            continue;
        } else if let Some(spelling) = plan.from_site.get(key) {
            keys.insert(key, spelling);
        } else if plan.defaulted_keys.contains(key) {
            keys.insert(key, "");
        }
    }
    keys
}

/// Whether a key says how the work is done, and not which work. An algorithm is left out, since a cell that
/// names one always stands beside a cell with the default.
fn is_setting(key: &str) -> bool {
    match Key::of(key) {
        Key::MPI => true,
        Key::Algorithm => false,
        _ => !is_workload_key(key),
    }
}

/// Whether the cells of two sites differ in a key only because their sites do.
pub(super) fn follows_site(key: &str, one: Cell, other: Cell) -> bool {
    match (one.site_keys.get(key), other.site_keys.get(key)) {
        (Some(ours), Some(theirs)) => ours == theirs,
        // One site may set a variable that the other leaves alone.
        (Some(&""), None) => !other.keys.contains_key(key),
        (None, Some(&"")) => !one.keys.contains_key(key),
        _ => false,
    }
}

/// The planned keys in which two cells differ.
pub(super) fn differing_keys<'a>(one: Cell<'a>, other: Cell<'a>) -> Vec<&'a str> {
    let keys = one.plan.keys.keys().merge(other.plan.keys.keys()).dedup();
    keys.map(String::as_str)
        .filter(|&key| !is_run_axis(key) && one.plan.keys.get(key) != other.plan.keys.get(key))
        .collect()
}

/// A clause for each setting in which the compared cells of two sites differ.
pub(super) fn differing_settings(baseline: Cell, new: Cell) -> Vec<String> {
    let mut clauses = Vec::new();
    if let Some(baseline_site) = baseline.site()
        && let Some(new_site) = new.site()
        && baseline_site != new_site
    {
        for key in differing_keys(baseline, new) {
            let [theirs, ours] = [baseline, new].map(|cell| match cell.keys.get(key) {
                Some(value) => value.to_string(),
                None => "not set".to_owned(),
            });
            clauses.push(format!(
                "{key} is {theirs} at {baseline_site} and {ours} at {new_site}"
            ));
        }
    }
    clauses
}

/// Names the `[vars]` among the facts in which two sides differ, if there are any.
pub(super) fn note_on_variables(differences: &[Difference]) -> Option<String> {
    let names = differences
        .iter()
        .filter_map(|fact| fact.key.strip_prefix("var."))
        .join(", ");
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "the sides have other values of these variables, which a program may depend on: {names}"
    ))
}

/// Says what keeps a cell from the most similar of another site's cells. Returns None if that site lacks its kernel.
pub(super) fn why_unpaired<'a>(
    cell: Cell<'a>,
    others: impl IntoIterator<Item = Cell<'a>>,
) -> Option<String> {
    let mut obstacles = Vec::new();
    let of_kernel = others
        .into_iter()
        .filter(|other| other.keys.kernel() == cell.keys.kernel());
    for other in of_kernel.take(MAX_NEIGHBOURS) {
        let mut keys = differing_keys(cell, other);
        keys.retain(|key| !follows_site(key, cell, other));
        obstacles.push((keys, other));
    }
    let (keys, nearest) = obstacles.into_iter().min_by_key(|(keys, _)| keys.len())?;
    let has_several_values = |key: &str| {
        [cell, nearest]
            .iter()
            .any(|side| side.plan.from_site.contains_key(key) && !side.site_keys.contains_key(key))
    };
    if let Some(work) = keys.iter().find(|key| !is_setting(key)) {
        Some(format!(
            "the sites did different work, since {work} differs"
        ))
    } else if let Some(key) = keys.iter().find(|key| has_several_values(key)) {
        Some(format!(
            "a site has several values of {key}, so only equal ones are compared"
        ))
    } else {
        Some(format!("{} differs", keys.first()?))
    }
}

impl CellResult<'_> {
    /// The site at which the cell ran, if its run had one.
    pub fn site(&self) -> Option<&Value> {
        self.keys.get(Key::SITE)
    }

    /// Whether the cell's site, and not its suite, chose its one value of a setting.
    pub fn leaves_to_site(&self, key: &str) -> bool {
        self.site_keys.contains_key(key)
    }
}
