//! `ranks`: the size of the world.

use super::evidence::{confirmed, contradicted};
use super::{Claims, Evidence, Form, Scale, Setting, Settings, count};
use crate::model::{KernelInfo, Observation, Unavailable, Value};
use crate::text::Problem;
use crate::text::units::plural;

#[derive(Debug, Clone, Copy, Default)]
pub struct Ranks(pub u32);

impl Setting for Ranks {
    fn form() -> (Form, &'static str) {
        (Form::Count(1), "A number, or a term in cores and hosts.")
    }

    fn parse(text: &str) -> Result<Ranks, Problem> {
        count(text).map(Ranks)
    }

    fn value(&self) -> Option<Value> {
        Some(self.0.into())
    }

    fn implied(
        settings: &Settings,
        kernel: &KernelInfo,
        Scale { cores, hosts }: Scale,
    ) -> Option<Ranks> {
        let all = hosts
            .saturating_mul(cores)
            .max(2)
            .max(kernel.min_ranks)
            .min(kernel.max_ranks.unwrap_or(u32::MAX));
        let on_each = settings
            .ranks_per_host
            .0
            .map(|each| each.saturating_mul(hosts));
        Some(Ranks(on_each.or(kernel.default_ranks).unwrap_or(all)))
    }

    fn suits(&self, _: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        match (kernel.min_ranks, kernel.max_ranks) {
            (least, _) if self.0 < least => Err(Unavailable(format!(
                "needs at least {}",
                plural(least as usize, "rank")
            ))),
            (_, Some(most)) if self.0 > most => Err(Unavailable(format!(
                "takes at most {}",
                plural(most as usize, "rank")
            ))),
            _ => Ok(()),
        }
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let detail = plural(observed.ranks.len(), "rank");
        if observed.ranks.len() == self.0 as usize {
            confirmed(detail)
        } else {
            contradicted(detail)
        }
    }
}
