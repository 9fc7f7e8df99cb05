//! What the user typed: a suite, with the place of everything in it. `plan` resolves it.

mod gates;
mod key;
mod load;
mod matrix;
mod measure;
mod node;
mod overrides;
pub mod placeholder;
mod plugin;
mod program;
mod schema;
pub mod sizes;
mod source;
mod stack;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::Result;

pub use gates::{CompareTable, LimitTable};
pub use key::Key;
pub use load::{bundled, load, of_program, restore_stored};
pub use matrix::{Axis, Matrix, Selector};
pub use measure::Measure;
pub use node::Node;
use node::{Entry, Kind, Table};
pub use overrides::parse_label;
pub use plugin::{Language, PluginSource, PluginTable};
pub use program::{CommandLine, Pattern, ProgramTable, names_in};
pub use schema::schema;
pub use source::{Source, Span, Spanned};
pub use stack::{AxisValue, Extras, LaunchTable, MpiTable, Variable, mpi_name};
use variables::Variables;
pub use variables::looks_secret;

use crate::model::SuiteSource;
use crate::mpi;

#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    pub folder: PathBuf,
    pub matrices: Vec<Matrix>,
    /// The keys of `[measure]`.
    pub measure: BTreeMap<String, Node>,
    pub launch: LaunchTable,
    pub compare: Vec<CompareTable>,
    pub limits: Vec<LimitTable>,
    pub mpis: BTreeMap<String, MpiTable>,
    pub plugins: BTreeMap<String, PluginTable>,
    pub axes: BTreeMap<String, Vec<Arc<AxisValue>>>,
    /// From `--where`. A cell must match them all.
    pub filters: Vec<Selector>,
    /// Whether `--set` changed anything.
    pub overridden: bool,
    /// Whether `--rounds` was given, so that no cell gets more.
    pub has_exact_rounds: bool,
    /// See [`SuiteSource::variables`].
    pub variables: BTreeMap<String, Option<String>>,
}

impl Suite {
    pub fn parse(source: &SuiteSource) -> Result<Suite> {
        for typed in source.set.iter().chain([&source.text]) {
            crate::text::secrets::learn_typed(typed);
        }
        let text = source
            .text
            .strip_prefix('\u{feff}')
            .unwrap_or(&source.text)
            .to_owned();
        let variables = Arc::new(Variables::new(source.variables.clone()));
        let file = Source {
            name: source.name.clone(),
            text,
            folder: source.folder.clone(),
            variables: variables.clone(),
        };
        let mut root = Node::document(&Arc::new(file))?;
        for set in &source.set {
            let entry = overrides::assignment("--set", set, &source.working_folder, &variables)?;
            // The two ways of naming hosts replace each other.
            if matches!(entry.key.as_str(), "launch.hosts" | "launch.hostfile") {
                overrides::remove(&mut root, &["launch", "hosts"]);
                overrides::remove(&mut root, &["launch", "hostfile"]);
            }
            overrides::apply(&mut root, entry)?;
        }
        if let Some(rounds) = source.rounds {
            let rounds = overrides::assignment(
                "--rounds",
                &format!("measure.rounds={rounds}"),
                Path::new(""),
                &variables,
            )?;
            overrides::apply(&mut root, rounds)?;
            for table in [&[][..], &["matrix"], &["defaults"]] {
                overrides::remove(&mut root, &[table, &["measure", "max_rounds"]].concat());
            }
        }
        Suite::read(&root, source)
    }

    fn read(root: &Node, source: &SuiteSource) -> Result<Suite> {
        let variables = &root.span.source.variables;
        let keys = schema::names(schema::suite());
        let misplaced = |entry: &&Entry| {
            !keys.contains(&entry.key.as_str()) && Key::parse(&entry.key, &[]).is_ok()
        };
        if let Some(Entry { key, .. }) = root.entries()?.iter().find(misplaced) {
            let message = format!("`{}` is a key of the matrix", **key);
            return Err(key.span.error(message, "put it under [matrix]"));
        }
        let top = root.table(&keys)?;
        let entries =
            |key| Ok::<_, miette::Report>(top.read(key, Node::entries)?.unwrap_or_default().iter());
        let names = |key| Ok::<_, miette::Report>(entries(key)?.map(|entry| entry.key.to_string()));
        let mpis: Vec<String> = names("mpi")?
            .chain(mpi::built_in_names().map(String::from))
            .collect();
        let own_axes: Vec<String> = names("axis")?.collect();

        let mut defaults = Matrix::empty(&root.span);
        if let Some(node) = top.get("defaults") {
            defaults = Matrix::read(node, &defaults, &own_axes)?;
        }
        let mut matrices = each(&top, "matrix", |node| {
            Matrix::read(node, &defaults, &own_axes)
        })?;
        if matrices.is_empty() {
            matrices.push(defaults);
        }
        if let Some(matrix) = matrices
            .iter()
            .find(|matrix| matrix.axis(&Key::Kernel).is_none())
        {
            let hint = "add `kernel = \"pingpong\"` under [matrix]";
            return Err(matrix.span.error("no kernel is named", hint));
        }

        top.read("measure", |node| node.table(&measure::keys()))?;
        let values = |axis: &Entry| -> Result<_> {
            let read = |value| AxisValue::read(&axis.key, value, &mpis).map(Arc::new);
            let values = axis.node.entries()?.iter().map(read);
            Ok((axis.key.to_string(), values.collect::<Result<_>>()?))
        };
        let filter = |text: &String| {
            let entry = overrides::assignment("--where", text, &source.working_folder, variables)?;
            let span = Span::all_of(&entry.key.span.source);
            Selector::read(
                &Node {
                    span,
                    kind: Kind::Table(vec![entry]),
                },
                &own_axes,
            )
        };
        let stem = Path::new(&source.name)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let mut plugins = named(&top, "plugin", |node| PluginTable::read(node, &mpis))?;
        if let Some(file) = &source.stdin {
            for plugin in plugins.values_mut() {
                if let PluginTable::Program(program) = plugin {
                    program
                        .stdin
                        .get_or_insert(root.span.with(file.display().to_string()));
                }
            }
        }
        Ok(Suite {
            name: top.read("name", Node::text)?.unwrap_or(&stem).to_owned(),
            description: top.read("description", Node::text)?.map(str::to_owned),
            folder: source.folder.clone(),
            matrices,
            measure: named(&top, "measure", |node| Ok(node.clone()))?,
            launch: top
                .read("launch", |node| LaunchTable::read(node, &mpis))?
                .unwrap_or_default(),
            compare: each(&top, "compare", |node| CompareTable::read(node, &own_axes))?,
            limits: each(&top, "limit", |node| LimitTable::read(node, &own_axes))?,
            mpis: named(&top, "mpi", |node| MpiTable::read(node, &mpis))?,
            plugins,
            axes: entries("axis")?.map(values).collect::<Result<_>>()?,
            filters: source.filter.iter().map(filter).collect::<Result<_>>()?,
            has_exact_rounds: source.rounds.is_some(),
            overridden: !source.set.is_empty(),
            variables: variables.known(),
        })
    }

    /// Every name that the key `mpi` may take.
    pub fn mpi_names(&self) -> Vec<String> {
        self.mpis
            .keys()
            .cloned()
            .chain(mpi::built_in_names().map(String::from))
            .collect()
    }
}

fn each<T>(top: &Table, key: &str, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    top.get(key)
        .map_or(&[][..], Node::items)
        .iter()
        .map(read)
        .collect()
}

fn named<T>(
    top: &Table,
    key: &str,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let entries = top.read(key, Node::entries)?.unwrap_or_default();
    entries
        .iter()
        .map(|entry| Ok((entry.key.to_string(), read(&entry.node)?)))
        .collect()
}
