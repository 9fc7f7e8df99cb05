//! `ranks_per_host`. Without it, ranks are dealt to the hosts in turn.

use super::evidence::{confirmed, contradicted, unchecked};
use super::hosts::{planned, ranks_by_host};
use super::{Claims, Evidence, Form, Setting, count};
use crate::model::{Observation, Value};
use crate::text::Problem;
use crate::text::units::some_of;

#[derive(Debug, Clone, Copy, Default)]
pub struct RanksPerHost(pub Option<u32>);

impl Setting for RanksPerHost {
    fn form() -> (Form, &'static str) {
        (Form::Count(1), "A number, or a term in cores and hosts.")
    }

    fn parse(text: &str) -> Result<RanksPerHost, Problem> {
        Ok(RanksPerHost(Some(count(text)?)))
    }

    fn value(&self) -> Option<Value> {
        self.0.map(Value::from)
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        let hosts = ranks_by_host(observed);
        let detail = some_of(
            hosts
                .iter()
                .map(|(name, ranks)| format!("{ranks} on {name}")),
        );
        let mut counts: Vec<u32> = hosts.into_values().collect();
        counts.sort_unstable();
        match planned(claims) {
            planned if planned.is_empty() => unchecked(detail),
            planned if planned == counts => confirmed(detail),
            planned => contradicted(format!(
                "{detail}; planned: {}",
                some_of(planned.iter().map(u32::to_string))
            )),
        }
    }
}
