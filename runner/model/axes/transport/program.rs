//! Finds signs that an existing program's RDMA traffic took another path than the test messages did.

use super::check::{TrafficRole, judge_route};
use super::route::{Route, hides_collectives};
use crate::base::machine::{RdmaPath, RdmaService};
use crate::model::Observation;
use crate::model::Standing::Contradicted;
use crate::model::axes::{Claims, Transport};

/// The reasons for which a program's `transport` must stay unchecked, as far as they concern RDMA.
pub fn doubts_about_rdma(claims: &Claims, observed: &Observation) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Some(path) = stray_connection(claims, observed) {
        doubts.push(format!("the program also had RDMA connections over {path}"));
    }
    let is_default = claims.settings.transport == Transport::Default;
    if !is_default && observed.traffic.iter().any(hides_collectives) {
        doubts
            .push("within a host, its collectives may go through shared memory unseen".to_owned());
    }
    doubts
}

/// A path on which the ranks had RDMA connections although the label does not allow it. Libraries connect
/// only when they have something to send, so some traffic has taken that path.
fn stray_connection<'a>(claims: &Claims, observed: &'a Observation) -> Option<&'a RdmaPath> {
    for traffic in &observed.traffic {
        for counted in &traffic.devices.queue_pairs {
            let route = Route::Rdma(vec![counted.path.clone()]);
            let standing = judge_route(claims, traffic, &route, TrafficRole::Main);
            if counted.path.service == Some(RdmaService::Rc) && standing == Contradicted {
                return Some(&counted.path);
            }
        }
    }
    None
}
