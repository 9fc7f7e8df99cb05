//! Reads the tables that say what a launch is made of: `[mpi.NAME]`, `[axis.NAME.VALUE]` and `[launch]`.
//!
//! Each of them may add variables and arguments to the launcher's command, as its [`Extras`].

use miette::Result;

use super::node::{Entry, Kind, Node, Table};
use super::schema;
use crate::base::text::Problem;
use crate::base::text::secrets::{self, looks_secret};
use crate::base::text::source::Spanned;
use crate::base::text::variables::Variables;
use crate::site::batch::Resources;
use crate::site::launcher::{self, Custom, Launcher};
use crate::site::mpi;
use crate::site::tables::{ByMpi, Extras, HostSource, LaunchTable, MpiTable, Variable};

/// The seconds that an axis's `before` or `after` may take, unless the suite gives a `timeout`.
const DEFAULT_COMMAND_TIMEOUT: f64 = 600.0;

/// Reads a single value, or a table of values whose keys are among `mpis`.
pub(super) fn read_by_mpi<T>(
    node: &Node,
    mpis: &[String],
    read: impl Fn(&Node) -> Result<T>,
) -> Result<ByMpi<T>> {
    let Kind::Table(entries) = &node.kind else {
        return Ok(ByMpi {
            all: Some(read(node)?),
            each: Vec::new(),
        });
    };
    let mut each = Vec::new();
    for Entry { key, node } in entries {
        let name = mpi_name(key, mpis).map_err(|problem| key.span.blame(problem))?;
        each.push((name, read(node)?));
    }
    Ok(ByMpi { all: None, each })
}

/// The proper spelling of an MPI's name. It must be one of `mpis`, or a built-in name in any letter
/// case.
pub fn mpi_name(name: &str, mpis: &[String]) -> Result<String, Problem> {
    if mpis.iter().any(|known| known == name) {
        return Ok(name.to_owned());
    }
    match mpi::built_in_names().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) => Ok(known.to_string()),
        None => Err(Problem::unknown("MPI", name, mpis)),
    }
}

/// Fails unless a name can be that of an environment variable.
pub(super) fn check_variable_name(name: &str) -> Result<(), Problem> {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_valid {
        let message = format!("{name:?} cannot name a variable");
        return Err(Problem::new(message, "use letters, digits and _"));
    }
    Ok(())
}

fn read_variable(Entry { key, node }: &Entry) -> Result<Variable> {
    check_variable_name(key).map_err(|problem| key.span.blame(problem))?;
    let has_secret_name = looks_secret(key);
    // The variables that a secret is made from must not be remembered in the run's folder.
    let span = if has_secret_name {
        node.span.unpinned()
    } else {
        node.span.clone()
    };
    let expanded = span.expand(&node.word()?)?;
    if has_secret_name {
        learn_secret(key, &expanded.text, &span.source.variables);
    }
    Ok(Variable {
        name: key.clone(),
        value: expanded.text,
        secret: expanded.secret || has_secret_name,
    })
}

fn read_variables(table: &Node) -> Result<Vec<Variable>> {
    table.entries()?.iter().map(read_variable).collect()
}

/// Marks as secret the value of a variable with a secret's name, and the values of the `sources`
/// that it was made from.
fn learn_secret(name: &str, value: &str, sources: &Variables) {
    for (source, part) in sources.known() {
        match part {
            Some(part) if part == value => secrets::learn_unless_trivial(&source, &part),
            Some(part) => secrets::learn_part(&source, &part),
            None => {}
        }
    }
    secrets::learn_unless_trivial(&format!("SUITE_{name}"), value);
}

/// Reads a table's `env` and `launcher_args`.
fn read_extras(table: Table<'_>, mpis: &[String]) -> Result<Extras> {
    let mut extras = Extras::default();
    if let Some(env) = table.get("env") {
        // An inner table holds the variables for the MPI of its name.
        let mut inner_tables = Vec::new();
        for entry in env.entries()? {
            match entry.node.kind {
                Kind::Table(_) => inner_tables.push(entry.clone()),
                _ => extras.common_env.push(read_variable(entry)?),
            }
        }
        let by_mpi = Node {
            span: env.span.clone(),
            kind: Kind::Table(inner_tables),
        };
        extras.env_by_mpi = read_by_mpi(&by_mpi, mpis, read_variables)?;
    }
    if let Some(args) = table.get("launcher_args") {
        extras.args_by_mpi = read_by_mpi(args, mpis, Node::words)?;
    }
    Ok(extras)
}

fn read_modules(node: &Node) -> Result<Spanned<Vec<String>>> {
    Ok(node.span.with(node.some_words("modules")?))
}

/// Reads one `[mpi.NAME]`. `mpis` are the names of all MPIs that the suite may use.
pub(super) fn read_mpi_table(node: &Node, mpis: &[String]) -> Result<MpiTable> {
    let table = node.table(&schema::names(schema::mpi()))?;
    Ok(MpiTable {
        prefix: table.read("prefix", Node::path)?,
        library: table.read("library", Node::path)?,
        modules: table.read("modules", read_modules)?,
        mpicc: table.read("mpicc", Node::program)?,
        mpiexec: table.read("mpiexec", Node::program)?,
        kit: table.read("kit", Node::path)?,
        extras: read_extras(table, mpis)?,
    })
}

/// One `[axis.NAME.VALUE]`: a value of one of the user's own axes.
#[derive(Debug, Clone, Default)]
pub struct AxisValue {
    pub axis: String,
    pub name: String,
    pub extras: Extras,
    /// A shell command that brings the value into force.
    pub before: Option<String>,
    /// A shell command that undoes `before`.
    pub after: Option<String>,
    /// Seconds that each of the two commands may take.
    pub timeout: f64,
}

impl AxisValue {
    /// Reads one entry of `[axis.NAME]`, where `axis` is the NAME.
    pub fn read(axis: &str, Entry { key, node }: &Entry, mpis: &[String]) -> Result<AxisValue> {
        if !matches!(node.kind, Kind::Table(_)) || key.as_str() == "env" {
            let hint = format!(
                "each value has a table of its own, like [axis.{axis}.on]; the matrix then lists them"
            );
            let message = format!("`{}` is not a value of the axis {axis:?}", key.value);
            return Err(key.span.error(message, hint));
        }
        let table = node.table(&schema::names(schema::axis_value()))?;
        Ok(AxisValue {
            axis: axis.to_owned(),
            name: key.to_string(),
            extras: read_extras(table, mpis)?,
            before: table.read("before", Node::text)?.map(str::to_owned),
            after: table.read("after", Node::text)?.map(str::to_owned),
            timeout: table
                .read("timeout", Node::seconds)?
                .unwrap_or(DEFAULT_COMMAND_TIMEOUT),
        })
    }

    /// Whether the value has a `before` or an `after`.
    pub fn has_commands(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }
}

/// Reads the `hostfile` or the `hosts` of `[launch]`.
fn read_host_source(table: Table<'_>) -> Result<HostSource> {
    match (table.get("hostfile"), table.get("hosts")) {
        (Some(_), Some(list)) => {
            let message = "both `hostfile` and `hosts` are given";
            Err(list.span.error(message, "keep one of them"))
        }
        (Some(file), None) => {
            // Each batch job has a node file of its own, so a resume must expand the path anew.
            let unpinned = Node {
                span: file.span.unpinned(),
                kind: file.kind.clone(),
            };
            Ok(HostSource::File(unpinned.path()?))
        }
        (None, Some(list)) => {
            let names = list.some_words("hosts")?;
            Ok(HostSource::List(list.span.clone(), names))
        }
        (None, None) => Ok(HostSource::Surroundings),
    }
}

/// Reads a launcher's name, or a command as a list. `None` stands for each MPI's own `mpiexec`.
fn read_launcher(node: &Node) -> Result<Option<&'static dyn Launcher>> {
    if !matches!(node.kind, Kind::List(_)) {
        return node.one_of("launcher", launcher::NAMED);
    }
    let words = node.some_items("launcher")?;
    let args = words[1..]
        .iter()
        .map(|word| word.parse_word(Custom::check))
        .collect::<Result<_>>()?;
    let custom = Custom {
        program: words[0].program()?.value,
        args,
    };
    // The other launchers are constants. A suite has only one launcher, so leaking it costs little.
    Ok(Some(Box::leak(Box::new(custom))))
}

/// Reads the keys of `[launch]` that are for `--submit`.
fn read_resources(table: Table<'_>) -> Result<Resources> {
    let partition = table.read("partition", Node::word)?;
    let account = table.read("account", Node::word)?;
    let submit_args = table.read("submit_args", Node::words)?.unwrap_or_default();
    Ok(Resources {
        partition,
        account,
        submit_args: submit_args.into_iter().map(|word| word.value).collect(),
        nodes: table.read("nodes", |node| node.count(1))?,
        time_limit: table.read("time_limit", Node::seconds)?,
    })
}

/// Reads `[launch]`. `mpis` are the names of all MPIs that the suite may use.
pub(super) fn read_launch_table(node: &Node, mpis: &[String]) -> Result<LaunchTable> {
    let table = node.table(&schema::names(schema::launch()))?;
    let host_source = read_host_source(table)?;
    let launcher = table.read("launcher", read_launcher)?;
    Ok(LaunchTable {
        launcher: launcher.flatten(),
        names_mpiexec: matches!(launcher, Some(None)),
        host_source,
        named_agent: table.read("agent", Node::program)?,
        extras: read_extras(table, mpis)?,
        trust_options: table.read("check_options", Node::flag)? == Some(false),
        outage_timeout: table.read("outage_timeout", Node::seconds)?,
        resources: read_resources(table)?,
    })
}
