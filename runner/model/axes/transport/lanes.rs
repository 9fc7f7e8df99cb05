//! Judges the lanes that UCX chose for the test messages against the label.
//!
//! The test messages are long, and UCX may give short ones another lane. It may also keep further
//! lanes for still longer ones.

use super::check::{judge_route, names_subnet, role_of};
use super::route::Route;
use crate::model::Observation;
use crate::model::Standing::{Confirmed, Contradicted};
use crate::model::axes::evidence::{confirmed, contradicted, unchecked, worst};
use crate::model::axes::{Claims, Evidence, Transport};

/// The detail is empty unless a lane does not fit the label.
pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    let transport = &claims.settings.transport;
    let allows_any_lane = matches!(
        transport,
        Transport::Default | Transport::Ucx(None) | Transport::Ofi(_)
    );
    // A subnet cannot be compared with a lane's interface.
    if allows_any_lane || names_subnet(transport) {
        return confirmed("");
    }
    let mut objections = Vec::new();
    for traffic in &observed.traffic {
        for lane in &traffic.devices.lanes {
            let Some(route) = Route::of_lane(lane) else {
                continue;
            };
            let standing = judge_route(claims, traffic, &route, role_of(traffic, observed));
            if standing == Contradicted && lane.for_short_messages {
                objections.push(contradicted(format!(
                    "but UCX chose {lane} for short messages"
                )));
            } else if standing != Confirmed {
                objections.push(unchecked(format!("but UCX may also use {lane}")));
            }
        }
    }
    worst(objections).unwrap_or_else(|| confirmed(""))
}
