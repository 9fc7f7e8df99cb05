//! `load`: processes that compete for the CPUs.

use super::evidence::{confirmed, contradicted, unobserved};
use super::{Claims, Evidence, Form, Setting, count};
use crate::model::{HostUsage, Observation, Value};
use crate::text::Problem;

#[derive(Debug, Clone, Copy, Default)]
pub struct Load(pub u32);

impl Setting for Load {
    fn form() -> (Form, &'static str) {
        (
            Form::Count(0),
            "CPU-bound processes that compete on each host: a number or a term.",
        )
    }

    fn parse(text: &str) -> Result<Load, Problem> {
        count(text).map(Load)
    }

    fn value(&self) -> Option<Value> {
        Some(self.0.into())
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let asked = self.0;
        let alive = |host: &HostUsage| host.load.map_or(0, |load| load.processes);
        match observed.hosts.iter().find(|host| alive(host) != asked) {
            Some(host) => contradicted(format!(
                "{} load processes ran on {}",
                alive(host),
                host.name
            )),
            None if observed.hosts.is_empty() => unobserved(observed, "load"),
            None if asked == 0 => confirmed("none started"),
            None => {
                let cpu_time: f64 = observed
                    .hosts
                    .iter()
                    .filter_map(|host| Some(host.load?.cpu_time))
                    .sum();
                confirmed(format!(
                    "{asked} on each host, using {cpu_time:.3} s of CPU in all"
                ))
            }
        }
    }
}
