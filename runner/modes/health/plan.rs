//! A plan as the input of `mpitrial health`: its hosts, and its cells as tests that can be launched
//! on all hosts at once.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use miette::{Result, bail};

use crate::model::TrafficKind;
use crate::modes::health::{CheckedHost, Health, HealthTest, ORDER_KEY};
use crate::suite::Origin;
use crate::suite::plan::{Plan, PlannedCell};

/// Completes the health check that was asked for with this plan's hosts and tests.
pub fn complete(plan: &Plan, asked: &Health) -> Result<Health> {
    if !plan.limits.is_empty() || !plan.compare.is_empty() {
        bail!(
            help = "remove them, or use `mpitrial run`",
            "`health` takes no [compare] and no [[limit]]"
        );
    }
    let tests = health_tests(plan)?;
    let hosts = checked_hosts(plan);
    let switches = switches_of(plan, &hosts, &asked.switches)?;
    let mut health = Health {
        hosts,
        switches,
        tests,
        margin: asked.margin,
        ..Health::default()
    };
    note_lost_hosts(plan, &mut health)?;
    Ok(health)
}

/// One test for each cell.
fn health_tests(plan: &Plan) -> Result<Vec<HealthTest>> {
    let mut tests = Vec::new();
    for (index, cell) in plan.cells.iter().enumerate() {
        tests.push(health_test(cell, index)?);
    }
    let mut seen = HashSet::new();
    for test in &tests {
        let kernel = &plan.cells[test.cell].kernel.name;
        if !seen.insert((kernel, test.is_between_hosts)) {
            bail!(
                help = "give each key one value",
                "`health` takes one cell for each test, and {kernel} has several"
            );
        }
    }
    if plan.runnable().next().is_none()
        && let Some(reason) = &plan.cells[0].skip
    {
        bail!("no test can run here: {reason}");
    }
    Ok(tests)
}

/// All hosts, including those that did not answer, in the natural order of their names.
fn checked_hosts(plan: &Plan) -> Vec<CheckedHost> {
    let mut hosts = Vec::new();
    for (place, name) in plan.hosts.names().into_iter().enumerate() {
        let own_name = match plan.hosts.seen.get(place) {
            Some(info) if plan.hosts.probed => Some(info.name.clone()),
            _ => None,
        };
        hosts.push(CheckedHost {
            name: name.to_owned(),
            own_name,
            place,
        });
    }
    for (name, _) in plan.hosts.lost.iter().flatten() {
        hosts.push(CheckedHost {
            name: name.clone(),
            ..CheckedHost::default()
        });
    }
    hosts.sort_by_cached_key(|host| natural_sort_key(&host.name));
    hosts
}

/// Each host's switch. A topology must have every host, once the hosts' names are known.
fn switches_of(
    plan: &Plan,
    hosts: &[CheckedHost],
    topology: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let mut switches = BTreeMap::new();
    for host in hosts {
        if let Some(switch) = find_switch(&host.name, topology) {
            switches.insert(host.name.clone(), switch.clone());
        } else if !topology.is_empty() && !plan.hosts.unnamed {
            bail!(
                help = "add it, or leave out --topology",
                "the topology has no switch for {}",
                host.name
            );
        }
    }
    Ok(switches)
}

/// Marks the hosts that did not answer as unreachable. A resumed run does this again, since
/// more hosts may have gone by then.
pub fn note_lost_hosts(plan: &Plan, health: &mut Health) -> Result<()> {
    let present: HashSet<&str> = plan.hosts.names().into_iter().collect();
    let lost = plan.hosts.lost.as_deref().unwrap_or_default();
    for host in health.live().collect_vec() {
        let name = &health.hosts[host].name;
        if let Some((_, cause)) = lost.iter().find(|(lost, _)| lost == name) {
            health.unreachable.insert(host, cause.clone());
        } else if !present.contains(name.as_str()) {
            bail!(
                help = "resume it on the same hosts, or start a new run",
                "cannot resume: {name} is not among the hosts now"
            );
        }
    }
    Ok(())
}

/// Looks a host up without any `user@`: first by its full name, then by its name without the
/// domain.
fn find_switch<'t>(host: &str, topology: &'t BTreeMap<String, String>) -> Option<&'t String> {
    let full_name = host.rsplit('@').next()?.to_ascii_lowercase();
    let short_name = full_name.split('.').next()?;
    topology.get(&full_name).or(topology.get(short_name))
}

/// The test that the cell at `index` stands for, or an error if the cell cannot be one.
fn health_test(cell: &PlannedCell, index: usize) -> Result<HealthTest> {
    let name = &cell.kernel.name;
    if cell.hosts.is_some() {
        bail!(
            help = "name the hosts with `--set launch.hosts=...`",
            "`health` picks each cell's hosts itself"
        );
    }
    let is_between_hosts = is_between_hosts(cell)?;
    if cell.kernel.info.calibrates && cell.measure.work.is_none() {
        bail!(
            help = "pin it with `measure.work`",
            "{name} would calibrate its work on one host"
        );
    }
    if cell.sizes.len() > 1 {
        bail!(
            help = "give it one size",
            "a test has one size, and {name} has {}",
            cell.sizes.len()
        );
    }
    if !cell.measure.observe.evidence {
        bail!(
            help = "remove `evidence = false`",
            "`health` must see which host each rank was on"
        );
    }
    let ranks = cell.settings.ranks.0;
    Ok(HealthTest {
        cell: index,
        is_between_hosts,
        ranks_per_host: if is_between_hosts { 1 } else { ranks },
        rounds: cell.measure.rounds,
        timeout: cell.measure.timeout,
    })
}

/// Whether a cell tests a pair of hosts rather than one host. It is an error if it does neither.
fn is_between_hosts(cell: &PlannedCell) -> Result<bool> {
    let kernel = &cell.kernel;
    let ranks = cell.settings.ranks.0;
    let ranks_per_host = cell.settings.ranks_per_host.0;
    let sends_in_pairs = cell.keys().any(|key| key.stored_key() == ORDER_KEY);
    let sends_nothing =
        kernel.info.traffic == TrafficKind::None && !matches!(kernel.origin, Origin::Program(..));

    let stays_on_host = sends_nothing || (sends_in_pairs && ranks.is_multiple_of(2));
    if ranks_per_host == Some(ranks) && stays_on_host {
        return Ok(false);
    }
    if ranks_per_host == Some(1) && ranks == 2 && sends_in_pairs {
        return Ok(true);
    }
    bail!(
        help = "a test is `links` on one host or two, or a kernel that sends nothing, with `ranks` equal to `ranks_per_host`",
        "{} with these ranks is no test of one host or one pair",
        kernel.name
    )
}

/// A key that sorts `n9` before `n10`: runs of digits are compared by their length first.
fn natural_sort_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name
        .as_bytes()
        .chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let mut key = Vec::new();
    for run in runs {
        let digits = if run[0].is_ascii_digit() {
            run.len()
        } else {
            0
        };
        key.push((digits, run.to_vec()));
    }
    key
}
