//! From a suite's text and the flags that change it to a [`Suite`].
//!
//! The flags are applied to the TOML tree first. Each table is then read by the module for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use miette::Result;

use super::node::{Entry, Kind, Node, Table};
use super::stack::{read_launch_table, read_mpi_table};
use super::{
    AxisValue, CompareTable, Key, LimitTable, Matrix, PluginTable, Selector, Suite, measure,
    overrides, schema,
};
use crate::base::text::secrets;
use crate::base::text::source::{Source, Span, Spanned};
use crate::base::text::variables::Variables;
use crate::model::SuiteSource;
use crate::site::mpi;

const BYTE_ORDER_MARK: char = '\u{feff}';

impl Suite {
    /// Reads a suite's text, with `--set`, `--rounds` and `--where` applied.
    pub fn parse(source: &SuiteSource) -> Result<Suite> {
        for assignment in &source.set {
            secrets::learn_typed(assignment);
        }
        secrets::learn_typed(&source.text);

        let text = source
            .text
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&source.text);
        let variables = Arc::new(Variables::new(source.variables.clone()));
        let file = Source {
            name: source.name.clone(),
            text: text.to_owned(),
            folder: source.folder.clone(),
            variables: variables.clone(),
        };
        let mut root = Node::document(&Arc::new(file))?;
        for assignment in &source.set {
            overrides::apply_set(&mut root, assignment, &source.working_folder, &variables)?;
        }
        if let Some(rounds) = source.rounds {
            overrides::apply_rounds(&mut root, rounds, &variables)?;
        }
        Suite::read(&root, source)
    }

    fn read(root: &Node, source: &SuiteSource) -> Result<Suite> {
        let variables = &root.span.source.variables;
        let top = top_table(root)?;
        let mut mpis = names_under(top, "mpi")?;
        mpis.extend(mpi::built_in_names().map(String::from));
        let own_axes = names_under(top, "axis")?;

        let matrices = read_matrices(top, &own_axes)?;
        // The values of `[measure]` are read by `plan`. Here only its keys are checked.
        if let Some(node) = top.get("measure") {
            node.table(&measure::keys())?;
        }
        let mut plugins = read_named(top, "plugin", |node| PluginTable::read(node, &mpis))?;
        if let Some(file) = &source.stdin {
            set_default_stdin(&mut plugins, &root.span.with(file.display().to_string()));
        }
        let file_stem = Path::new(&source.name).file_stem().unwrap_or_default();
        let name = match top.read("name", Node::text)? {
            Some(name) => name.to_owned(),
            None => file_stem.to_string_lossy().into_owned(),
        };
        Ok(Suite {
            name,
            description: top.read("description", Node::text)?.map(str::to_owned),
            folder: source.folder.clone(),
            matrices,
            measure: read_named(top, "measure", |node| Ok(node.clone()))?,
            launch: top
                .read("launch", |node| read_launch_table(node, &mpis))?
                .unwrap_or_default(),
            compare: top.read_each("compare", |node| CompareTable::read(node, &own_axes))?,
            limits: top.read_each("limit", |node| LimitTable::read(node, &own_axes))?,
            mpis: read_named(top, "mpi", |node| read_mpi_table(node, &mpis))?,
            plugins,
            axes: read_own_axes(top, &mpis)?,
            filters: read_filters(source, variables, &own_axes)?,
            has_exact_rounds: source.rounds.is_some(),
            overridden: !source.set.is_empty(),
            variables: variables.known(),
        })
    }
}

/// The suite's outermost table. A key of the matrix that stands there gets an error of its own.
fn top_table(root: &Node) -> Result<Table<'_>> {
    let known = schema::names(schema::suite());
    for Entry { key, .. } in root.entries()? {
        if !known.contains(&key.as_str()) && Key::parse(key, &[]).is_ok() {
            let message = format!("`{}` is a key of the matrix", key.value);
            return Err(key.span.error(message, "put it under [matrix]"));
        }
    }
    root.table(&known)
}

/// The NAME of each table `[key.NAME]`.
fn names_under(top: Table<'_>, key: &str) -> Result<Vec<String>> {
    let entries = top.entries_of(key)?;
    Ok(entries.iter().map(|entry| entry.key.to_string()).collect())
}

/// Reads each entry of the table `[key]`, by its name.
fn read_named<T>(
    top: Table<'_>,
    key: &str,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    for entry in top.entries_of(key)? {
        all.insert(entry.key.to_string(), read(&entry.node)?);
    }
    Ok(all)
}

/// The matrices, with `[defaults]` filled in. If there are none, `[defaults]` is the only matrix.
fn read_matrices(top: Table<'_>, own_axes: &[String]) -> Result<Vec<Matrix>> {
    let mut defaults = Matrix::empty(top.span);
    if let Some(node) = top.get("defaults") {
        defaults = Matrix::read(node, &defaults, own_axes)?;
    }
    let mut matrices = top.read_each("matrix", |node| Matrix::read(node, &defaults, own_axes))?;
    if matrices.is_empty() {
        matrices.push(defaults);
    }
    for matrix in &matrices {
        if matrix.axis(&Key::Kernel).is_none() {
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
fn read_own_axes(top: Table<'_>, mpis: &[String]) -> Result<BTreeMap<String, Vec<Arc<AxisValue>>>> {
    let mut axes = BTreeMap::new();
    for axis in top.entries_of("axis")? {
        let mut values = Vec::new();
        for entry in axis.node.entries()? {
            values.push(Arc::new(AxisValue::read(&axis.key, entry, mpis)?));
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
) -> Result<Vec<Selector>> {
    let mut filters = Vec::new();
    for text in &source.filter {
        let entry = overrides::assignment("--where", text, &source.working_folder, variables)?;
        let table = Node {
            span: Span::all_of(&entry.key.span.source),
            kind: Kind::Table(vec![entry]),
        };
        filters.push(Selector::read(&table, own_axes)?);
    }
    Ok(filters)
}
