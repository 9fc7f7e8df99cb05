//! From a suite's text and the flags that change it to a [`Suite`].
//!
//! The files and flags are made into one TOML tree first. Each table is then read by the module for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use miette::Result;

use super::declaration::{Declaration, KeyReader, Names, key_names};
use super::node::{CheckedTable, Node, NodeKind, TomlEntry};
use super::schema::{key_schemas, map_of, matrix_reference, one_or_list, scalar, table, text};
use super::stack::{axis_value, launch_table, mpi_table};
use super::{
    AxisValue, CompareTable, KnownFailureTable, LimitTable, Matrix, MatrixKey, PluginTable, Suite,
    SuiteSelector, compose, gates, known_failure, measure, overrides, plugin,
};
use crate::base::text::source::{Span, Spanned};
use crate::base::text::variables::Variables;
use crate::model::SuiteSource;
use crate::site::mpi;
use crate::site::tables::LaunchTable;

/// The keys of a suite's outermost table.
pub(super) const KEYS: &[Declaration<Suite>] = &[
    Declaration {
        name: "name",
        description: "The suite's name.",
        schema: text,
        read: Some(|suite, node, _| {
            suite.name = node.text()?.to_owned();
            Ok(())
        }),
    },
    Declaration {
        name: "description",
        description: "What it asks.",
        schema: text,
        read: Some(|suite, node, _| {
            suite.description = Some(node.text()?.to_owned());
            Ok(())
        }),
    },
    Declaration {
        name: "include",
        description: "Files that this one adds to and overrides.",
        schema: || one_or_list(text()),
        // `compose` has followed and removed each `include` of a file, so this one is a flag's.
        read: Some(|_, node, _| {
            let hint = "write `include` in a suite or a site file";
            Err(node.span.error("a flag cannot include a file", hint))
        }),
    },
    Declaration {
        name: "vars",
        description: "What `${NAME}` stands for, unless the environment sets NAME.",
        schema: || map_of(scalar()),
        // `compose` reads it.
        read: None,
    },
    Declaration {
        name: "matrix",
        description: "A list is an axis; the cells are the product.",
        schema: || one_or_list(matrix_reference()),
        // `read_matrices` reads it.
        read: None,
    },
    Declaration {
        name: "defaults",
        description: "Keys that all matrices share.",
        schema: matrix_reference,
        // `read_matrices` reads it.
        read: None,
    },
    Declaration {
        name: "measure",
        description: "How cells are measured.",
        schema: measure::table_schema,
        read: Some(|suite, node, _| {
            // The values are read by `plan`, for each cell. Here only the keys are checked.
            node.table(&measure::keys())?;
            suite.measure = read_named(node, |value| Ok(value.clone()))?;
            Ok(())
        }),
    },
    Declaration {
        name: "launch",
        description: "Where and how ranks start.",
        schema: || table(key_schemas(launch_table::KEYS)),
        read: Some(|suite, node, names| {
            suite.launch = launch_table::read(node, names)?;
            Ok(())
        }),
    },
    Declaration {
        name: "compare",
        description: "Comparisons along an axis.",
        schema: || one_or_list(table(key_schemas(gates::COMPARE_KEYS))),
        read: Some(|suite, node, names| {
            suite.compare = node.read_items(|item| CompareTable::read(item, names))?;
            Ok(())
        }),
    },
    Declaration {
        name: "limit",
        description: "Absolute bounds.",
        schema: || one_or_list(table(key_schemas(gates::LIMIT_KEYS))),
        read: Some(|suite, node, names| {
            suite.limits = node.read_items(|item| LimitTable::read(item, names))?;
            Ok(())
        }),
    },
    Declaration {
        name: "known_failure",
        description: "Points that may fail without failing the run.",
        schema: || one_or_list(table(key_schemas(known_failure::KEYS))),
        read: Some(|suite, node, names| {
            suite.known_failures = node.read_items(|item| KnownFailureTable::read(item, names))?;
            Ok(())
        }),
    },
    Declaration {
        name: "mpi",
        description: "MPIs of your own.",
        schema: || map_of(table(key_schemas(mpi_table::KEYS))),
        read: Some(|suite, node, names| {
            for TomlEntry { key, node } in node.entries()? {
                mpi_table::check(key, node, names)?;
                suite.mpis.insert(key.to_string(), node.clone());
            }
            Ok(())
        }),
    },
    Declaration {
        name: "plugin",
        description: "Kernels of your own.",
        schema: || map_of(plugin::table_schema()),
        read: Some(|suite, node, names| {
            suite.plugins = read_named(node, |inner| PluginTable::read(inner, names))?;
            Ok(())
        }),
    },
    Declaration {
        name: "axis",
        description: "Axes of your own: [axis.NAME.VALUE].",
        schema: || map_of(map_of(table(key_schemas(axis_value::KEYS)))),
        read: Some(|suite, node, names| {
            suite.axes = read_own_axes(node, names)?;
            Ok(())
        }),
    },
];

impl Suite {
    /// Reads a suite's text, with its site, its included files, `--set`, `--rounds` and `--where` applied.
    pub fn parse(source: &SuiteSource) -> Result<Suite> {
        let root = &compose::whole_tree(source)?;
        let variables = &root.span.source.variables;
        let top = root.table(&key_names(KEYS))?;
        let mut mpis = names_under(top, "mpi")?;
        mpis.extend(mpi::built_in_names().map(String::from));
        let names = Names {
            mpis,
            own_axes: names_under(top, "axis")?,
        };

        let file_stem = Path::new(&source.name).file_stem().unwrap_or_default();
        let mut suite = Suite {
            name: file_stem.to_string_lossy().into_owned(),
            description: None,
            folder: source.folder.clone(),
            matrices: read_matrices(top, &names)?,
            measure: BTreeMap::new(),
            launch: LaunchTable::default(),
            compare: Vec::new(),
            limits: Vec::new(),
            known_failures: Vec::new(),
            mpis: BTreeMap::new(),
            plugins: BTreeMap::new(),
            axes: BTreeMap::new(),
            filters: Vec::new(),
            has_exact_rounds: source.rounds.is_some(),
            overridden: !source.set.is_empty(),
            variables: BTreeMap::new(),
            tree: root.clone(),
        };
        let mut reader = KeyReader::new(top, KEYS, &names);
        reader.read_first(&mut suite, &["measure", "plugin"])?;
        reader.read_remaining(&mut suite)?;

        if let Some(file) = &source.stdin {
            set_default_stdin(
                &mut suite.plugins,
                &root.span.with(file.display().to_string()),
            );
        }
        suite.filters = read_filters(source, variables, &names.own_axes)?;
        // Only now is it known which variables the suite uses.
        suite.variables = variables.recorded();
        Ok(suite)
    }
}

/// Checks the outermost keys of one file. A key of the matrix that stands there gets an error of its own.
pub(super) fn check_keys(root: &Node) -> Result<()> {
    let known = key_names(KEYS);
    for TomlEntry { key, .. } in root.entries()? {
        if !known.contains(&key.as_str()) && MatrixKey::parse(key, &[]).is_ok() {
            let message = format!("`{}` is a key of the matrix", key.value);
            return Err(key.span.error(message, "put it under [matrix]"));
        }
    }
    root.table(&known)?;
    Ok(())
}

/// The NAME of each table `[key.NAME]`.
fn names_under(top: CheckedTable<'_>, key: &str) -> Result<Vec<String>> {
    let entries = top.entries_of(key)?;
    Ok(entries.iter().map(|entry| entry.key.to_string()).collect())
}

/// Reads each entry of a table, by its name.
fn read_named<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    for entry in node.entries()? {
        all.insert(entry.key.to_string(), read(&entry.node)?);
    }
    Ok(all)
}

/// The matrices, with `[defaults]` filled in. If there are none, `[defaults]` is the only matrix.
fn read_matrices(top: CheckedTable<'_>, names: &Names) -> Result<Vec<Matrix>> {
    let mut defaults = Matrix::empty(top.span);
    if let Some(node) = top.get("defaults") {
        defaults = Matrix::read(node, &defaults, names)?;
    }
    let mut matrices = top.read_each("matrix", |node| Matrix::read(node, &defaults, names))?;
    if matrices.is_empty() {
        matrices.push(defaults);
    }
    for matrix in &matrices {
        if matrix.axis(&MatrixKey::Kernel).is_none() {
            let hint = "add `kernel = \"pingpong\"` under [matrix]";
            return Err(matrix.span.error("no kernel is named", hint));
        }
    }
    Ok(matrices)
}

/// Gives this file as standard input to each program that names none itself.
fn set_default_stdin(plugins: &mut BTreeMap<String, PluginTable>, file: &Spanned<String>) {
    for plugin in plugins.values_mut() {
        if let PluginTable::Program(program) = plugin
            && program.stdin.is_none()
        {
            program.stdin = Some(file.clone());
        }
    }
}

/// Reads the tables `[axis.NAME.VALUE]`.
fn read_own_axes(node: &Node, names: &Names) -> Result<BTreeMap<String, Vec<Arc<AxisValue>>>> {
    let mut axes = BTreeMap::new();
    for axis in node.entries()? {
        let mut values = Vec::new();
        for entry in axis.node.entries()? {
            values.push(Arc::new(AxisValue::read(&axis.key, entry, names)?));
        }
        axes.insert(axis.key.to_string(), values);
    }
    Ok(axes)
}

/// Reads each `--where` as a selector with a single key.
fn read_filters(
    source: &SuiteSource,
    variables: &Arc<Variables>,
    own_axes: &[String],
) -> Result<Vec<SuiteSelector>> {
    let mut filters = Vec::new();
    for text in &source.filter {
        let entry = overrides::assignment("--where", text, &source.working_folder, variables)?;
        let span = Span::all_of(&entry.key.span.source);
        let mut table = Node::new(span, NodeKind::Table(vec![entry]));
        compose::expand_tree(&mut table)?;
        filters.push(SuiteSelector::read(&table, own_axes)?);
    }
    Ok(filters)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(table: &str) -> String {
        let source = SuiteSource {
            text: format!("matrix.kernel = 'barrier'\n{table}"),
            ..SuiteSource::default()
        };
        Suite::parse(&source).unwrap_err().to_string()
    }

    #[test]
    fn of_two_mistakes_the_same_one_is_reported_wherever_it_is_typed() {
        for (table, reported, other, error) in [
            ("compare", "scaling = 'x'", "axis = 1", "unknown scaling"),
            ("compare", "metric = []", "where = 1", "`metric` is empty"),
            (
                "launch",
                "outage_timeout = 'x'",
                "partition = []",
                "cannot read \"x\"",
            ),
            ("launch", "submit_args = 'a b'", "nodes = 0", "found text"),
            (
                "plugin.p",
                "success = ''",
                "command = 'a', stdin = 1",
                "`success` is empty",
            ),
        ] {
            for keys in [[reported, other], [other, reported]] {
                let found = error_of(&format!("{table} = {{ {} }}", keys.join(", ")));
                assert!(found.contains(error), "{keys:?}: {found}");
            }
        }
    }
}
