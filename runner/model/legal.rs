//! Calls of collectives that the MPI standard allows and that no benchmark makes. A tuning file must get
//! all of them right.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Collective, is_default};

/// The part of a call's time limit that allows for a busy host.
const BASE_SECONDS: f64 = 3.0;
/// The part of the time limit, for each rank, that allows for opening connections.
const SECONDS_PER_RANK: f64 = 0.02;
/// The slowest link that the time limit allows for, in B/s.
const MIN_BANDWIDTH: f64 = 1e6;
/// If the calls with all roots would together move more bytes than this, some roots are left out.
const MAX_BYTES_OF_ALL_ROOTS: u64 = 1 << 30;

/// One way to call a collective, at one size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LegalCall {
    pub collective: Collective,
    /// The size of the communicator.
    pub ranks: u32,
    /// The bytes of one rank's block.
    pub bytes: u64,
    /// The first and the last root. The call is repeated with each root of that range.
    #[serde(default, skip_serializing_if = "is_default")]
    pub roots: (u32, u32),
    #[serde(flatten)]
    pub style: CallStyle,
}

/// How a call's arguments depart from a benchmark's. The default is a benchmark's call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallStyle {
    #[serde(skip_serializing_if = "is_default")]
    pub datatypes: Datatypes,
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub ignored: IgnoredArguments,
    #[serde(skip_serializing_if = "is_default")]
    pub not_commutative: bool,
    /// Whether every other block is empty, and the rest are twice as long.
    #[serde(skip_serializing_if = "is_default")]
    pub uneven: bool,
}

/// The datatypes with which ranks describe their buffers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Datatypes {
    #[default]
    Predefined,
    /// A whole block is one element of a derived datatype.
    OneElement,
    /// A derived datatype leaves a gap after each element.
    Gaps,
    /// Ranks describe the same bytes with different datatypes, and so with different counts.
    Mixed,
}

/// What ranks pass for the counts and datatypes that MPI ignores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IgnoredArguments {
    /// The values that would be right if they were not ignored.
    #[default]
    Real,
    /// A count of 0 and `MPI_DATATYPE_NULL`.
    Null,
    /// The real count on rank 0, and 0 on all others.
    Differing,
}

/// How a legal call went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    WrongData,
    Hang,
    /// The library crashed, or returned an error, which aborts a program by default.
    Abort,
}

impl Collective {
    pub fn has_root(self) -> bool {
        matches!(
            self,
            Collective::Bcast | Collective::Gather | Collective::Reduce | Collective::Scatter
        )
    }

    /// Whether the collective takes a count for each block, so that blocks may differ in length.
    pub fn has_counts(self) -> bool {
        matches!(
            self,
            Collective::Allgatherv | Collective::Alltoallv | Collective::ReduceScatter
        )
    }
}

impl CallStyle {
    /// All styles that the standard allows for a collective, beginning with the plain one.
    pub fn all_for(collective: Collective) -> Vec<CallStyle> {
        use Datatypes::*;
        let mut styles = Vec::new();
        for datatypes in [Predefined, Mixed, OneElement, Gaps] {
            for ignored in [
                IgnoredArguments::Real,
                IgnoredArguments::Null,
                IgnoredArguments::Differing,
            ] {
                // Three bits go through all combinations of the three flags.
                for flags in 0..8 {
                    styles.push(CallStyle {
                        datatypes,
                        ignored,
                        in_place: flags & 1 != 0,
                        not_commutative: flags & 2 != 0,
                        uneven: flags & 4 != 0,
                    });
                }
            }
        }
        styles.retain(|style| style.applies_to(collective));
        styles
    }

    /// Whether this style is legal for a collective, and makes a difference to it.
    fn applies_to(self, collective: Collective) -> bool {
        use Collective::*;
        if collective == Barrier {
            return self == CallStyle::default();
        }
        let has_ignored_arguments = match collective {
            Gather | Scatter => true,
            Allgather | Allgatherv | Alltoall => self.in_place,
            _ => false,
        };
        let varies_ignored_arguments = self.ignored != IgnoredArguments::Real;
        if varies_ignored_arguments
            && (!has_ignored_arguments || self.datatypes != Datatypes::Predefined)
        {
            return false;
        }
        if (self.in_place && collective == Bcast) || (self.uneven && !collective.has_counts()) {
            return false;
        }
        // All ranks of a reduction must pass the same datatype.
        if collective.reduces() {
            self.datatypes != Datatypes::Mixed
        } else {
            !self.not_commutative
        }
    }

    /// Whether all ranks pass the same counts and datatypes, even where MPI ignores them.
    pub fn is_uniform(self, collective: Collective) -> bool {
        match self.ignored {
            IgnoredArguments::Real => self.datatypes != Datatypes::Mixed,
            // What the root ignores, the other ranks use, and the other way round.
            IgnoredArguments::Null => !collective.has_root(),
            IgnoredArguments::Differing => false,
        }
    }

    /// Whether the style combines several departures from a plain call.
    pub fn is_combined(self) -> bool {
        let is_derived = self.datatypes != Datatypes::Predefined;
        let departures = [is_derived, self.in_place, self.not_commutative, self.uneven];
        departures.into_iter().filter(|departs| *departs).count() > 1
    }
}

/// For example, `bcast of 512 bytes on 4 ranks (root 0, datatypes that differ between ranks)`.
impl fmt::Display for LegalCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut details = Vec::new();
        let roots = match self.roots {
            (first, last) if first == last => format!("root {first}"),
            (first, last) => format!("roots {first} to {last}"),
        };
        if self.collective.has_root() {
            details.push(roots.as_str());
        }
        if self.style.in_place {
            details.push("in place");
        }
        match self.style.datatypes {
            Datatypes::Predefined => {}
            Datatypes::OneElement => details.push("one element of a derived datatype"),
            Datatypes::Gaps => details.push("a datatype with gaps"),
            Datatypes::Mixed => details.push("datatypes that differ between ranks"),
        }
        match self.style.ignored {
            IgnoredArguments::Real => {}
            IgnoredArguments::Null => details.push("0 for the counts that MPI ignores"),
            IgnoredArguments::Differing => details.push("ignored counts that differ between ranks"),
        }
        if self.style.not_commutative {
            details.push("an operation that is not commutative");
        }
        if self.style.uneven {
            details.push("blocks of different lengths");
        }
        let unit = if self.bytes == 1 { "byte" } else { "bytes" };
        write!(
            f,
            "{} of {} {unit} on {} ranks",
            self.collective, self.bytes, self.ranks
        )?;
        if !details.is_empty() {
            write!(f, " ({})", details.join(", "))?;
        }
        Ok(())
    }
}

impl LegalCall {
    /// The seconds after which the call counts as hung, for each root.
    pub fn time_limit(&self) -> f64 {
        let ranks = f64::from(self.ranks);
        BASE_SECONDS + SECONDS_PER_RANK * ranks + ranks * self.bytes as f64 / MIN_BANDWIDTH
    }

    /// The roots to call with: all of the range, or evenly spaced ones if all would together move
    /// over 1 GiB.
    pub fn each_root(&self) -> impl Iterator<Item = u32> + use<> {
        let (first, last) = self.roots;
        let total = u64::from(last - first + 1) * u64::from(self.ranks) * self.bytes;
        let step = total.div_ceil(MAX_BYTES_OF_ALL_ROOTS).max(1);
        (first..=last).step_by(step as usize)
    }
}

/// Completes a sentence whose subject is a call.
impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Harm::WrongData => "gives wrong data",
            Harm::Hang => "hangs",
            Harm::Abort => "aborts",
        })
    }
}
