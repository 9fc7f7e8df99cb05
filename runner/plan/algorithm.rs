//! The key `algorithm`: which a cell's library has for its collective, and what sizes mean to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use miette::Result;

use super::Cell;
use crate::kit::Resolver;
use crate::model::{Collective, DEFAULT_ALGORITHM, Unavailable, Value};
use crate::mpi::tuning::Algorithm;
use crate::suite::{Key, Node};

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
    pub fn name(&self) -> &str {
        match self {
            Chosen::Default => DEFAULT_ALGORITHM,
            Chosen::Forced(algorithm) => &algorithm.name,
            Chosen::Missing(name) => name,
        }
    }
}

/// Asks each library once for each collective.
#[derive(Default)]
pub struct Algorithms<'s> {
    lists: HashMap<(String, Collective), Arc<[Algorithm]>>,
    /// Where a name was typed, and whether some library that was asked lacks it, or has it.
    missed: Vec<(String, &'s Node)>,
    found: BTreeSet<String>,
    /// The key, if it is there and no cell has had a use for it.
    unused: Option<&'s Node>,
    is_used: bool,
}

impl<'s> Algorithms<'s> {
    /// A cell for each algorithm that the word stands for. Without one it is the default's.
    /// A kernel that is no collective does not get the key.
    pub fn cells(
        &mut self,
        cell: Cell,
        typed: Option<&'s Node>,
        resolver: &Resolver,
    ) -> Result<Vec<Cell>> {
        let Some(collective) = cell.collective() else {
            self.unused = self.unused.or(typed);
            return Ok(vec![cell]);
        };
        self.is_used = true;
        let word = typed
            .map(Node::word)
            .transpose()?
            .map(|word| word.to_ascii_lowercase());
        let with = |chosen| Cell {
            algorithm: Some(chosen),
            ..cell.clone()
        };
        let (Some(node), Some(word)) = (typed, word.filter(|word| word != DEFAULT_ALGORITHM))
        else {
            return Ok(vec![with(Chosen::Default)]);
        };
        let Ok(mpi) = resolver.mpi(&cell.settings.mpi.0) else {
            return Ok(vec![with(if word == ALL {
                Chosen::Default
            } else {
                Chosen::Missing(word)
            })]);
        };
        let list = match self.lists.get(&(mpi.name.clone(), collective)) {
            Some(list) => list.clone(),
            None => mpi.algorithms(collective)?.into(),
        };
        self.lists
            .insert((mpi.name.clone(), collective), list.clone());
        if word == ALL {
            let forced = list.iter().cloned().map(Chosen::Forced);
            return Ok([Chosen::Default]
                .into_iter()
                .chain(forced)
                .map(with)
                .collect());
        }
        Ok(vec![with(
            match list.iter().find(|algorithm| algorithm.name == word) {
                Some(algorithm) => {
                    self.found.insert(word);
                    Chosen::Forced(algorithm.clone())
                }
                None => {
                    self.missed.push((word.clone(), node));
                    Chosen::Missing(word)
                }
            },
        )])
    }

    /// An error for a name that no library here has for any of the kernels.
    pub fn check(&self) -> Result<()> {
        if let Some(node) = self.unused.filter(|_| !self.is_used) {
            let hint = "`algorithm` is for kernels that are named after one, such as allreduce";
            return Err(node.span.error("no kernel here is a collective", hint));
        }
        let Some((word, node)) = self
            .missed
            .iter()
            .find(|(word, _)| !self.found.contains(word))
        else {
            return Ok(());
        };
        let known = self
            .lists
            .values()
            .flat_map(|list| list.iter())
            .map(|algorithm| algorithm.name.as_str());
        Err(node.span.unknown(
            "algorithm",
            word,
            BTreeSet::from_iter(known.chain([ALL, DEFAULT_ALGORITHM])),
        ))
    }
}

impl Cell {
    pub fn collective(&self) -> Option<Collective> {
        Collective::of_kernel(&self.kernel.info.name)
    }

    fn param(&self, name: &str) -> Option<Value> {
        self.value(&Key::Param(name.into()))
    }

    /// The bytes of one element.
    pub fn element(&self) -> u64 {
        match self
            .param("datatype")
            .map(|name| name.to_string())
            .as_deref()
        {
            Some("long" | "double") => 8,
            Some("int" | "float") => 4,
            _ if self.collective().is_some_and(Collective::reduces) => 4,
            _ => 1,
        }
    }

    /// The elements in one rank's block at a size.
    pub fn count(&self, size: u64) -> u64 {
        let is_total = self.param("size_is") == Some("total".into());
        size.div_ceil(self.element()).div_ceil(if is_total {
            self.settings.ranks.0.into()
        } else {
            1
        })
    }

    pub fn root(&self) -> u32 {
        let root = self
            .param("root")
            .and_then(|root| root.as_number())
            .unwrap_or(0.0) as u32;
        root.min(self.settings.ranks.0.saturating_sub(1))
    }

    /// Whether its algorithm can run at any size under an MPI.
    pub(super) fn check_algorithm(&self, mpi: &crate::kit::Mpi) -> Result<(), Unavailable> {
        let (Some(chosen), Some(collective)) = (&self.algorithm, self.collective()) else {
            return Ok(());
        };
        let name = chosen.name();
        if matches!(chosen, Chosen::Missing(_)) {
            return Err(Unavailable(format!(
                "{} has no algorithm {name} for {collective}",
                mpi.name
            )));
        }
        match mpi
            .flavour
            .about()
            .tuning
            .lacks(collective, name, self.settings.ranks.0, u64::MAX)
        {
            Some(need) => Err(Unavailable(format!("{name} needs {need}"))),
            None => Ok(()),
        }
    }
}
