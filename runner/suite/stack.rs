//! What a launch is made of: `[mpi.NAME]`, `[axis.NAME.VALUE]` and `[launch]`.

use std::path::PathBuf;

use miette::Result;

use super::node::{Entry, Kind, Node};
use super::schema;
use super::source::{Span, Spanned};
use super::variables::{Variables, looks_secret};
use crate::batch::{self, Resources};
use crate::hosts::{self, Allocation, Hosts};
use crate::launcher::{self, Custom, Launcher};
use crate::mpi;
use crate::text::Problem;
use crate::text::quantity::duration;
use crate::text::secrets;

/// One value for every MPI, or one for each of some.
#[derive(Debug, Clone, Default)]
pub struct ByMpi<T> {
    all: Option<T>,
    each: Vec<(String, T)>,
}

impl<T> ByMpi<T> {
    /// `mpis` are the names that may be keys.
    pub fn read(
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
        let each = entries.iter().map(|Entry { key, node }| {
            Ok((
                mpi_name(key, mpis).map_err(|p| key.span.blame(p))?,
                read(node)?,
            ))
        });
        Ok(ByMpi {
            all: None,
            each: each.collect::<Result<_>>()?,
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.all
            .iter()
            .chain(self.each.iter().map(|(_, value)| value))
    }

    /// The value for an MPI that goes by these names, its own first.
    pub fn get(&self, names: [&str; 2]) -> Option<&T> {
        let named = |name: &&str| {
            self.each
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        names.iter().find_map(named).or(self.all.as_ref())
    }
}

pub fn mpi_name(name: &str, mpis: &[String]) -> Result<String, Problem> {
    let built_in = || {
        mpi::built_in_names()
            .find(|known| known.eq_ignore_ascii_case(name))
            .map(|known| known.to_string())
    };
    mpis.iter()
        .find(|known| *known == name)
        .cloned()
        .or_else(built_in)
        .ok_or_else(|| Problem::unknown("MPI", name, mpis))
}

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: Spanned<String>,
    pub value: String,
    pub secret: bool,
}

/// What a table adds to the launcher's command.
#[derive(Debug, Clone, Default)]
pub struct Extras {
    env: Vec<Variable>,
    env_by_mpi: ByMpi<Vec<Variable>>,
    args: ByMpi<Vec<Spanned<String>>>,
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn variable(Entry { key, node }: &Entry) -> Result<Variable> {
    if !is_variable_name(key) {
        return Err(key.span.error(
            format!("{:?} cannot name a variable", **key),
            "use letters, digits and _",
        ));
    }
    let span = if looks_secret(key) {
        node.span.unpinned()
    } else {
        node.span.clone()
    };
    let expanded = span.expand(&node.word()?)?;
    if looks_secret(key) {
        learn_secret(key, &expanded.text, &span.source.variables);
    }
    Ok(Variable {
        name: key.clone(),
        value: expanded.text,
        secret: expanded.secret || looks_secret(key),
    })
}

/// What goes to a variable with a secret's name is secret too, and so are the `sources` that it was made from.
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

impl Extras {
    fn read(table: super::node::Table<'_>, mpis: &[String]) -> Result<Extras> {
        let mut extras = Extras::default();
        if let Some(env) = table.get("env") {
            let (by_mpi, plain): (Vec<Entry>, Vec<Entry>) = env
                .entries()?
                .iter()
                .cloned()
                .partition(|entry| matches!(entry.node.kind, Kind::Table(_)));
            extras.env = plain.iter().map(variable).collect::<Result<_>>()?;
            let by_mpi = Node {
                span: env.span.clone(),
                kind: Kind::Table(by_mpi),
            };
            extras.env_by_mpi = ByMpi::read(&by_mpi, mpis, |env| {
                env.entries()?.iter().map(variable).collect()
            })?;
        }
        extras.args = table
            .read("launcher_args", |args| ByMpi::read(args, mpis, Node::words))?
            .unwrap_or_default();
        Ok(extras)
    }

    /// The variables for every MPI.
    pub fn common_env(&self) -> &[Variable] {
        &self.env
    }

    pub fn env(&self, mpi: [&str; 2]) -> impl Iterator<Item = &Variable> + use<'_> {
        self.env
            .iter()
            .chain(self.env_by_mpi.get(mpi).into_iter().flatten())
    }

    pub fn has_args(&self) -> bool {
        self.args.values().any(|args| !args.is_empty())
    }

    pub fn args(&self, mpi: [&str; 2]) -> &[Spanned<String>] {
        self.args.get(mpi).map_or(&[], Vec::as_slice)
    }
}

#[derive(Debug, Clone, Default)]
pub struct MpiTable {
    pub prefix: Option<Spanned<PathBuf>>,
    pub library: Option<Spanned<PathBuf>>,
    pub modules: Option<Spanned<Vec<String>>>,
    pub mpicc: Option<Spanned<PathBuf>>,
    pub mpiexec: Option<Spanned<PathBuf>>,
    pub kit: Option<Spanned<PathBuf>>,
    pub extras: Extras,
}

impl MpiTable {
    pub fn read(node: &Node, mpis: &[String]) -> Result<MpiTable> {
        let table = node.table(&schema::names(schema::mpi()))?;
        let modules = |node: &Node| {
            Ok(node.span.with(
                node.some_items("modules")?
                    .iter()
                    .map(Node::word)
                    .collect::<Result<_>>()?,
            ))
        };
        Ok(MpiTable {
            prefix: table.read("prefix", Node::path)?,
            library: table.read("library", Node::path)?,
            modules: table.read("modules", modules)?,
            mpicc: table.read("mpicc", Node::program)?,
            mpiexec: table.read("mpiexec", Node::program)?,
            kit: table.read("kit", Node::path)?,
            extras: Extras::read(table, mpis)?,
        })
    }
}

/// One value of an axis of the user's own.
#[derive(Debug, Clone, Default)]
pub struct AxisValue {
    pub axis: String,
    pub name: String,
    pub extras: Extras,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Seconds that each of the two commands may take.
    pub timeout: f64,
}

impl AxisValue {
    pub fn read(axis: &str, Entry { key, node }: &Entry, mpis: &[String]) -> Result<AxisValue> {
        if !matches!(node.kind, Kind::Table(_)) || key.as_str() == "env" {
            let hint = format!(
                "each value has a table of its own, like [axis.{axis}.on]; the matrix then lists them"
            );
            return Err(key.span.error(
                format!("`{}` is not a value of the axis {axis:?}", **key),
                hint,
            ));
        }
        let table = node.table(&schema::names(schema::axis_value()))?;
        let command = |key| table.read(key, |node| node.text().map(str::to_owned));
        Ok(AxisValue {
            axis: axis.to_owned(),
            name: key.to_string(),
            extras: Extras::read(table, mpis)?,
            before: command("before")?,
            after: command("after")?,
            timeout: table
                .read("timeout", |node| node.parse_word(duration))?
                .unwrap_or(600.0),
        })
    }

    pub fn has_commands(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }
}

#[derive(Debug, Clone, Default)]
enum HostSource {
    /// The batch allocation, or else this machine.
    #[default]
    Surroundings,
    File(Spanned<PathBuf>),
    List(Span, Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub struct LaunchTable {
    /// None for each MPI's own.
    pub launcher: Option<&'static dyn Launcher>,
    /// Whether the suite asks for that in so many words.
    pub names_mpiexec: bool,
    hosts: HostSource,
    agent: Option<Spanned<PathBuf>>,
    pub extras: Extras,
    /// Whether to let through MCA and CVAR names that the library does not list.
    pub trust_options: bool,
    /// For how many seconds launches are tried again while the machine is at fault.
    pub outage_timeout: Option<f64>,
    pub resources: Resources,
}

/// A name, or a command. None is each MPI's own.
fn read_launcher(node: &Node) -> Result<Option<&'static dyn Launcher>> {
    if !matches!(node.kind, Kind::List(_)) {
        return node.one_of("launcher", launcher::NAMED);
    }
    let words = node.some_items("launcher")?;
    let args = words[1..]
        .iter()
        .map(|word| word.parse_word(Custom::check))
        .collect::<Result<_>>()?;
    // Launchers are constants, and a suite has one.
    Ok(Some(Box::leak(Box::new(Custom {
        program: words[0].program()?.value,
        args,
    }))))
}

impl LaunchTable {
    pub fn asks_for_hosts(&self) -> bool {
        self.launcher.is_some_and(Launcher::asks_for_hosts)
    }

    /// Those that it names, or else those of the allocation, or else this machine.
    pub fn hosts_within(&self, allocation: Option<Allocation>) -> Result<Hosts> {
        let named = match &self.hosts {
            HostSource::Surroundings => None,
            HostSource::File(path) => {
                Some(hosts::from_file(path).map_err(|error| path.span.cause(error, "named here"))?)
            }
            HostSource::List(span, names) => {
                Some(hosts::from_list(names).map_err(|error| span.cause(error, "named here"))?)
            }
        };
        Hosts::new(named, allocation, self.asks_for_hosts())
    }

    /// Those that a run would use here and now.
    pub fn hosts(&self) -> Result<Hosts> {
        let hosts = self.hosts_within(batch::allocation()?)?;
        Ok(if self.asks_for_hosts() {
            hosts.or_unnamed(self.resources.nodes.unwrap_or(1))
        } else {
            hosts
        })
    }

    /// The program that reaches other hosts in place of ssh.
    pub fn agent(&self, hosts: &Hosts) -> Option<PathBuf> {
        match &self.agent {
            // Hydra does not search the path.
            Some(agent) => Some(which::which(&**agent).unwrap_or(agent.value.clone())),
            None => hosts.allocation.as_ref()?.agent.clone(),
        }
    }

    pub fn read(node: &Node, mpis: &[String]) -> Result<LaunchTable> {
        let table = node.table(&schema::names(schema::launch()))?;
        let hosts = match (table.get("hostfile"), table.get("hosts")) {
            (Some(_), Some(list)) => {
                return Err(list
                    .span
                    .error("both `hostfile` and `hosts` are given", "keep one of them"));
            }
            // Each batch job has a node file of its own.
            (Some(file), None) => HostSource::File(
                Node {
                    span: file.span.unpinned(),
                    ..file.clone()
                }
                .path()?,
            ),
            (None, Some(list)) => HostSource::List(
                list.span.clone(),
                list.some_items("hosts")?
                    .iter()
                    .map(Node::word)
                    .collect::<Result<_>>()?,
            ),
            (None, None) => HostSource::Surroundings,
        };
        let launcher = table.read("launcher", read_launcher)?;
        let words = |node: &Node| Ok(node.words()?.into_iter().map(|word| word.value).collect());
        Ok(LaunchTable {
            launcher: launcher.flatten(),
            names_mpiexec: matches!(launcher, Some(None)),
            hosts,
            agent: table.read("agent", Node::program)?,
            extras: Extras::read(table, mpis)?,
            trust_options: table.read("check_options", Node::flag)? == Some(false),
            outage_timeout: table.read("outage_timeout", |node| node.parse_word(duration))?,
            resources: Resources {
                partition: table.read("partition", Node::word)?,
                account: table.read("account", Node::word)?,
                submit_args: table.read("submit_args", words)?.unwrap_or_default(),
                nodes: table.read("nodes", |node| node.count(1))?,
                time_limit: table.read("time_limit", |node| node.parse_word(duration))?,
            },
        })
    }
}
