//! Rules on results that seem to describe a network, but do not.

use super::{Subject, Symptom};
use crate::analysis::series_value;
use crate::base::machine::LOOPBACK;
use crate::base::text::units::{number, plural, quantity, size};
use crate::model::axes::{Route, Transport};
use crate::model::{CATALOG, Header, KernelInfo, Key, Observation, TrafficKind};

/// A bandwidth may exceed the link's speed by this factor, since a switch or a socket can absorb a burst.
const MAX_BURST_FACTOR: f64 = 1.1;

/// The interface that the cell's `transport` names.
fn named_interface<'a>(subject: &'a Subject) -> Option<&'a str> {
    match &subject.settings.transport {
        Transport::Tcp(interface) | Transport::Ipoib(interface) => interface.as_deref(),
        _ => None,
    }
}

/// Finds traffic that crossed the loopback interface although the user did not ask for that.
pub fn loopback(subject: &Subject) -> Option<Symptom> {
    let interface = named_interface(subject);
    let is_intended = match interface {
        Some(interface) => interface == LOOPBACK,
        None => compares_all_with_shm(subject.header),
    };
    if is_intended {
        return None;
    }
    for observed in subject.observations() {
        if let [traffic] = &observed.traffic[..]
            && Route::of(traffic).is_loopback()
        {
            return Some(Symptom {
                severity: if interface.is_some() { 1.0 } else { 0.0 },
                round: None,
                text: format!(
                    "the {} were all on {}, so the {} sent to test the way crossed the loopback interface and no \
                     network. The results describe this host's TCP stack.",
                    plural(observed.ranks.len(), "rank"),
                    observed.ranks.first().map_or("one host", |rank| &rank.host),
                    size(traffic.sent)
                ),
                next_step: "To measure a network, name two hosts under [launch]. If loopback is meant, write \"tcp:lo\".",
            });
        }
    }
    None
}

/// Whether the run compares all its cells with shared memory, and so is meant to be about one host.
fn compares_all_with_shm(header: &Header) -> bool {
    header.compare.iter().any(|spec| {
        Key::of(&spec.axis) == Key::TRANSPORT
            && spec.baseline == "shm".into()
            && spec.filter.is_empty()
    })
}

/// Finds a library that was free to choose, and took TCP between hosts that have RDMA devices.
pub fn tcp_fallback(subject: &Subject) -> Option<Symptom> {
    let transport = &subject.settings.transport;
    let fallback = subject
        .observations()
        .find_map(|observed| transport.fallback_on_tcp(observed, &subject.header.hosts))?;
    Some(Symptom {
        severity: 0.0,
        round: None,
        text: format!("{fallback}."),
        next_step: "`mpitrial doctor --launch` tries each transport. If TCP is meant, write transport = \"tcp\".",
    })
}

/// Finds a bandwidth that the cell's link cannot have carried.
pub fn above_link_speed(subject: &Subject) -> Option<Symptom> {
    let kernel = subject.header.kernel_of(subject.cell)?;
    if kernel.traffic == TrafficKind::None {
        return None;
    }
    let observed = subject.observations().next()?;
    // Where ranks both share hosts and span them, some traffic rightly avoids the link.
    if observed.traffic.len() != 1 {
        return None;
    }
    let interface = used_interface(observed).or(named_interface(subject))?;
    let speed = link_speed(subject.header, interface)?;
    let links = parallel_links(kernel, observed);
    let (message_size, bandwidth) = peak_bandwidth(subject, kernel)?;
    let is_too_fast = bandwidth > MAX_BURST_FACTOR * speed * links as f64;
    if !is_too_fast {
        return None;
    }
    Some(Symptom {
        severity: bandwidth / speed,
        round: None,
        text: format!(
            "the bandwidth at {} reached {}, which is {} times the {} that {interface} can carry.",
            size(message_size),
            quantity(bandwidth, "B/s"),
            number(bandwidth / speed),
            quantity(speed, "B/s")
        ),
        next_step: "The data did not cross that link, or the link is virtual. See the evidence for hosts and transport.",
    })
}

/// The interface that carried a launch's TCP traffic between hosts, if there was exactly one.
fn used_interface(observed: &Observation) -> Option<&str> {
    for traffic in &observed.traffic {
        if traffic.between_hosts
            && let Route::Tcp(interfaces) = Route::of(traffic)
            && interfaces.len() == 1
        {
            return Some(interfaces[0]);
        }
    }
    None
}

/// The greatest speed that any host reports for an interface of this name, in bytes a second.
fn link_speed(header: &Header, name: &str) -> Option<f64> {
    header
        .hosts
        .iter()
        .flat_map(|host| &host.interfaces)
        .filter(|interface| interface.name == name)
        .filter_map(|interface| interface.speed)
        .reduce(f64::max)
}

/// How many links can carry the kernel's traffic at once. Each direction counts as a link.
fn parallel_links(kernel: &KernelInfo, observed: &Observation) -> usize {
    // A run of format 1 does not record the kind of traffic, even for a bundled kernel, so the catalog comes first.
    let declared = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .find(|bundled| bundled.name == kernel.name)
        .unwrap_or(kernel);
    if observed.ranks.len() == 2 && declared.traffic == TrafficKind::OneWay {
        1
    } else {
        observed.hosts.len().max(2)
    }
}

/// The message size at which any launch had the greatest bandwidth, and that bandwidth.
fn peak_bandwidth(subject: &Subject, kernel: &KernelInfo) -> Option<(u64, f64)> {
    let mut bandwidths = Vec::new();
    for measurement in subject.launches.iter().flat_map(|launch| &launch.sizes) {
        for series in &measurement.series {
            if is_bandwidth(kernel, &series.metric)
                && let Some(value) = series_value(measurement, series, subject.cell.statistic)
            {
                bandwidths.push((measurement.size, value));
            }
        }
    }
    bandwidths
        .into_iter()
        .max_by(|(_, a), (_, b)| a.total_cmp(b))
}

fn is_bandwidth(kernel: &KernelInfo, name: &str) -> bool {
    kernel
        .metrics
        .iter()
        .any(|metric| metric.name == name && metric.unit == "B/s")
}
