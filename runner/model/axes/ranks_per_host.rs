//! The `ranks_per_host` axis: how the ranks are divided among the hosts.

use super::evidence::{confirmed, contradicted, unchecked};
use super::hosts::{planned_counts, ranks_by_host};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting, parse_count};
use crate::base::text::Problem;
use crate::base::text::units::abbreviated_list;
use crate::model::{Observation, Value};

/// The number of ranks on each host. With `None`, ranks are dealt to the hosts in turn.
#[derive(Debug, Clone, Copy, Default)]
pub struct RanksPerHost(pub Option<u32>);

impl Setting for RanksPerHost {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Count(1),
            description: "A number, or a term in cores and hosts.",
            meanings: Meanings::Obvious,
            is_workload: true,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<RanksPerHost, Problem> {
        Ok(RanksPerHost(Some(parse_count(text)?)))
    }

    fn value(&self) -> Option<Value> {
        self.0.map(Value::from)
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        let hosts = ranks_by_host(observed);
        let per_host = hosts
            .iter()
            .map(|(name, ranks)| format!("{ranks} on {name}"));
        let detail = abbreviated_list(per_host);
        let mut counts: Vec<u32> = hosts.into_values().collect();
        counts.sort_unstable();
        let planned = planned_counts(claims);
        if planned.is_empty() {
            unchecked(detail)
        } else if planned == counts {
            confirmed(detail)
        } else {
            let planned = abbreviated_list(planned.iter().map(u32::to_string));
            contradicted(format!("{detail}; planned: {planned}"))
        }
    }
}
