//! Reads `[mpi.NAME]`, which says where to find an MPI.

use miette::Result;

use super::extras::{self, HasExtras};
use crate::site::tables::{Extras, MpiTable, Setup};
use crate::suite::compose;
use crate::suite::declaration::{Declaration, KeyReader, Names, key_names};
use crate::suite::node::Node;
use crate::suite::schema::{one_or_list, text};

/// The keys of `[mpi.NAME]`.
pub(in crate::suite) const KEYS: &[Declaration<MpiTable>] = &[
    Declaration {
        name: "prefix",
        description: "The folder that has its `bin` and `lib`.",
        schema: text,
        read: Some(|mpi, node, _| {
            mpi.prefix = Some(node.path()?);
            Ok(())
        }),
    },
    Declaration {
        name: "library",
        description: "Its shared library.",
        schema: text,
        read: Some(|mpi, node, _| {
            mpi.library = Some(node.path()?);
            Ok(())
        }),
    },
    Declaration {
        name: "setup",
        description: "Shell lines that make its environment, such as `spack env activate x`.",
        schema: || one_or_list(text()),
        read: Some(|mpi, node, _| {
            mpi.setup = Some(read_setup(node)?);
            Ok(())
        }),
    },
    Declaration {
        name: "modules",
        description: "Environment modules to load for it.",
        schema: || one_or_list(text()),
        read: Some(|mpi, node, _| {
            mpi.modules = Some(node.span.with(node.some_words("modules")?));
            Ok(())
        }),
    },
    Declaration {
        name: "mpicc",
        description: "Its C compiler.",
        schema: text,
        read: Some(|mpi, node, _| {
            mpi.mpicc = Some(node.program()?);
            Ok(())
        }),
    },
    Declaration {
        name: "mpiexec",
        description: "Its launcher.",
        schema: text,
        read: Some(|mpi, node, _| {
            mpi.mpiexec = Some(node.program()?);
            Ok(())
        }),
    },
    Declaration {
        name: "kit",
        description: "A folder from `mpitrial prepare --out`.",
        schema: text,
        read: Some(|mpi, node, _| {
            mpi.kit = Some(node.path()?);
            Ok(())
        }),
    },
    extras::env(),
    extras::launcher_args(),
];

impl HasExtras for MpiTable {
    fn extras_mut(&mut self) -> &mut Extras {
        &mut self.extras
    }
}

fn read_setup(node: &Node) -> Result<Setup> {
    let mut texts = Vec::new();
    for item in node.some_items("setup")? {
        let text = item.text()?;
        if text.trim().is_empty() {
            let hint = "give it a shell line, or remove it";
            return Err(item.span.error("`setup` is empty", hint));
        }
        texts.push(item.span.with(text.to_owned()));
    }
    Ok(Setup {
        span: node.span.clone(),
        texts,
        variables: node.span.source.variables.for_shell(),
    })
}

/// Checks one `[mpi.NAME]`, unless it is a site's. A site may have many MPIs, and a fault in one that
/// a suite does not use, such as a variable that is not set here, must not fail that suite.
pub(in crate::suite) fn check(name: &str, node: &Node, names: &Names) -> Result<()> {
    if !is_of_site(node) {
        read(name, node, names)?;
    }
    Ok(())
}

/// Whether a site file has typed some of an `[mpi.NAME]`.
pub(in crate::suite) fn is_of_site(node: &Node) -> bool {
    let entries = node.entries().unwrap_or_default();
    entries.iter().any(|entry| entry.key.span.is_in_site_file())
}

/// Reads one `[mpi.NAME]`.
pub(in crate::suite) fn read(name: &str, node: &Node, names: &Names) -> Result<MpiTable> {
    let mut node = node.clone();
    compose::expand_mpi_table(name, &mut node)?;
    let table = node.table(&key_names(KEYS))?;
    let mut mpi = MpiTable::default();
    KeyReader::new(table, KEYS, names).read_remaining(&mut mpi)?;
    Ok(mpi)
}
