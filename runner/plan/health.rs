//! Whether a plan's cells are tests that `health` can launch on all hosts at once.

use itertools::Itertools;
use miette::{Result, bail};

use super::{Cell, Plan};
use crate::kit::Origin;
use crate::model::{CheckedHost, Health, HealthTest, ORDER_KEY, TrafficKind};

impl Plan {
    /// What was asked for, with this plan's hosts and tests.
    pub fn health(&self, asked: &Health) -> Result<Health> {
        if !self.limits.is_empty() || !self.compare.is_empty() {
            bail!(
                help = "remove them, or use `mpitrial run`",
                "`health` takes no [compare] and no [[limit]]"
            );
        }
        let tests: Vec<_> = self
            .cells
            .iter()
            .zip(0..)
            .map(|(cell, index)| test(cell, index))
            .try_collect()?;
        let kernels = tests
            .iter()
            .map(|test| (&self.cells[test.cell].kernel.name, test.is_between_hosts));
        if let Some((kernel, _)) = kernels.duplicates().next() {
            bail!(
                help = "give each key one value",
                "`health` takes one cell for each test, and {kernel} has several"
            );
        }
        if let Some(reason) = self.cells[0]
            .skip
            .as_ref()
            .filter(|_| self.runnable().next().is_none())
        {
            bail!("no test can run here: {reason}");
        }

        let own_name = |place: usize| self.hosts.seen.get(place).filter(|_| self.hosts.probed);
        let found = self
            .hosts
            .names()
            .into_iter()
            .zip(0..)
            .map(|(name, place)| CheckedHost {
                name: name.to_owned(),
                own_name: own_name(place).map(|info| info.name.clone()),
                place,
            });
        let lost = self.hosts.lost.iter().flatten();
        let lost = lost.map(|(name, _)| CheckedHost {
            name: name.clone(),
            ..CheckedHost::default()
        });
        let hosts = found
            .chain(lost)
            .sorted_by_cached_key(|host| by_number(&host.name))
            .collect_vec();
        let switch = |host: &CheckedHost| {
            let name = host.name.rsplit('@').next()?.to_ascii_lowercase();
            let switch = asked
                .switches
                .get(&name)
                .or(asked.switches.get(name.split('.').next()?))?;
            Some((host.name.clone(), switch.clone()))
        };
        if let Some(host) = hosts.iter().find(|host| switch(host).is_none())
            && !asked.switches.is_empty()
            && !self.hosts.unnamed
        {
            bail!(
                help = "add it, or leave out --topology",
                "the topology has no switch for {}",
                host.name
            );
        }
        let switches = hosts.iter().filter_map(switch).collect();
        let mut health = Health {
            hosts,
            switches,
            tests,
            margin: asked.margin,
            ..Health::default()
        };
        self.note_lost_hosts(&mut health)?;
        Ok(health)
    }

    /// Also for a resume, which may find that more hosts have gone.
    pub fn note_lost_hosts(&self, health: &mut Health) -> Result<()> {
        let present = std::collections::HashSet::<&str>::from_iter(self.hosts.names());
        for host in health.live().collect_vec() {
            let name = &health.hosts[host].name;
            match self
                .hosts
                .lost
                .iter()
                .flatten()
                .find(|(lost, _)| lost == name)
            {
                Some((_, cause)) => _ = health.unreachable.insert(host, cause.clone()),
                None if present.contains(name.as_str()) => {}
                None => bail!(
                    help = "resume it on the same hosts, or start a new run",
                    "cannot resume: {name} is not among the hosts now"
                ),
            }
        }
        Ok(())
    }
}

fn test(cell: &Cell, index: usize) -> Result<HealthTest> {
    let (name, info, ranks) = (&cell.kernel.name, &cell.kernel.info, cell.settings.ranks.0);
    let keeps_to_pairs = cell.keys().any(|key| key.to_string() == ORDER_KEY);
    let is_alone =
        info.traffic == TrafficKind::None && !matches!(cell.kernel.origin, Origin::Program(..));
    let is_between_hosts = match cell.settings.ranks_per_host.0 {
        _ if cell.hosts.is_some() => {
            bail!(
                help = "name the hosts with `--set launch.hosts=...`",
                "`health` picks each cell's hosts itself"
            )
        }
        Some(each) if each == ranks && (is_alone || (keeps_to_pairs && ranks % 2 == 0)) => false,
        Some(1) if ranks == 2 && keeps_to_pairs => true,
        _ => bail!(
            help = "a test is `links` on one host or two, or a kernel that sends nothing, with `ranks` equal to `ranks_per_host`",
            "{name} with these ranks is no test of one host or one pair"
        ),
    };
    if info.calibrates && cell.measure.work.is_none() {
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
    Ok(HealthTest {
        cell: index,
        is_between_hosts,
        ranks_per_host: if is_between_hosts { 1 } else { ranks },
        rounds: cell.measure.rounds,
        timeout: cell.measure.timeout,
    })
}

/// Sorts `n9` before `n10`.
fn by_number(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name
        .as_bytes()
        .chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    parts
        .map(|part| {
            (
                if part[0].is_ascii_digit() {
                    part.len()
                } else {
                    0
                },
                part.to_vec(),
            )
        })
        .collect()
}
