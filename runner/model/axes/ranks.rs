//! The `ranks` axis: the size of `MPI_COMM_WORLD`.

use super::evidence::{confirmed, contradicted};
use super::{
    AxisInfo, Claims, Evidence, Form, MachineSize, Meanings, Setting, Settings, parse_count,
};
use crate::base::text::Problem;
use crate::base::text::units::plural;
use crate::model::protocol::RankSetup;
use crate::model::{KernelInfo, Observation, Unavailable, Value};

/// The number of ranks in a launch, over all hosts.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ranks(pub u32);

impl Setting for Ranks {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Count(1),
            description: "A number, or a term in cores and hosts.",
            meanings: Meanings::Obvious,
            is_workload: true,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Ranks, Problem> {
        parse_count(text).map(Ranks)
    }

    fn value(&self) -> Option<Value> {
        Some(self.0.into())
    }

    fn derive_default(
        settings: &Settings,
        kernel: &KernelInfo,
        machine_size: MachineSize,
    ) -> Option<Ranks> {
        if let Some(per_host) = settings.ranks_per_host.0 {
            return Some(Ranks(per_host.saturating_mul(machine_size.hosts)));
        }
        if let Some(ranks) = kernel.default_ranks {
            return Some(Ranks(ranks));
        }
        let all_cores = machine_size.hosts.saturating_mul(machine_size.cores);
        let min_ranks = kernel.min_ranks.max(2);
        let max_ranks = kernel.max_ranks.unwrap_or(u32::MAX);
        Some(Ranks(all_cores.max(min_ranks).min(max_ranks)))
    }

    fn suits(&self, _: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        if self.0 < kernel.min_ranks {
            let ranks = plural(kernel.min_ranks as usize, "rank");
            return Err(Unavailable(format!("needs at least {ranks}")));
        }
        if let Some(max_ranks) = kernel.max_ranks
            && self.0 > max_ranks
        {
            let ranks = plural(max_ranks as usize, "rank");
            return Err(Unavailable(format!("takes at most {ranks}")));
        }
        Ok(())
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.ranks = self.0;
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
