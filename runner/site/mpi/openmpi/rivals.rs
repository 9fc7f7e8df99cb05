//! The components that may take a collective away from `tuned`, whose algorithms we force.
//!
//! Open MPI gives each collective of a communicator to the component of highest priority among those
//! that implement it. It has no rule for equal priorities.

use super::mca_variable;
use super::tuning::{PRIORITY, admits, is_selected, major_version};
use crate::model::Collective::{self, *};
use crate::model::axes::Evidence;
use crate::model::{LibraryInfo, Standing};
use crate::site::mpi::tuning::{Readings, Target, parse_integer};

/// The priority that `tuned` has unless it is set.
const TUNED_DEFAULT_PRIORITY: i128 = 30;

/// A component of the framework `coll`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Rival {
    Basic,
    Sm,
    Xhc,
    Han,
    Adapt,
    Acoll,
    Ucc,
    Hcoll,
}

/// The components that hand collectives to another library. Sites rank them above those that stage
/// GPU buffers, where `tuned` must not go, so they can only be turned off.
const OFFLOADS: [Rival; 2] = [Rival::Hcoll, Rival::Ucc];

impl Rival {
    const ALL: [Rival; 8] = [
        Rival::Basic,
        Rival::Sm,
        Rival::Xhc,
        Rival::Han,
        Rival::Adapt,
        Rival::Acoll,
        Rival::Ucc,
        Rival::Hcoll,
    ];

    fn priority_parameter(self) -> String {
        format!("coll_{self}_priority")
    }

    /// The parameter that turns the component on or off. Only the [`OFFLOADS`] have one.
    pub(super) fn switch(self) -> String {
        format!("coll_{self}_enable")
    }

    /// Whether the component implements a collective in this major version of Open MPI.
    fn implements(self, collective: Collective, major: u32) -> bool {
        let is_common = matches!(collective, Allreduce | Barrier | Bcast | Reduce);
        match self {
            Rival::Basic => true,
            Rival::Sm | Rival::Xhc => is_common,
            Rival::Han => {
                is_common
                    || matches!(collective, Allgather | Gather | Scatter)
                    || (major >= 6 && matches!(collective, Allgatherv | Alltoall | Alltoallv))
            }
            Rival::Adapt => matches!(collective, Bcast | Reduce),
            Rival::Acoll => is_common || matches!(collective, Allgather | Alltoall | Gather),
            Rival::Ucc => !matches!(collective, Scan | Exscan),
            Rival::Hcoll => !matches!(collective, Scatter | Scan | Exscan),
        }
    }

    /// Whether the component offered its collectives to the ranks of a launch.
    fn was_offered(self, readings: &Readings) -> bool {
        let hosts = readings.hosts();
        let suits_launch = match self {
            Rival::Sm | Rival::Xhc => hosts == 1,
            Rival::Han => 1 < hosts && hosts < readings.observed.ranks.len(),
            Rival::Basic | Rival::Adapt | Rival::Acoll => true,
            Rival::Ucc | Rival::Hcoll => readings.number(&self.switch()) != Some(0),
        };
        suits_launch && is_selected("coll", &self.to_string(), readings)
    }

    /// Whether the component serves every call that it gets. The others hand some calls back,
    /// depending on the operation or on the hardware.
    fn keeps_all_calls(self) -> bool {
        matches!(self, Rival::Basic | Rival::Sm | Rival::Han)
    }
}

/// The parameters that the ranks must read back for [`outranking`].
pub(super) fn parameters() -> Vec<String> {
    let mut names = Vec::from(OFFLOADS.map(Rival::switch));
    names.extend(Rival::ALL.map(Rival::priority_parameter));
    names
}

/// The worst evidence that another component took the calls which were meant for `tuned`.
/// `collectives` are those whose algorithm was chosen.
pub(super) fn outranking(collectives: &[Collective], readings: &Readings) -> Option<Evidence> {
    let tuned = readings.number(PRIORITY)?;
    let major = major_version(readings.library);
    let mut evidence = Vec::new();
    for rival in Rival::ALL {
        let parameter = rival.priority_parameter();
        let Some(priority) = readings.number(&parameter) else {
            continue;
        };
        let taken = collectives
            .iter()
            .filter(|&&collective| rival.implements(collective, major))
            .count();
        if priority < tuned || taken == 0 || !rival.was_offered(readings) {
            continue;
        }
        let is_certain = priority > tuned && taken == collectives.len() && rival.keeps_all_calls();
        let standing = if is_certain {
            Standing::Contradicted
        } else {
            Standing::Unchecked
        };
        let relation = if priority > tuned {
            "outranks"
        } else {
            "ties with"
        };
        let detail = format!(
            "the component {rival} {relation} tuned, with {priority} to {tuned}; lower {parameter}"
        );
        evidence.push(Evidence { standing, detail });
    }
    evidence.into_iter().max_by_key(|found| found.standing)
}

/// The library's offloading components that implement a collective.
pub(super) fn offloads(collective: Collective, library: &LibraryInfo) -> Vec<Rival> {
    let major = major_version(library);
    OFFLOADS
        .into_iter()
        .filter(|rival| library.variables.contains(&rival.switch()))
        .filter(|rival| rival.implements(collective, major))
        .collect()
}

/// Whether an offloading component would take calls from `tuned` where a tuning file is deployed.
///
/// No trace can show this, because messages are traced on TCP, with these components turned off.
pub(super) fn is_in_use(offload: Rival, target: &Target) -> bool {
    let text = |parameter: &str| {
        let variable = mca_variable(parameter);
        let mut measured_with = target.measured_with.iter();
        match measured_with.rfind(|(name, _)| *name == variable) {
            Some((_, value)) => Some(value.clone()),
            None => (target.untouched)(&variable),
        }
    };
    let number = |parameter: &str| parse_integer(&text(parameter)?);
    let (default_switch, default_priority) = match offload {
        Rival::Hcoll => (1, 90),
        _ => (0, 10),
    };
    let is_enabled = number(&offload.switch()).unwrap_or(default_switch) != 0;
    let priority = number(&offload.priority_parameter()).unwrap_or(default_priority);
    let is_listed = admits(&text("coll").unwrap_or_default(), &offload.to_string());
    is_enabled && is_listed && priority >= TUNED_DEFAULT_PRIORITY
}
