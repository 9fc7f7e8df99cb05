//! The MPIs and kernels that a suite names, each looked up once.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use miette::{Report, Result};

use super::{MatrixKey, Node, PluginTable, Program, Suite, mpi_name, sizes};
use crate::base::text::source::Span;
use crate::model::axes::BuiltIn;
use crate::model::{CATALOG, KernelInfo, ParamInfo, Unavailable};
use crate::site::kit::{Mpi, Plugin, WrongFamily};

/// A kernel that a suite names, with what is known of it.
#[derive(Debug)]
pub struct Kernel {
    /// The name as results spell it: `pingpong` or `acme/ring`.
    pub name: String,
    pub info: KernelInfo,
    pub default_sizes: Arc<[u64]>,
    pub origin: Origin,
}

/// Where a kernel's code comes from.
#[derive(Debug)]
pub enum Origin {
    /// A kernel of the kit, with the name of its plugin there.
    Bundled(&'static str),
    /// A kernel of a user's plugin, with the name of its `[plugin]` table.
    Plugin(String),
    /// Like `Plugin`, but no MPI on this machine can load the plugin, so nothing is known of the
    /// kernel.
    Unseen(String),
    /// An existing program, with the name of its `[plugin]` table.
    Program(String, Box<Program>),
}

/// What a rank runs.
#[derive(Debug, Clone)]
pub enum Payload {
    Library(PathBuf),
    Program,
}

type Available<T> = Result<T, Unavailable>;

/// Finds the MPI that a name stands for in a suite. The outer error is a mistake in the suite.
type FindMpi = fn(&str, &Suite) -> Result<Available<Mpi>>;

/// A suite with the MPIs, kernels and plugins that its names stand for on this machine.
pub struct Resolver {
    pub suite: Arc<Suite>,
    /// The MPIs, in the order in which the matrices name them.
    mpis: Vec<(String, Available<Arc<Mpi>>)>,
    /// The kernels that the matrices name.
    pub kernels: BTreeMap<String, Arc<Kernel>>,
    /// The opened plugins, by the names of the plugin and of the MPI.
    pub plugins: BTreeMap<(String, String), Available<Plugin>>,
}

impl Kernel {
    pub fn param(&self, name: &str) -> Option<&ParamInfo> {
        self.info.params.iter().find(|param| param.name == name)
    }
}

impl Resolver {
    /// Looks up all that the suite's matrices name. A kit is built only where a plugin must be
    /// asked what it holds, or a library for its algorithms.
    pub fn new(suite: Suite) -> Result<Arc<Resolver>> {
        Resolver::finding_mpis_by(suite, |name, suite| suite.find_mpi(name))
    }

    /// Like [`Resolver::new`], with `find` in place of the search of this machine for an MPI.
    pub(super) fn finding_mpis_by(suite: Suite, find: FindMpi) -> Result<Arc<Resolver>> {
        let suite = Arc::new(suite);
        let mut resolver = Resolver {
            suite: suite.clone(),
            mpis: find_mpis(&suite, find)?,
            kernels: BTreeMap::new(),
            plugins: BTreeMap::new(),
        };
        let names_algorithms = suite
            .matrices
            .iter()
            .any(|matrix| matrix.axis(&MatrixKey::Algorithm).is_some());
        if names_algorithms {
            for mpi in resolver.mpis() {
                mpi.prepare()?;
            }
        }
        for node in kernel_nodes(&suite) {
            let typed = node.text()?;
            if resolver.bundled_kernel(typed).is_none() {
                let (plugin, _) = split_kernel_name(typed);
                resolver.load(plugin)?;
            }
            let kernel = resolver.kernel(node)?;
            resolver
                .kernels
                .entry(kernel.name.clone())
                .or_insert(kernel);
        }
        Ok(Arc::new(resolver))
    }

    /// Returns the MPI of this name, or why it is not available.
    pub fn mpi(&self, name: &str) -> Available<&Arc<Mpi>> {
        match self.mpis.iter().find(|(known, _)| known == name) {
            Some((_, mpi)) => mpi.as_ref().map_err(Unavailable::clone),
            None => Err(Unavailable("it is not in the matrix".into())),
        }
    }

    /// The suite's MPIs that this machine has.
    pub fn mpis(&self) -> impl Iterator<Item = &Arc<Mpi>> {
        self.mpis.iter().filter_map(|(_, mpi)| mpi.as_ref().ok())
    }

    /// Looks up the kernel that a value in the suite names. The error points at the value.
    pub fn kernel(&self, node: &Node) -> Result<Arc<Kernel>> {
        let typed = node.text()?;
        if let Some(kernel) = self.kernels.get(typed) {
            return Ok(kernel.clone());
        }
        let (plugin, inner) = split_kernel_name(typed);
        let bundled = self.bundled_kernel(typed);
        let name = bundled.map_or(typed, |(_, info)| &info.name);
        let (info, origin) = match (bundled, self.suite.plugins.get(plugin)) {
            (Some((plugin, info)), _) => (info.clone(), Origin::Bundled(plugin)),
            (None, Some(PluginTable::Program(table))) => {
                let program = Box::new(Program::new(table)?);
                let info = program.info(inner.unwrap_or(plugin), &self.suite)?;
                (info, Origin::Program(plugin.into(), program))
            }
            (None, Some(_)) => self.plugin_kernel(plugin, node)?,
            (None, None) => return Err(self.unknown_kernel(typed, &node.span)),
        };
        let default_sizes = match (&info.default_sizes, &origin) {
            (_, Origin::Program(..)) => Vec::new(),
            (None, _) => vec![0],
            (Some(sweep), _) => sizes::sweep(sweep).map_err(|fault| {
                let message = format!("the default sizes of {name} cannot be read: {fault}");
                node.span.error(message, "mend the plugin")
            })?,
        };
        Ok(Arc::new(Kernel {
            name: name.to_owned(),
            info,
            default_sizes: default_sizes.into(),
            origin,
        }))
    }

    /// The error for a name that is neither a bundled kernel's nor that of one of the suite's
    /// plugins.
    fn unknown_kernel(&self, typed: &str, span: &Span) -> Report {
        let plugins = &self.suite.plugins;
        let (plugin, inner) = split_kernel_name(typed);
        if inner.is_none() {
            if plugins.keys().any(|name| name.eq_ignore_ascii_case(typed)) {
                return span.unknown("plugin", typed, plugins.keys());
            }
            return span.unknown("kernel", typed, bundled().map(|(_, info)| &info.name));
        }
        if plugins.is_empty() {
            let hint = format!("declare it in a [plugin.{plugin}] table");
            return span.error(format!("unknown plugin {plugin:?}"), hint);
        }
        span.unknown("plugin", plugin, plugins.keys())
    }

    /// Returns the bundled kernel that a name stands for, with the name of its plugin. The suite's
    /// own definition comes first. A program takes its name over. Any other table of that name
    /// leaves the name free only if the table is in use as `NAME/KERNEL`.
    fn bundled_kernel(&self, typed: &str) -> Option<(&'static str, &'static KernelInfo)> {
        if let Some(PluginTable::Program(_)) = self.suite.plugins.get(typed) {
            return None;
        }
        for plugin in self.suite.plugins.keys() {
            if plugin.eq_ignore_ascii_case(typed) && !self.is_used_by_another_name(plugin, typed) {
                return None;
            }
        }
        bundled().find(|(_, info)| info.name.eq_ignore_ascii_case(typed))
    }

    /// Whether the matrices name a kernel of this plugin, other than as `typed`.
    fn is_used_by_another_name(&self, plugin: &str, typed: &str) -> bool {
        let mut names = kernel_nodes(&self.suite).filter_map(|node| node.text().ok());
        names.any(|name| name != typed && split_kernel_name(name).0 == plugin)
    }

    /// Looks a kernel up in each loaded library of its plugin. The libraries must agree on it.
    fn plugin_kernel(&self, plugin: &str, node: &Node) -> Result<(KernelInfo, Origin)> {
        let typed = node.text()?;
        let mut found: Option<&KernelInfo> = None;
        let libraries = self.plugins.iter().filter(|((name, _), _)| name == plugin);
        for library in libraries.filter_map(|(_, library)| library.as_ref().ok()) {
            let full = |info: &KernelInfo| format!("{plugin}/{}", info.name);
            let Some(info) = library.info.kernels.iter().find(|info| full(info) == typed) else {
                return Err(node.span.unknown(
                    "kernel",
                    typed,
                    library.info.kernels.iter().map(full),
                ));
            };
            if let Some(other) = found
                && (other.params != info.params || other.metrics != info.metrics)
            {
                let message = format!(
                    "the libraries of {plugin} disagree on the parameters or metrics of this kernel"
                );
                return Err(node.span.error(message, "build them all from one source"));
            }
            found = Some(info);
        }
        if let Some(info) = found {
            return Ok((info.clone(), Origin::Plugin(plugin.to_owned())));
        }
        let placeholder = KernelInfo {
            name: typed.to_owned(),
            ..KernelInfo::default()
        };
        Ok((placeholder, Origin::Unseen(plugin.to_owned())))
    }

    /// Opens a plugin under each MPI. A library that is named for several MPIs need fit only one.
    fn load(&mut self, plugin: &str) -> Result<()> {
        if self.plugins.keys().any(|(name, _)| name == plugin) {
            return Ok(());
        }
        let mut misfits: Vec<(Span, WrongFamily)> = Vec::new();
        let mut fitting: Vec<PathBuf> = Vec::new();
        let mpis: Vec<Arc<Mpi>> = self.mpis().cloned().collect();
        for mpi in mpis {
            let path = match self.suite.plugins.get(plugin) {
                Some(PluginTable::Source(source)) => {
                    let span = &source.files[0].span;
                    let folder = span.folder_to_run_in().unwrap_or(self.suite.folder.clone());
                    let library = Plugin::compile(source, &folder, &mpi)
                        .map_err(|error| span.cause(error, "this plugin"))?;
                    Some(span.with(library))
                }
                Some(PluginTable::Library(paths)) => paths.get(mpi.names()).cloned(),
                _ => return Ok(()),
            };
            let key = (plugin.to_owned(), mpi.name.clone());
            let Some(path) = path else {
                let reason = format!("the plugin {plugin} has no library for {}", mpi.name);
                self.plugins.insert(key, Err(Unavailable(reason)));
                continue;
            };
            let opened =
                Plugin::open(&path, &mpi).map_err(|error| path.span.cause(error, "this plugin"))?;
            match opened {
                Ok(library) => {
                    fitting.push(library.path.clone());
                    self.plugins.insert(key, Ok(library));
                }
                Err(misfit) => {
                    self.plugins
                        .insert(key, Err(Unavailable(misfit.to_string())));
                    misfits.push((path.span, misfit));
                }
            }
        }
        for (span, misfit) in misfits {
            if !fitting.contains(&misfit.path) {
                return Err(span.cause(misfit.into(), "this plugin"));
            }
        }
        Ok(())
    }

    /// The library that holds a kernel under an MPI, if this machine has one.
    pub fn file(&self, kernel: &Kernel, mpi: &Mpi) -> Option<PathBuf> {
        match self.payload(kernel, mpi).ok()? {
            Payload::Library(path) => Some(path),
            Payload::Program => None,
        }
    }

    /// Returns what ranks run for a kernel under an MPI, or why they cannot run it.
    pub fn payload(&self, kernel: &Kernel, mpi: &Mpi) -> Available<Payload> {
        match &kernel.origin {
            Origin::Bundled(plugin) => Ok(Payload::Library(mpi.kit.bundled_library(plugin))),
            Origin::Plugin(plugin) | Origin::Unseen(plugin) => {
                let library = self
                    .plugins
                    .get(&(plugin.clone(), mpi.name.clone()))
                    .ok_or_else(|| Unavailable("its plugin was not loaded".into()))?;
                match library {
                    Ok(library) => Ok(Payload::Library(library.path.clone())),
                    Err(reason) => Err(reason.clone()),
                }
            }
            Origin::Program(plugin, program) => match program.table.command.get(mpi.names()) {
                Some(_) => Ok(Payload::Program),
                None => Err(Unavailable(format!(
                    "the plugin {plugin} has no command for {}",
                    mpi.name
                ))),
            },
        }
    }
}

/// Each bundled kernel, with the name of its plugin.
fn bundled() -> impl Iterator<Item = (&'static str, &'static KernelInfo)> {
    CATALOG.iter().flat_map(|plugin| {
        plugin
            .kernels
            .iter()
            .map(|info| (plugin.name.as_str(), info))
    })
}

/// Finds each MPI that the matrices name, once.
fn find_mpis(suite: &Suite, find: FindMpi) -> Result<Vec<(String, Available<Arc<Mpi>>)>> {
    let known = suite.mpi_names();
    let mut mpis = Vec::new();
    for matrix in &suite.matrices {
        let names = match matrix.axis(&MatrixKey::BuiltIn(BuiltIn::MpiName)) {
            Some(axis) => axis
                .values
                .iter()
                .map(|node| node.parse(|name| mpi_name(name, &known)))
                .collect::<Result<_>>()?,
            None => vec!["default".to_owned()],
        };
        for name in names {
            if mpis.iter().all(|(found, _)| *found != name) {
                let mpi = find(&name, suite)?;
                mpis.push((name, mpi.map(Arc::new)));
            }
        }
    }
    Ok(mpis)
}

/// The values of the key `kernel` in all matrices.
fn kernel_nodes(suite: &Suite) -> impl Iterator<Item = &Node> {
    let axes = suite
        .matrices
        .iter()
        .filter_map(|matrix| matrix.axis(&MatrixKey::Kernel));
    axes.flat_map(|axis| &axis.values)
}

/// Splits `PLUGIN/KERNEL` at the slash. A name without a slash has no second part.
fn split_kernel_name(typed: &str) -> (&str, Option<&str>) {
    match typed.split_once('/') {
        Some((plugin, kernel)) => (plugin, Some(kernel)),
        None => (typed, None),
    }
}
