//! The `load` axis: processes that compete with the ranks for the CPUs.

use super::evidence::{confirmed, contradicted, unobserved};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting, parse_count};
use crate::base::text::Problem;
use crate::model::protocol::RankSetup;
use crate::model::{Observation, Value};

/// The number of CPU-bound processes that are started on each host.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load(pub u32);

impl Setting for Load {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Count(0),
            description: "CPU-bound processes that compete on each host: a number or a term.",
            meanings: Meanings::OfAllValues(
                "how many CPU-bound processes compete with the ranks on each host",
            ),
            is_workload: true,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Load, Problem> {
        parse_count(text).map(Load)
    }

    fn value(&self) -> Option<Value> {
        Some(self.0.into())
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.load = self.0;
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let asked = self.0;
        for host in &observed.hosts {
            let processes = host.load.map_or(0, |load| load.processes);
            if processes != asked {
                return contradicted(format!("{processes} load processes ran on {}", host.name));
            }
        }
        if observed.hosts.is_empty() {
            return unobserved(observed, "load");
        }
        if asked == 0 {
            return confirmed("none started");
        }
        let loads = observed.hosts.iter().filter_map(|host| host.load);
        let cpu_time: f64 = loads.map(|load| load.cpu_time).sum();
        confirmed(format!(
            "{asked} on each host, using {cpu_time:.3} s of CPU in all"
        ))
    }
}
