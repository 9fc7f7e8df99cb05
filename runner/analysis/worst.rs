//! The worst pair and the worst host of a launch, which a limit may bound in place of the whole.

use std::collections::BTreeMap;

use crate::model::{Attachments, Better, Extremes, Header, Launch, Part, Series};

/// For the limits that ask. They are stored with the launch, so that a baseline keeps them without its pairs.
pub fn extremes(header: &Header, launch: &Launch, side: &Attachments) -> Vec<Extremes> {
    let cell = &header.cells[launch.cell];
    let hosts = launch
        .observed
        .iter()
        .flat_map(|observed| &observed.ranks)
        .map(|rank| rank.host.as_str());
    let hosts = Vec::from_iter(hosts);
    let name = |rank: usize| match hosts.get(rank) {
        Some(host) => format!("rank {rank} ({host})"),
        None => format!("rank {rank}"),
    };
    let mut all = Vec::new();
    for info in header
        .kernel_of(cell)
        .iter()
        .flat_map(|kernel| &kernel.metrics)
    {
        let is_wanted = |part: &Part| {
            header
                .limits
                .iter()
                .any(|limit| limit.metric == info.name && limit.worst == Some(*part))
        };
        for part in [Part::Pair, Part::Host].into_iter().filter(is_wanted) {
            for measurement in &launch.sizes {
                let (size, metric) = (measurement.size, info.name.clone());
                let ends = match part {
                    Part::Pair => {
                        let rows = side
                            .pairs
                            .iter()
                            .filter(|row| row.size == size && row.metric == metric);
                        let values = rows.flat_map(|row| {
                            let known = row.to.iter().enumerate();
                            known.filter_map(|(to, value)| {
                                Some(((row.from as usize, to), (*value)?))
                            })
                        });
                        ends(values, |(from, to)| {
                            format!("{} to {}", name(from), name(to))
                        })
                    }
                    Part::Host => {
                        let series = measurement
                            .series
                            .iter()
                            .filter(|series| series.metric == metric);
                        ends(
                            series.flat_map(|series| by_host(series, info.better, &hosts)),
                            str::to_owned,
                        )
                    }
                };
                all.extend(ends.map(|[lowest, highest]| Extremes {
                    size,
                    metric,
                    part,
                    lowest,
                    highest,
                }));
            }
        }
    }
    all
}

fn ends<K: Copy>(
    values: impl Iterator<Item = (K, f64)>,
    name: impl Fn(K) -> String,
) -> Option<[(String, f64); 2]> {
    let ends = itertools::Itertools::minmax_by(values, |one, other| one.1.total_cmp(&other.1))
        .into_option()?;
    Some([ends.0, ends.1].map(|(key, value)| (name(key), value)))
}

/// A host's value: the sum over its threads for a bandwidth or rate that is a total, and otherwise its worst
/// thread's. `hosts` has the host of each rank.
pub(super) fn by_host<H: Ord + Copy>(
    series: &Series,
    better: Better,
    hosts: &[H],
) -> BTreeMap<H, f64> {
    let join = match better {
        _ if series.per_time.is_some() => |sum, more| sum + more,
        Better::Lower => f64::max,
        Better::Higher => f64::min,
    };
    let threads = (series.by_thread.len() / hosts.len().max(1)).max(1);
    let mut values = BTreeMap::new();
    for (host, own) in hosts.iter().zip(series.by_thread.chunks(threads)) {
        for &value in own.iter().flatten() {
            values
                .entry(*host)
                .and_modify(|known| *known = join(*known, value))
                .or_insert(value);
        }
    }
    values
}
