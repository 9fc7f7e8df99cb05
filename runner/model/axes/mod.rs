//! The built-in axes of a suite's matrix, such as `ranks` and `transport`.
//!
//! Each axis has a file that implements [`Setting`]: how a value is spelt, its default, when it is
//! available, what it asks of the MPI and the ranks, and whether a launch kept to it. The keys of a
//! matrix, the schema, the columns of results, the evidence and the explanations in reports all
//! follow from the list at the end of this file. To add an axis, write its file, declare its
//! module here, and add a line to that list.

mod affinity;
mod behaviour;
mod evidence;
mod hosts;
mod load;
mod memory;
mod mpi;
mod ranks;
mod ranks_per_host;
mod scheduler;
mod term;
#[cfg(test)]
mod tests;
mod thread_level;
mod threads;
mod transport;
mod wait;

pub use behaviour::Behaviour;
pub use evidence::{Claims, Evidence, confirmed, contradicted, judge, unchecked};
pub use term::{MachineSize, Term};
pub use transport::{
    Layer, LayerClaim, Layers, RdmaFault, Route, doubts_about_rdma, likely_rdma_fault,
};

use crate::base::machine::HostInfo;
use crate::base::text::Problem;
use crate::model::protocol::RankSetup;
use crate::model::{KernelInfo, Key, Keys, Observation, Unavailable, Value};

/// The value of one axis in one cell.
pub trait Setting {
    /// The facts about the axis that hold whatever its value is.
    fn info() -> AxisInfo
    where
        Self: Sized;

    /// Reads a value as a suite or a result spells it.
    fn parse(text: &str) -> Result<Self, Problem>
    where
        Self: Sized;

    /// The value as results spell it, which `parse` reads back. Returns `None` if the cell does not
    /// have this key.
    fn value(&self) -> Option<Value>;

    /// The value to use where the suite gives none, if one follows from the kernel or from other
    /// axes.
    fn derive_default(_: &Settings, _: &KernelInfo, _: MachineSize) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Checks that the kernel can run with this value. The error text is appended to the kernel's
    /// name.
    fn suits(&self, _: &Settings, _: &KernelInfo) -> Result<(), Unavailable> {
        Ok(())
    }

    /// Checks that the machine offers what this value needs.
    fn is_available(&self, _: &Settings, _: &Machine) -> Result<(), Unavailable> {
        Ok(())
    }

    /// The environment variables that apply this value, in the spellings of all MPIs. A launch
    /// leaves out the variables that belong to other MPIs than its own.
    fn options(&self) -> EnvOptions {
        EnvOptions::new()
    }

    /// Whether environment variables are all that it takes to apply this value. They are its
    /// [`Setting::options`], or those that each MPI's own file gives for it.
    fn is_set_by_variables(&self) -> bool {
        !self.options().is_empty()
    }

    /// Tells each rank what to apply to itself, and what to observe for [`Setting::check`].
    ///
    /// To learn which values the ranks had for an environment variable, name it in
    /// `setup.read_back`. The answer is in [`Observation::read_back`].
    fn tell_ranks(&self, _setup: &mut RankSetup) {}

    /// Whether the axis is left at its default while a kernel finds out how much work to do.
    fn disturbs(&self) -> bool {
        false
    }

    /// Judges, from what the ranks observed, whether a launch kept to this value.
    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence;
}

/// What the rest of mpitrial needs to know about an axis.
#[derive(Debug, Clone, Copy)]
pub struct AxisInfo {
    pub form: Form,
    /// A sentence that describes the axis in the schema of suites.
    pub description: &'static str,
    pub meanings: Meanings,
    /// Whether the axis says what is run, and so is no setting whose best value could be chosen.
    pub is_workload: bool,
    /// Whether the axis can change what the probes of the machine's state read. `--adjust` leaves
    /// comparisons along such an axis alone, since it would take their effect away.
    pub moves_probes: bool,
}

/// How a report explains the values of an axis to a reader who did not write the suite.
#[derive(Debug, Clone, Copy)]
pub enum Meanings {
    /// The values need no explanation.
    Obvious,
    /// One explanation serves all values.
    OfAllValues(&'static str),
    /// Each word is listed with its explanation. A word is a value without what follows its colon.
    ByWord(&'static [(&'static str, &'static str)]),
}

/// What the values of an axis look like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// A number that is at least the given minimum, or a [`Term`].
    Count(u32),
    /// One of the given words, in any letter case, perhaps with a detail after a colon.
    Word(&'static [&'static str]),
    /// A name that the suite or the registry of MPIs has.
    Mpi,
}

/// Environment variables, as names and values. `OMPI_MCA_x` stands for the MCA parameter `x`.
pub type EnvOptions = Vec<(&'static str, String)>;

/// Where a cell is to run.
pub struct Machine<'a> {
    /// The number of ranks on each host that the cell uses.
    pub ranks_by_host: &'a [u32],
    /// The hosts that the cell uses. The list is empty until they have been probed.
    pub hosts: &'a [HostInfo],
    pub is_local: bool,
}

fn parse_count(text: &str) -> Result<u32, Problem> {
    text.parse().map_err(|_| {
        Problem::new(
            format!("{text:?} is not a count"),
            "expected a whole number",
        )
    })
}

/// Splits `NAME[:DETAIL]`, and puts the name in lower case. The detail keeps its case, because it
/// may name a device.
fn split_detail(text: &str) -> Result<(String, Option<&str>), Problem> {
    let (name, detail) = match text.split_once(':') {
        Some((name, detail)) => (name, Some(detail.trim())),
        None => (text, None),
    };
    if detail == Some("") {
        return Err(Problem::new(
            format!("nothing follows the colon in {text:?}"),
            "remove the colon",
        ));
    }
    Ok((name.trim().to_ascii_lowercase(), detail))
}

/// The problem with a value that an axis did not recognise: either its name is not among `known`,
/// or the name is known and takes no detail.
fn unknown(what: &str, name: &str, known: &[&str]) -> Problem {
    if !known.contains(&name) {
        return Problem::unknown(what, name, known);
    }
    Problem::new(
        format!("the {what} {name:?} takes nothing after a colon"),
        format!("did you mean {name:?}?"),
    )
}

impl Settings {
    /// The settings of a stored cell. A key that an imported run lacks, or spells otherwise, has
    /// its default.
    pub fn of(keys: &Keys) -> Settings {
        let mut settings = Settings::default();
        for axis in BuiltIn::ALL {
            if let Some(value) = keys.get(Key::BuiltIn(*axis))
                && let Ok(setting) = axis.parse(&value.to_string())
            {
                settings.set(&setting);
            }
        }
        settings
    }

    /// The value of every axis, in the order of the columns.
    pub fn each(&self) -> impl Iterator<Item = &dyn Setting> {
        BuiltIn::ALL.iter().map(|axis| self.get(*axis))
    }

    /// The settings that each rank applies to itself.
    pub fn rank_setup(&self, timeout: f64) -> RankSetup {
        let mut setup = RankSetup {
            timeout,
            ..RankSetup::default()
        };
        for setting in self.each() {
            setting.tell_ranks(&mut setup);
        }
        setup
    }
}

impl BuiltIn {
    /// The axis that has this key in a matrix.
    pub fn named(key: &str) -> Option<BuiltIn> {
        BuiltIn::ALL.iter().copied().find(|axis| axis.key() == key)
    }
}

/// Defines [`Settings`], [`BuiltIn`] and [`AnySetting`] from a list of `key: Type`. Each key is
/// also the name of the module that exports the type.
macro_rules! axes {
    ($($key:ident: $kind:ident,)*) => {
        $(pub use $key::$kind;)*

        /// A value for each built-in axis.
        #[derive(Debug, Clone, Default)]
        pub struct Settings { $(pub $key: $kind,)* }

        /// A built-in axis. The variants are in the order of their columns.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum BuiltIn { $($kind,)* }

        /// A value of any one built-in axis.
        #[derive(Debug, Clone)]
        pub enum AnySetting { $($kind($kind),)* }

        impl BuiltIn {
            pub const ALL: &[BuiltIn] = &[$(BuiltIn::$kind,)*];

            /// The name of the axis in a matrix and in results.
            pub fn key(self) -> &'static str {
                match self { $(BuiltIn::$kind => stringify!($key),)* }
            }

            /// See [`Setting::info`].
            pub fn info(self) -> AxisInfo {
                match self { $(BuiltIn::$kind => $kind::info(),)* }
            }

            /// Reads a value of this axis.
            pub fn parse(self, text: &str) -> Result<AnySetting, Problem> {
                match self { $(BuiltIn::$kind => $kind::parse(text).map(AnySetting::$kind),)* }
            }
        }

        impl AnySetting {
            /// See [`Setting::value`].
            pub fn value(&self) -> Option<Value> {
                match self { $(AnySetting::$kind(setting) => setting.value(),)* }
            }
        }

        impl Settings {
            /// The value of one axis.
            pub fn get(&self, axis: BuiltIn) -> &dyn Setting {
                match axis { $(BuiltIn::$kind => &self.$key,)* }
            }

            /// Replaces the value of the axis that `setting` belongs to.
            pub fn set(&mut self, setting: &AnySetting) {
                match setting { $(AnySetting::$kind(setting) => self.$key.clone_from(setting),)* }
            }

            /// Resets to its default each axis for which [`Setting::disturbs`] holds.
            pub fn remove_disturbances(&mut self) {
                $(if self.$key.disturbs() { self.$key = $kind::default(); })*
            }

            /// Fills in what follows from the axes that the suite states.
            pub fn derive_defaults(&mut self, is_stated: impl Fn(BuiltIn) -> bool, kernel: &KernelInfo, size: MachineSize) {
                $(if !is_stated(BuiltIn::$kind) && let Some(setting) = $kind::derive_default(self, kernel, size) {
                    self.$key = setting;
                })*
            }
        }
    };
}

axes! {
    mpi: MpiName,
    ranks: Ranks,
    ranks_per_host: RanksPerHost,
    threads: Threads,
    thread_level: ThreadLevel,
    transport: Transport,
    affinity: Affinity,
    scheduler: Scheduler,
    wait: Wait,
    load: Load,
    memory: Memory,
}
