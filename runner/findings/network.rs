//! Numbers that look like a network's, and are not.

use super::{Subject, Symptom};
use crate::analysis::series_value;
use crate::model::{CATALOG, CompareSpec, LOOPBACK, Observation, TrafficKind};
use crate::settings::{Route, Transport};
use crate::text::units::{number, plural, quantity, size};

/// The interface that the cell's `transport` names.
fn named_interface<'a>(subject: &'a Subject) -> Option<&'a str> {
    match &subject.settings.transport {
        Transport::Tcp(interface) | Transport::Ipoib(interface) => interface.as_deref(),
        _ => None,
    }
}

pub fn loopback(subject: &Subject) -> Option<Symptom> {
    // A run that holds all its cells against shared memory asks about one host.
    let is_against_shm = |spec: &CompareSpec| {
        spec.axis == "transport" && spec.baseline == "shm".into() && spec.filter.is_empty()
    };
    let is_meant = match named_interface(subject) {
        Some(interface) => interface == LOOPBACK,
        None => subject.header.compare.iter().any(is_against_shm),
    };
    if is_meant {
        return None;
    }
    subject.observations().find_map(|observed| {
        let [traffic] = &observed.traffic[..] else { return None };
        Route::of(traffic).is_loopback().then(|| Symptom {
            severity: f64::from(named_interface(subject).is_some()),
            round: None,
            text: format!(
                "the {} were all on {}, so the {} sent to test the way crossed the loopback interface and no \
                 network. The results describe this host's TCP stack.",
                plural(observed.ranks.len(), "rank"),
                observed.ranks.first().map_or("one host", |rank| &rank.host),
                size(traffic.sent)
            ),
            next_step: "To measure a network, name two hosts under [launch]. If loopback is meant, write \"tcp:lo\".",
        })
    })
}

/// The name and speed of the link that the cell used, or claims to have used.
fn link<'a>(subject: &'a Subject, observed: &'a Observation) -> Option<(&'a str, f64)> {
    let used = observed
        .traffic
        .iter()
        .filter(|traffic| traffic.between_hosts)
        .find_map(|traffic| match Route::of(traffic) {
            Route::Tcp(interfaces) if interfaces.len() == 1 => Some(interfaces[0]),
            _ => None,
        });
    let name = used.or(named_interface(subject))?;
    let interfaces = subject
        .header
        .hosts
        .iter()
        .flat_map(|host| &host.interfaces);
    let speeds = interfaces
        .filter(|interface| interface.name == name)
        .filter_map(|interface| interface.speed);
    Some((name, speeds.reduce(f64::max)?))
}

pub fn above_link_speed(subject: &Subject) -> Option<Symptom> {
    /// Room for a burst that a switch or a socket absorbed.
    const SLACK: f64 = 1.1;
    let kernel = subject
        .header
        .kernel_of(subject.cell)
        .filter(|kernel| kernel.traffic != TrafficKind::None)?;
    let observed = subject.observations().next()?;
    // Where ranks both share hosts and span them, some traffic rightly avoids the link.
    let (name, speed) = link(subject, observed).filter(|_| observed.traffic.len() == 1)?;
    // A run of format 1 does not record it, even for a bundled kernel.
    let mut bundled = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    let declared = bundled
        .find(|known| known.name == kernel.name)
        .unwrap_or(kernel);
    let one_way = observed.ranks.len() == 2 && declared.traffic == TrafficKind::OneWay;
    let links = if one_way {
        1
    } else {
        observed.hosts.len().max(2)
    };
    let is_bandwidth = |name: &str| {
        kernel
            .metrics
            .iter()
            .any(|metric| metric.name == name && metric.unit == "B/s")
    };
    let measurements = subject.launches.iter().flat_map(|launch| &launch.sizes);
    let values = measurements.flat_map(|measured| {
        let bandwidths = measured
            .series
            .iter()
            .filter(|series| is_bandwidth(&series.metric));
        bandwidths.filter_map(|series| {
            Some((
                series_value(measured, series, subject.cell.statistic)?,
                measured.size,
            ))
        })
    });
    let (bandwidth, at) = values.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (bandwidth > SLACK * speed * links as f64).then(|| Symptom {
        severity: bandwidth / speed,
        round: None,
        text: format!(
            "the bandwidth at {} reached {}, which is {} times the {} that {name} can carry.",
            size(at),
            quantity(bandwidth, "B/s"),
            number(bandwidth / speed),
            quantity(speed, "B/s")
        ),
        next_step: "The data did not cross that link, or the link is virtual. See the evidence for hosts and transport.",
    })
}
