//! The key `algorithm`: the algorithms that a cell's MPI has for its collective.
//!
//! Libraries choose algorithms by counts of elements, so this also says what a size means in those
//! terms.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

use super::PlannedCell;
use crate::model::{Collective, DEFAULT_ALGORITHM, Unavailable, Value};
use crate::site::kit::Mpi;
use crate::site::mpi::tuning::Algorithm;
use crate::suite::{MatrixKey, Node, Resolver};

/// The value of `algorithm` that stands for the default and every algorithm of the library.
const ALL: &str = "all";

/// What a cell's algorithm is.
#[derive(Debug, Clone)]
pub enum Chosen {
    /// The library's own choice.
    Default,
    Forced(Algorithm),
    /// A name that this library lacks for this collective.
    Missing(String),
}

impl Chosen {
    /// The value of the key `algorithm`.
    pub fn name(&self) -> &str {
        match self {
            Chosen::Default => DEFAULT_ALGORITHM,
            Chosen::Forced(algorithm) => &algorithm.name,
            Chosen::Missing(name) => name,
        }
    }
}

/// Resolves the values of `algorithm`, and remembers the mistakes that only show across all cells.
#[derive(Default)]
pub struct Algorithms<'s> {
    /// The algorithms by MPI and collective, so that each library is asked once for each
    /// collective.
    lists: HashMap<(String, Collective), Arc<[Algorithm]>>,
    /// The names that some library lacks, each with where it was typed.
    missed: Vec<(String, &'s Node)>,
    /// The names that some library has.
    found: BTreeSet<String>,
    /// The first value that was typed for a kernel which is no collective.
    unused: Option<&'s Node>,
    /// Whether the key has been applied to any collective.
    is_used: bool,
}

impl<'s> Algorithms<'s> {
    /// One copy of the cell for each algorithm that the typed value stands for.
    ///
    /// Without a typed value, the cell gets the default algorithm. A cell whose kernel is no
    /// collective does not get the key at all.
    pub fn cells(
        &mut self,
        cell: PlannedCell,
        typed: Option<&'s Node>,
        resolver: &Resolver,
    ) -> Result<Vec<PlannedCell>> {
        let Some(collective) = cell.collective() else {
            self.unused = self.unused.or(typed);
            return Ok(vec![cell]);
        };
        self.is_used = true;
        let algorithms = match typed {
            Some(node) => self.resolve(node, &cell, collective, resolver)?,
            None => vec![Chosen::Default],
        };
        let cells = algorithms.into_iter().map(|chosen| PlannedCell {
            algorithm: Some(chosen),
            ..cell.clone()
        });
        Ok(cells.collect())
    }

    /// The algorithms that a typed value stands for under a cell's MPI.
    fn resolve(
        &mut self,
        node: &'s Node,
        cell: &PlannedCell,
        collective: Collective,
        resolver: &Resolver,
    ) -> Result<Vec<Chosen>> {
        let name = node.word()?.to_ascii_lowercase();
        if name == DEFAULT_ALGORITHM {
            return Ok(vec![Chosen::Default]);
        }
        let Ok(mpi) = resolver.mpi(&cell.settings.mpi.0) else {
            // The MPI is not available, so there is no library to ask and the cell will be skipped.
            let chosen = if name == ALL {
                Chosen::Default
            } else {
                Chosen::Missing(name)
            };
            return Ok(vec![chosen]);
        };
        let list = self.list(mpi, collective)?;
        if name == ALL {
            let mut all = vec![Chosen::Default];
            all.extend(list.iter().cloned().map(Chosen::Forced));
            return Ok(all);
        }
        if let Some(algorithm) = list.iter().find(|algorithm| algorithm.name == name) {
            self.found.insert(name);
            return Ok(vec![Chosen::Forced(algorithm.clone())]);
        }
        self.missed.push((name.clone(), node));
        Ok(vec![Chosen::Missing(name)])
    }

    /// The algorithms that an MPI has for a collective.
    fn list(&mut self, mpi: &Mpi, collective: Collective) -> Result<Arc<[Algorithm]>> {
        let key = (mpi.name.clone(), collective);
        if let Some(list) = self.lists.get(&key) {
            return Ok(list.clone());
        }
        let list: Arc<[Algorithm]> = mpi.algorithms(collective)?.into();
        self.lists.insert(key, list.clone());
        Ok(list)
    }

    /// Fails if no kernel is a collective, or if no library has a typed name for any of the
    /// kernels.
    pub fn check(&self) -> Result<()> {
        if !self.is_used
            && let Some(node) = self.unused
        {
            let hint = "`algorithm` is for kernels that are named after one, such as allreduce";
            return Err(node.span.error("no kernel here is a collective", hint));
        }
        for (name, node) in &self.missed {
            if !self.found.contains(name) {
                return Err(node.span.unknown("algorithm", name, self.known_names()));
            }
        }
        Ok(())
    }

    /// Every value of `algorithm` that would have been accepted.
    fn known_names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::from([ALL, DEFAULT_ALGORITHM]);
        for list in self.lists.values() {
            names.extend(list.iter().map(|algorithm| algorithm.name.as_str()));
        }
        names
    }
}

impl PlannedCell {
    /// The collective that the cell's kernel is named after.
    pub fn collective(&self) -> Option<Collective> {
        Collective::of_kernel(&self.kernel.info.name)
    }

    fn param(&self, name: &str) -> Option<Value> {
        self.value(&MatrixKey::Param(name.into()))
    }

    /// The size in bytes of one element of the cell's datatype.
    pub fn element(&self) -> u64 {
        let datatype = self.param("datatype").map(|name| name.to_string());
        match datatype.as_deref() {
            Some("long" | "double") => 8,
            Some("int" | "float") => 4,
            _ if self.collective().is_some_and(Collective::reduces) => 4,
            _ => 1,
        }
    }

    /// The number of elements in one rank's block at a message size.
    pub fn count(&self, size: u64) -> u64 {
        let elements = size.div_ceil(self.element());
        if self.param("size_is") == Some("total".into()) {
            elements.div_ceil(self.settings.ranks.0.into())
        } else {
            elements
        }
    }

    /// The rank that is the root of the cell's collective.
    pub fn root(&self) -> u32 {
        let asked = self.param("root").and_then(|root| root.as_number());
        let last_rank = self.settings.ranks.0.saturating_sub(1);
        (asked.unwrap_or(0.0) as u32).min(last_rank)
    }

    /// Fails if the cell's algorithm cannot run under this MPI at any size.
    pub(super) fn check_algorithm(&self, mpi: &Mpi) -> Result<(), Unavailable> {
        let (Some(chosen), Some(collective)) = (&self.algorithm, self.collective()) else {
            return Ok(());
        };
        let name = chosen.name();
        if matches!(chosen, Chosen::Missing(_)) {
            let reason = format!("{} has no algorithm {name} for {collective}", mpi.name);
            return Err(Unavailable(reason));
        }
        let tuning = mpi.flavour.about().tuning;
        match tuning.unmet_requirement(collective, name, self.settings.ranks.0, u64::MAX) {
            Some(need) => Err(Unavailable(format!("{name} needs {need}"))),
            None => Ok(()),
        }
    }
}
