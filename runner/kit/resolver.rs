//! The MPIs and kernels that a suite names, each looked up once.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use miette::Result;

use super::{Misfit, Mpi, Plugin, Program};
use crate::model::{CATALOG, KernelInfo, ParamInfo, Unavailable};
use crate::settings::BuiltIn;
use crate::suite::{self, Key, Node, PluginTable, Span, Suite};

#[derive(Debug)]
pub struct Kernel {
    /// As results spell it: `pingpong` or `acme/ring`.
    pub name: String,
    pub info: KernelInfo,
    pub default_sizes: Arc<[u64]>,
    pub origin: Origin,
}

#[derive(Debug)]
pub enum Origin {
    /// With the name of its plugin in the kit.
    Bundled(&'static str),
    /// With the name of its `[plugin]` table.
    Plugin(String),
    /// The same, where no MPI on this machine can load it, so nothing is known of the kernel.
    Unseen(String),
    Program(String, Box<Program>),
}

/// What a rank runs.
#[derive(Debug, Clone)]
pub enum Payload {
    Library(PathBuf),
    Program,
}

type Available<T> = Result<T, Unavailable>;

pub struct Resolver {
    pub suite: Arc<Suite>,
    /// In the order in which the matrices name them.
    mpis: Vec<(String, Available<Arc<Mpi>>)>,
    /// Those of the matrices.
    pub kernels: BTreeMap<String, Arc<Kernel>>,
    /// By plugin and MPI.
    pub plugins: BTreeMap<(String, String), Available<Plugin>>,
}

impl Kernel {
    pub fn param(&self, name: &str) -> Option<&ParamInfo> {
        self.info.params.iter().find(|param| param.name == name)
    }
}

impl Resolver {
    /// Builds a kit only where a plugin must be asked what it holds, or a library for its algorithms.
    pub fn new(suite: Suite) -> Result<Arc<Resolver>> {
        let suite = Arc::new(suite);
        let mut resolver = Resolver {
            suite: suite.clone(),
            mpis: Vec::new(),
            kernels: BTreeMap::new(),
            plugins: BTreeMap::new(),
        };
        let known = suite.mpi_names();
        for matrix in &suite.matrices {
            let names = match matrix.axis(&Key::BuiltIn(BuiltIn::MpiName)) {
                Some(axis) => axis
                    .values
                    .iter()
                    .map(|node| node.parse(|name| suite::mpi_name(name, &known)))
                    .collect::<Result<_>>()?,
                None => vec!["default".to_owned()],
            };
            for name in names {
                if resolver.mpis.iter().all(|(known, _)| *known != name) {
                    let mpi = Mpi::find_for(&name, suite.mpis.get(&name), suite.launch.launcher)?;
                    resolver.mpis.push((name, mpi.map(Arc::new)));
                }
            }
        }
        if suite
            .matrices
            .iter()
            .any(|matrix| matrix.axis(&Key::Algorithm).is_some())
        {
            resolver
                .mpis()
                .try_for_each(|mpi| mpi.prepare().map(drop))?;
        }
        for node in suite
            .matrices
            .iter()
            .filter_map(|matrix| matrix.axis(&Key::Kernel))
            .flat_map(|axis| &axis.values)
        {
            let typed = node.text()?;
            if resolver.bundled_kernel(typed).is_none() {
                resolver.load(typed.split('/').next().unwrap_or(typed))?;
            }
            let kernel = resolver.kernel(node)?;
            resolver
                .kernels
                .entry(kernel.name.clone())
                .or_insert(kernel);
        }
        Ok(Arc::new(resolver))
    }

    pub fn mpi(&self, name: &str) -> Available<&Arc<Mpi>> {
        match self.mpis.iter().find(|(known, _)| known == name) {
            Some((_, mpi)) => mpi.as_ref().map_err(Unavailable::clone),
            None => Err(Unavailable("it is not in the matrix".into())),
        }
    }

    /// Those that this machine has.
    pub fn mpis(&self) -> impl Iterator<Item = &Arc<Mpi>> {
        self.mpis.iter().filter_map(|(_, mpi)| mpi.as_ref().ok())
    }

    pub fn kernel(&self, node: &Node) -> Result<Arc<Kernel>> {
        let typed = node.text()?;
        if let Some(kernel) = self.kernels.get(typed) {
            return Ok(kernel.clone());
        }
        let (plugin, inner) = typed
            .split_once('/')
            .map_or((typed, None), |(plugin, inner)| (plugin, Some(inner)));
        let ours = self.bundled_kernel(typed);
        let name = ours.map_or(typed, |(_, info)| &info.name);
        let (info, origin) = match (ours, self.suite.plugins.get(plugin), inner) {
            (Some((plugin, info)), ..) => (info.clone(), Origin::Bundled(plugin)),
            (_, Some(PluginTable::Program(table)), _) => {
                let program = Box::new(Program::new(table)?);
                (
                    program.info(inner.unwrap_or(plugin), &self.suite)?,
                    Origin::Program(plugin.into(), program),
                )
            }
            (_, Some(_), _) => self.plugin_kernel(plugin, node)?,
            (.., None)
                if self
                    .suite
                    .plugins
                    .keys()
                    .any(|name| name.eq_ignore_ascii_case(typed)) =>
            {
                return Err(node
                    .span
                    .unknown("plugin", typed, self.suite.plugins.keys()));
            }
            (.., None) => {
                return Err(node.span.unknown(
                    "kernel",
                    typed,
                    bundled().map(|(_, info)| &info.name),
                ));
            }
            _ if self.suite.plugins.is_empty() => {
                let hint = format!("declare it in a [plugin.{plugin}] table");
                return Err(node.span.error(format!("unknown plugin {plugin:?}"), hint));
            }
            _ => {
                return Err(node
                    .span
                    .unknown("plugin", plugin, self.suite.plugins.keys()));
            }
        };
        let default_sizes = match (&info.default_sizes, &origin) {
            (_, Origin::Program(..)) => Vec::new(),
            (None, _) => vec![0],
            (Some(sweep), _) => suite::sizes::sweep(sweep).map_err(|fault| {
                node.span.error(
                    format!("the default sizes of {name} cannot be read: {fault}"),
                    "mend the plugin",
                )
            })?,
        };
        Ok(Arc::new(Kernel {
            name: name.to_owned(),
            info,
            default_sizes: default_sizes.into(),
            origin,
        }))
    }

    /// The bundled kernel that a name stands for. The suite's own definition comes first: a program takes
    /// its name over, and any other table of that name must be in use as `NAME/KERNEL` to leave it free.
    fn bundled_kernel(&self, typed: &str) -> Option<(&'static str, &'static KernelInfo)> {
        if let Some(PluginTable::Program(_)) = self.suite.plugins.get(typed) {
            return None;
        }
        for plugin in self
            .suite
            .plugins
            .keys()
            .filter(|name| name.eq_ignore_ascii_case(typed))
        {
            if !self.is_used_by_another_name(plugin, typed) {
                return None;
            }
        }
        bundled().find(|(_, info)| info.name.eq_ignore_ascii_case(typed))
    }

    /// Whether the matrices name a kernel of this plugin, other than as `typed`.
    fn is_used_by_another_name(&self, plugin: &str, typed: &str) -> bool {
        let axes = self
            .suite
            .matrices
            .iter()
            .filter_map(|matrix| matrix.axis(&Key::Kernel));
        let mut names = axes
            .flat_map(|axis| &axis.values)
            .filter_map(|node| node.text().ok());
        names.any(|name| name != typed && name.split('/').next() == Some(plugin))
    }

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
            if found.is_some_and(|other| {
                (&other.params, &other.metrics) != (&info.params, &info.metrics)
            }) {
                let message = format!(
                    "the libraries of {plugin} disagree on the parameters or metrics of this kernel"
                );
                return Err(node.span.error(message, "build them all from one source"));
            }
            found = Some(info);
        }
        Ok(match found {
            Some(info) => (info.clone(), Origin::Plugin(plugin.to_owned())),
            None => (
                KernelInfo {
                    name: typed.to_owned(),
                    ..KernelInfo::default()
                },
                Origin::Unseen(plugin.to_owned()),
            ),
        })
    }

    /// Opens a plugin under each MPI. One library for all of them need fit only some.
    fn load(&mut self, plugin: &str) -> Result<()> {
        if self.plugins.keys().any(|(name, _)| name == plugin) {
            return Ok(());
        }
        let mut misfits: Vec<(Span, Misfit)> = Vec::new();
        let mut fitting: Vec<PathBuf> = Vec::new();
        for mpi in self.mpis().cloned().collect::<Vec<_>>() {
            let located = match self.suite.plugins.get(plugin) {
                Some(PluginTable::Source(source)) => {
                    let span = &source.files[0].span;
                    let library = Plugin::compile(source, &self.suite.folder, &mpi);
                    Some(span.with(library.map_err(|error| span.cause(error, "this plugin"))?))
                }
                Some(PluginTable::Library(paths)) => paths.get(mpi.names()).cloned(),
                _ => return Ok(()),
            };
            let opened = match located {
                None => Err(Unavailable(format!(
                    "the plugin {plugin} has no library for {}",
                    mpi.name
                ))),
                Some(path) => {
                    match Plugin::open(&path, &mpi)
                        .map_err(|error| path.span.cause(error, "this plugin"))?
                    {
                        Ok(opened) => {
                            fitting.push(opened.path.clone());
                            Ok(opened)
                        }
                        Err(misfit) => {
                            misfits.push((path.span, misfit.clone()));
                            Err(Unavailable(misfit.to_string()))
                        }
                    }
                }
            };
            self.plugins
                .insert((plugin.to_owned(), mpi.name.clone()), opened);
        }
        match misfits
            .into_iter()
            .find(|(_, misfit)| !fitting.contains(&misfit.path))
        {
            Some((span, misfit)) => Err(span.cause(misfit.into(), "this plugin")),
            None => Ok(()),
        }
    }

    /// The library that a kernel is in, if it is here.
    pub fn file(&self, kernel: &Kernel, mpi: &Mpi) -> Option<PathBuf> {
        match self.payload(kernel, mpi).ok()? {
            Payload::Library(path) => Some(path),
            Payload::Program => None,
        }
    }

    pub fn payload(&self, kernel: &Kernel, mpi: &Mpi) -> Available<Payload> {
        match &kernel.origin {
            Origin::Bundled(plugin) => Ok(Payload::Library(mpi.kit.bundled(plugin))),
            Origin::Plugin(plugin) | Origin::Unseen(plugin) => {
                let library = self
                    .plugins
                    .get(&(plugin.clone(), mpi.name.clone()))
                    .ok_or_else(|| Unavailable("its plugin was not loaded".into()))?;
                Ok(Payload::Library(
                    library.as_ref().map_err(Unavailable::clone)?.path.clone(),
                ))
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
