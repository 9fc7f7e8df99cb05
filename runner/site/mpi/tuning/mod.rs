//! What each library lets one choose: its collectives' algorithms, what makes it ignore a setting,
//! and how rules are written for it. An MPI implements [`Tunable`] in its own folder.

mod evidence;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

pub(super) use evidence::parse_integer;
pub use evidence::{Asked, Readings, judge, question};

use crate::model::axes::Evidence;
use crate::model::{Collective, LibraryInfo};

/// Environment variables, with their values.
pub type Variables = Vec<(String, String)>;

/// One of a library's algorithms for a collective, with the number that the library gives it.
#[derive(Debug, Clone, PartialEq)]
pub struct Algorithm {
    pub name: String,
    pub number: i32,
}

/// An algorithm for one rank count and a range of sizes.
#[derive(Debug, Clone)]
pub struct AlgorithmRule {
    pub collective: Collective,
    pub ranks: u32,
    /// The least bytes of one rank's block.
    pub from: u64,
    /// The most bytes of one rank's block.
    pub to: u64,
    /// Whether the rule is written for all sizes. Then `from` and `to` only say where a gain was
    /// seen.
    pub all_sizes: bool,
    pub algorithm: Algorithm,
}

/// The library and the circumstances that rules are written for.
pub struct Target<'a> {
    pub library: &'a LibraryInfo,
    /// Where the files will be.
    pub folder: &'a Path,
    /// The variables that were set when the algorithms were measured.
    pub measured_with: &'a Variables,
    /// Whether to put the rules above components that would otherwise take the calls.
    pub outrank: bool,
    /// The value that a variable has without tuning, from the site or the suite.
    pub untouched: &'a dyn Fn(&str) -> Option<String>,
}

/// Rules as a library reads them.
#[derive(Debug, Default)]
pub struct Deployment {
    pub variables: Variables,
    pub files: Vec<(PathBuf, String)>,
    /// Sentences on what becomes of the rules that the site has already.
    pub notes: Vec<String>,
    /// Whether the rules were put above other components, as [`Target::outrank`] or the site required.
    pub outranks: bool,
}

/// Why the rules for a library could not be composed.
#[derive(Debug, thiserror::Error)]
pub enum CannotWriteRules {
    #[error("cannot read {path}: {error}")]
    UnreadableLibrary { path: String, error: io::Error },
    /// The library has no rules of its own that ours could extend.
    #[error("{path} holds no selection tree")]
    NoSelectionTree { path: String },
}

impl Deployment {
    /// Reads the rules of a site's file, and notes whether that worked. Our file replaces the
    /// site's, and so must hold its rules too.
    pub(super) fn carry_over<T, E: Display>(
        &mut self,
        path: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let text = crate::base::files::read_regular(path).map_err(|error| error.to_string());
        let rules = text.and_then(|text| {
            parse(&String::from_utf8_lossy(&text)).map_err(|fault| fault.to_string())
        });
        self.notes.push(match &rules {
            Ok(_) => format!(
                "The file takes the place of {path}, and keeps a copy of its rules for all other calls. \
                 Tune again if that changes."
            ),
            Err(fault) => format!(
                "The file REPLACES {path}, whose rules could not be carried over ({fault}). \
                 Calls that were not measured may change too."
            ),
        });
        rules.ok()
    }
}

/// How one library's collectives are tuned: by forcing algorithms, and by writing rules.
pub trait Tunable: Sync {
    /// Lists a collective's algorithms, without the library's automatic choice. `prefix` holds the
    /// library's programs.
    fn algorithms(&self, _: Collective, _: &LibraryInfo, prefix: Option<&Path>) -> Vec<Algorithm>;

    /// The variable that names a collective's algorithm.
    fn variable(&self, _: Collective) -> String;

    /// All the variables that it takes to force an algorithm.
    fn force(&self, _: Collective, _: &Algorithm) -> Variables;

    /// The variables that turn off other libraries, to which this one would hand a collective in
    /// spite of a forced algorithm.
    fn offload_switches(&self, _: Collective, _: &LibraryInfo) -> Variables {
        Variables::new()
    }

    /// The variable that names a file of rules which would win over a forced algorithm.
    fn overruling_file(&self) -> Option<String> {
        None
    }

    /// The known requirement of an algorithm that is not met with `ranks` ranks and `count`
    /// elements in a block.
    fn unmet_requirement(
        &self,
        _: Collective,
        _name: &str,
        _ranks: u32,
        _count: u64,
    ) -> Option<&'static str> {
        None
    }

    /// A control variable, and its value that turns a silent fallback into an error.
    fn refusal_switch(&self) -> Option<(&'static str, i32)> {
        None
    }

    /// Whether each of the library's algorithms links the same pairs of ranks at every size.
    fn has_fixed_pairs(&self) -> bool {
        false
    }

    /// Whether an algorithm turns into another one when ranks that share a host are made to use
    /// TCP.
    fn needs_shared_memory(&self, _name: &str) -> bool {
        false
    }

    /// The other parameters that decide whether this one has an effect.
    fn companions(&self, _parameter: &str) -> Vec<String> {
        Vec::new()
    }

    /// Why a parameter that is set has no effect, or may have none.
    fn obstacle(&self, _parameter: &str, _: &Readings) -> Option<Evidence> {
        None
    }

    /// The name of a value that the library reads back only as a number.
    fn name_of_value(&self, _parameter: &str, _number: &str, _: &LibraryInfo) -> Option<String> {
        None
    }

    /// Whether a text parameter may be read back as its default, although the library obeys the
    /// environment.
    fn may_read_back_default_text(&self) -> bool {
        false
    }

    /// Whether a parameter's value is the path of a file of rules.
    fn names_a_file(&self, _parameter: &str) -> bool {
        false
    }

    /// Why the library would not follow a file with this text.
    fn fault_in_file(&self, _text: &str, _: &LibraryInfo) -> Option<String> {
        None
    }

    /// Why no rule can confine this algorithm to the ranks and sizes at which it was measured.
    fn why_no_rule(&self, _: Collective, _name: &str) -> Option<&'static str>;

    /// Whether an algorithm can be confined to some sizes and ranks. If not, a collective gets only
    /// one.
    fn has_ranges(&self) -> bool {
        true
    }

    /// Whether the ranks of one legal call may find different rules, because the library looks them
    /// up by an argument that MPI ignores.
    fn lookup_may_disagree(&self, _: Collective) -> bool {
        false
    }

    /// Why no file may set a variable to a value, for a harm that calls on host memory cannot show.
    fn why_harmful(&self, _variable: &str, _value: &str) -> Option<&'static str> {
        None
    }

    /// Whether [`Target::outrank`] does anything.
    fn can_outrank(&self) -> bool {
        false
    }

    /// Composes the files and variables that make the library follow the rules. These are in
    /// order of collective, ranks and size, and do not overlap.
    fn write(&self, _: &[AlgorithmRule], _: &Target) -> Result<Deployment, CannotWriteRules>;
}

pub(super) const NO_SIZES: &str = "the library's rules for this collective do not look at the size";

/// Splits sorted rules into runs with the same collective.
pub(super) fn by_collective(all: &[AlgorithmRule]) -> impl Iterator<Item = &[AlgorithmRule]> {
    all.chunk_by(|one, other| one.collective == other.collective)
}

/// Splits one collective's sorted rules into runs with the same rank count.
pub(super) fn by_ranks(all: &[AlgorithmRule]) -> impl Iterator<Item = &[AlgorithmRule]> {
    all.chunk_by(|one, other| one.ranks == other.ranks)
}
