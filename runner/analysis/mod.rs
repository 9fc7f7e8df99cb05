//! From stored launches to numbers and verdicts. Nothing here reads a file or the clock.
//!
//! The launch is the unit of replication: samples of one launch agree with each other far better
//! than launches do, so each launch counts as one value. A [`Dataset`] holds those values, and
//! everything else is derived from it.

mod adjustment;
mod best;
mod between_runs;
mod builder;
mod by_axis;
mod cell;
mod cell_groups;
mod comparison;
mod copies;
mod dataset;
mod deciding;
mod drift;
mod effects;
pub mod findings;
mod fit;
mod history;
mod judgement;
mod known_failures;
mod limits;
mod margin;
mod neighbours;
mod pairing;
mod point;
mod power;
mod profile;
mod program_times;
mod provenance;
pub mod query;
mod references;
mod same_code;
mod scaling;
mod schedulers;
mod sensitivity;
mod sequential;
mod significance;
mod sites;
mod starts;
pub mod stats;
mod sweep;
mod totals;
mod verdict;
mod worst;

pub use best::{Best, Candidates, costs};
pub use between_runs::compare_runs;
pub use cell::{Cell, CellResult, why_failed};
pub use cell_groups::{comparison_groups, traffic_groups};
pub use comparison::{Basis, Comparison, Overrides, Pair, Unpaired, UnpairedReason};
pub use copies::{drop_copies, is_copy};
pub use dataset::{CellPoint, Dataset, grouped, is_run_axis, run_names};
pub use effects::Effect;
pub use fit::{Segment, fit, jumps};
pub use history::{Change, History, Trend};
pub use judgement::{GateResults, Judgement};
pub use known_failures::{KnownCase, KnownOutcome};
pub use limits::{LimitCheck, LimitOutcome, LimitPoint};
pub use margin::Margins;
pub use neighbours::{ControlOutcome, CrowdedLaunches, launch_costs, named_costs};
pub use point::{LaunchValue, Metric, Point, Tail, cost_sign, series_mean, series_value};
pub use profile::{OUTSIDE, Profile, Shift, hot_calls};
pub use provenance::{Difference, ObservedFacts, differences, extension, facts_of};
pub use references::{PointReference, References};
pub use scaling::Speedup;
pub use sensitivity::{SelfCheck, Sensitivity};
pub use sequential::{is_out_of_time, looks, rounds_due, seconds_spent, unfinished_cells};
pub use sites::{NO_SITE, baselines_of_site, infer_sites};
pub use sweep::{Jump, Sweep};
pub use totals::Totals;
pub use verdict::{Verdict, launches_to_fire, launches_to_fire_sequentially, worse};
pub use worst::{by_host, extremes};
