//! Checks whether a program's own traffic took the way that the test messages did.
//!
//! A library may send one-sided calls or collectives by another way than messages. The program's calls are not
//! watched, so a sign of that leaves `transport` unchecked, and never contradicts it.

use crate::base::text::units;
use crate::model::axes::{Claims, Layers, Route, Transport, doubts_about_rdma};
use crate::model::{Key, Launch, Observation, Standing};

/// A launcher sends fewer bytes than this to each rank by TCP, so any further bytes come from the program.
const MAX_LAUNCHER_BYTES_PER_RANK: u64 = 64 << 10;

/// Adds to the check of `transport` what is known of the program's own traffic.
pub fn weigh_own_traffic(launch: &mut Launch, claims: &Claims) {
    let Some(observed) = &launch.observed else {
        return;
    };
    let Some(check) = launch
        .evidence
        .iter_mut()
        .find(|check| Key::of(&check.label) == Key::TRANSPORT)
    else {
        return;
    };
    let mut doubts = Vec::new();
    let received: Option<u64> = observed.ranks.iter().map(|rank| rank.tcp_received).sum();
    if let Some(received) = received {
        let amount = units::quantity(received as f64, "B");
        let text = format!("the program itself received {amount} by TCP");
        if has_tested_tcp(observed) {
            check.detail += &format!("; {text}");
        } else if received > MAX_LAUNCHER_BYTES_PER_RANK * observed.ranks.len() as u64 {
            doubts.push(text);
        }
    }
    doubts.extend(doubts_about_rdma(claims, observed));
    let transport = &claims.settings.transport;
    if !matches!(transport, Transport::Default | Transport::Shm) {
        for shortcut in shortcuts(observed, claims) {
            launch.warnings.push(format!(
                "the program's traffic may have bypassed {transport}: {shortcut}"
            ));
            doubts.push(shortcut);
        }
    }
    for doubt in doubts {
        check.standing = check.standing.max(Standing::Unchecked);
        check.detail += &format!("; but {doubt}");
    }
}

/// Whether any of the test messages went by TCP.
fn has_tested_tcp(observed: &Observation) -> bool {
    observed
        .traffic
        .iter()
        .any(|test| matches!(Route::of(test), Route::Tcp(_) | Route::PartlyTcp(_)))
}

/// The ways through shared memory that the program may have taken.
fn shortcuts(observed: &Observation, claims: &Claims) -> Vec<String> {
    let mut shortcuts = Vec::new();
    if observed.window_within_host && !treats_ranks_as_remote(observed, claims) {
        shortcuts.push(
            "it made a window, which the ranks of a host may reach through shared memory"
                .to_owned(),
        );
    }
    if let Some(first) = observed.collectives_off_network.first() {
        shortcuts.push(format!(
            "within a host, collectives such as {first} go through shared memory"
        ));
    }
    shortcuts
}

/// Whether the library took each rank for the only one on its host.
fn treats_ranks_as_remote(observed: &Observation, claims: &Claims) -> bool {
    let layers = Layers(observed.layers.as_deref().unwrap_or_default());
    (claims.behaviour.treats_ranks_as_remote)(&claims.library.version, &layers)
}
