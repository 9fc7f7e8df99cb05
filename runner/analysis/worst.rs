//! The worst pair and the worst host of a launch, which a limit may bound in place of the whole.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{
    Attachments, Better, Extremes, Header, Launch, LaunchPart, Measurement, MetricInfo, Series,
};

/// The name of a pair or a host, with its value.
type Named = (String, f64);

/// Finds the lowest and the highest pair or host of a launch, for each limit that asks for them. They are
/// stored with the launch, so that a baseline keeps them without keeping all its pairs.
pub fn extremes(header: &Header, launch: &Launch, attachments: &Attachments) -> Vec<Extremes> {
    let Some(kernel) = header.kernel_of(&header.cells[launch.cell]) else {
        return Vec::new();
    };
    let hosts: Vec<&str> = launch
        .observed
        .iter()
        .flat_map(|observed| &observed.ranks)
        .map(|rank| rank.host.as_str())
        .collect();
    let mut all = Vec::new();
    for info in &kernel.metrics {
        for part in [LaunchPart::Pair, LaunchPart::Host] {
            let mut limits = header.limits.iter();
            if !limits.any(|limit| limit.metric == info.name && limit.worst == Some(part)) {
                continue;
            }
            for measurement in &launch.sizes {
                let found = match part {
                    LaunchPart::Pair => {
                        extreme_pairs(attachments, measurement.size, &info.name, &hosts)
                    }
                    LaunchPart::Host => extreme_hosts(measurement, info, &hosts),
                };
                if let Some((lowest, highest)) = found {
                    all.push(Extremes {
                        size: measurement.size,
                        metric: info.name.clone(),
                        part,
                        lowest,
                        highest,
                    });
                }
            }
        }
    }
    all
}

/// The pairs of ranks with the lowest and the highest value. `hosts` has the host of each rank.
fn extreme_pairs(
    attachments: &Attachments,
    size: u64,
    metric: &str,
    hosts: &[&str],
) -> Option<(Named, Named)> {
    let rows = attachments
        .pairs
        .iter()
        .filter(|row| row.size == size && row.metric == metric);
    let values = rows.flat_map(|row| {
        let from = row.from as usize;
        let receivers = row.to.iter().enumerate();
        receivers.filter_map(move |(to, &value)| Some(((from, to), value?)))
    });
    lowest_and_highest(values, |(from, to)| {
        format!("{} to {}", rank_name(from, hosts), rank_name(to, hosts))
    })
}

/// The hosts with the lowest and the highest value. `hosts` has the host of each rank.
fn extreme_hosts(
    measurement: &Measurement,
    info: &MetricInfo,
    hosts: &[&str],
) -> Option<(Named, Named)> {
    let values = measurement
        .series
        .iter()
        .filter(|series| series.metric == info.name)
        .flat_map(|series| by_host(series, info.better, hosts));
    lowest_and_highest(values, str::to_owned)
}

fn rank_name(rank: usize, hosts: &[&str]) -> String {
    match hosts.get(rank) {
        Some(host) => format!("rank {rank} ({host})"),
        None => format!("rank {rank}"),
    }
}

/// Picks the first lowest and the last highest value, and names only these two.
fn lowest_and_highest<K: Copy>(
    values: impl Iterator<Item = (K, f64)>,
    name: impl Fn(K) -> String,
) -> Option<(Named, Named)> {
    let ((lowest_key, lowest), (highest_key, highest)) = values
        .minmax_by(|(_, one), (_, other)| one.total_cmp(other))
        .into_option()?;
    Some(((name(lowest_key), lowest), (name(highest_key), highest)))
}

/// Returns each host's value. For a bandwidth or rate that is a total, that is the sum over the host's
/// threads. Otherwise it is the value of its worst thread. `hosts` has the host of each rank.
pub fn by_host<H: Ord + Copy>(series: &Series, better: Better, hosts: &[H]) -> BTreeMap<H, f64> {
    let combine: fn(f64, f64) -> f64 = match better {
        _ if series.per_time.is_some() => |sum, more| sum + more,
        Better::Lower => f64::max,
        Better::Higher => f64::min,
    };
    let threads_per_rank = (series.by_thread.len() / hosts.len().max(1)).max(1);
    let mut values = BTreeMap::new();
    for (host, threads) in hosts.iter().zip(series.by_thread.chunks(threads_per_rank)) {
        for &value in threads.iter().flatten() {
            values
                .entry(*host)
                .and_modify(|known| *known = combine(*known, value))
                .or_insert(value);
        }
    }
    values
}
