//! The built-in axes, one file each: how it is spelt, its default, when it is available, what it
//! asks of the MPI, and whether a launch kept to it.
//!
//! The keys of a matrix, the schema, the columns of results and the evidence all follow from the
//! list at the end of this file.

mod affinity;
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

use std::collections::BTreeMap;

pub use evidence::{Claims, Evidence, judge};
pub use term::{Scale, Term};
pub use transport::Route;

use crate::model::{HostInfo, KernelInfo, Observation, Unavailable, Value};
use crate::protocol::RankSetup;
use crate::text::Problem;

/// The value of one axis in one cell.
pub trait Setting {
    /// What values look like, and a sentence for the schema.
    fn form() -> (Form, &'static str)
    where
        Self: Sized;

    fn parse(text: &str) -> Result<Self, Problem>
    where
        Self: Sized;

    /// As results spell it, which `parse` reads back. None if the cell does not have the key.
    fn value(&self) -> Option<Value>;

    /// Its value where the suite gives none, if that follows from the kernel or from other axes.
    fn implied(_: &Settings, _: &KernelInfo, _: Scale) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// The error goes on from the kernel's name.
    fn suits(&self, _: &Settings, _: &KernelInfo) -> Result<(), Unavailable> {
        Ok(())
    }

    fn is_available(&self, _: &Settings, _: &Machine) -> Result<(), Unavailable> {
        Ok(())
    }

    /// Variables for the ranks, in the spellings of all MPIs. Each MPI is spared the others'.
    fn options(&self) -> Options {
        Options::new()
    }

    /// Whether it is left at its default while a kernel finds out how much work to do.
    fn disturbs(&self) -> bool {
        false
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence;
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// A number of at least this, or a [`Term`].
    Count(u32),
    /// One of these, in any letter case, perhaps with a detail after a colon.
    Word(&'static [&'static str]),
    /// A name that the suite or the registry of MPIs has.
    Mpi,
}

/// Variables of the environment. `OMPI_MCA_x` stands for the MCA parameter `x`.
pub type Options = Vec<(&'static str, String)>;

/// Where a cell is to run.
pub struct Machine<'a> {
    /// Ranks on each host that it uses.
    pub layout: &'a [u32],
    /// Those hosts; empty until they have been probed.
    pub hosts: &'a [HostInfo],
    pub is_local: bool,
}

fn count(text: &str) -> Result<u32, Problem> {
    text.parse().map_err(|_| {
        Problem::new(
            format!("{text:?} is not a count"),
            "expected a whole number",
        )
    })
}

/// `NAME[:DETAIL]`, with the name in lower case. The detail keeps its case: it may name a device.
fn split(text: &str) -> Result<(String, Option<&str>), Problem> {
    let (name, detail) = text
        .split_once(':')
        .map_or((text, None), |(name, detail)| (name, Some(detail.trim())));
    if detail == Some("") {
        return Err(Problem::new(
            format!("nothing follows the colon in {text:?}"),
            "remove the colon",
        ));
    }
    Ok((name.trim().to_ascii_lowercase(), detail))
}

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
    /// Those of a stored cell. A key that an imported run lacks, or spells otherwise, has its default.
    pub fn of(keys: &BTreeMap<String, Value>) -> Settings {
        let mut settings = Settings::default();
        for axis in BuiltIn::ALL {
            if let Some(Ok(setting)) = keys
                .get(axis.key())
                .map(|value| axis.parse(&value.to_string()))
            {
                settings.set(&setting);
            }
        }
        settings
    }

    pub fn each(&self) -> impl Iterator<Item = &dyn Setting> {
        BuiltIn::ALL.iter().map(|axis| self.get(*axis))
    }

    /// The part that each rank applies to itself.
    pub fn for_ranks(&self, timeout: f64) -> RankSetup {
        RankSetup {
            ranks: self.ranks.0,
            threads: self.threads.0,
            thread_level: self.thread_level,
            affinity: self.affinity.clone(),
            scheduler: self.scheduler,
            load: self.load.0,
            memory: self.memory.0,
            timeout,
            read_back: Default::default(),
        }
    }
}

impl BuiltIn {
    pub fn named(key: &str) -> Option<BuiltIn> {
        BuiltIn::ALL.iter().copied().find(|axis| axis.key() == key)
    }
}

macro_rules! axes {
    ($($key:ident: $kind:ident,)*) => {
        $(pub use $key::$kind;)*

        /// A value for each built-in axis.
        #[derive(Debug, Clone, Default)]
        pub struct Settings { $(pub $key: $kind,)* }

        /// A built-in axis. They are in the order of their columns.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum BuiltIn { $($kind,)* }

        /// A value of any one of them.
        #[derive(Debug, Clone)]
        pub enum AnySetting { $($kind($kind),)* }

        impl BuiltIn {
            pub const ALL: &[BuiltIn] = &[$(BuiltIn::$kind,)*];

            pub fn key(self) -> &'static str {
                match self { $(BuiltIn::$kind => stringify!($key),)* }
            }

            pub fn form(self) -> (Form, &'static str) {
                match self { $(BuiltIn::$kind => $kind::form(),)* }
            }

            pub fn parse(self, text: &str) -> Result<AnySetting, Problem> {
                match self { $(BuiltIn::$kind => $kind::parse(text).map(AnySetting::$kind),)* }
            }
        }

        impl AnySetting {
            pub fn value(&self) -> Option<Value> {
                match self { $(AnySetting::$kind(setting) => setting.value(),)* }
            }
        }

        impl Settings {
            pub fn get(&self, axis: BuiltIn) -> &dyn Setting {
                match axis { $(BuiltIn::$kind => &self.$key,)* }
            }

            pub fn set(&mut self, setting: &AnySetting) {
                match setting { $(AnySetting::$kind(setting) => self.$key.clone_from(setting),)* }
            }

            pub fn remove_disturbances(&mut self) {
                $(if self.$key.disturbs() { self.$key = $kind::default(); })*
            }

            /// Fills in what follows from the axes that the suite states.
            pub fn imply(&mut self, is_stated: impl Fn(BuiltIn) -> bool, kernel: &KernelInfo, scale: Scale) {
                $(if !is_stated(BuiltIn::$kind) && let Some(setting) = $kind::implied(self, kernel, scale) {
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
