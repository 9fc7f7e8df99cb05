//! `mpitrial kernels`: lists the kernels of bundled or the user's own plugins, or checks them
//! against the plugin contract.

mod check;
mod listing;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{Result, bail};

use super::mpis::{SiteFlag, find_named};
use crate::base::text::source::{Source, Span};
use crate::base::text::suggest;
use crate::model::{CATALOG, Exit, PluginInfo};
use crate::present::Format;
use crate::present::terminal::print;
use crate::site::kit::{Mpi, Plugin};
use crate::site::tables::{Language, PluginSource};
use crate::suite::Suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A plugin's library or C source, or the name of a bundled kernel [default: all bundled kernels]
    #[arg(value_name = "PLUGIN")]
    plugins: Vec<PathBuf>,
    /// Run each kernel against the plugin contract; exit 3 if one breaks it
    #[arg(long)]
    check: bool,
    /// The MPI to load plugins under [default: the site's or the one on PATH, or else one that the library was built for]
    #[arg(long, value_name = "NAME")]
    mpi: Option<String>,
    /// A suite whose [mpi.NAME] tables --mpi may name
    #[arg(long, value_name = "FILE", requires = "mpi")]
    suite: Option<String>,
    #[command(flatten)]
    site: SiteFlag,
    #[arg(long, value_parser = Format::parser(&Format::LIST), default_value = "text", conflicts_with = "check")]
    format: Format,
    /// The tables of the site and of `--suite`. Listing bundled kernels does not read them.
    #[arg(skip)]
    tables: OnceCell<Box<Suite>>,
}

/// A plugin that the user named. If the user named a kernel, the plugin has only that kernel.
struct Subject {
    info: PluginInfo,
    /// The plugin's library, and the MPI that loaded it. A bundled plugin has neither, since it is
    /// known without an MPI.
    loaded: Option<(PathBuf, Mpi)>,
}

/// Lists or checks the named plugins, or all bundled ones.
pub fn execute(args: Args) -> Result<Exit> {
    let mut subjects = Vec::new();
    for name in &args.plugins {
        subjects.push(args.subject(name)?);
    }
    if subjects.is_empty() {
        subjects.extend(CATALOG.iter().map(|info| Subject {
            info: info.clone(),
            loaded: None,
        }));
    }
    if args.check {
        return check_all(subjects, &args);
    }
    let plugins: Vec<&PluginInfo> = subjects.iter().map(|subject| &subject.info).collect();
    print(|out| {
        if args.format == Format::Json {
            return writeln!(out, "{}", serde_json::to_string_pretty(&plugins)?);
        }
        for plugin in &plugins {
            listing::write(plugin, out)?;
        }
        Ok(())
    })?;
    Ok(Exit::Ok)
}

/// Checks each kernel of each plugin against the contract.
fn check_all(subjects: Vec<Subject>, args: &Args) -> Result<Exit> {
    let mut checker = check::Checker::new(&args.tables()?.launch)?;
    for Subject { info, loaded } in subjects {
        let (library, mpi) = match loaded {
            Some(loaded) => loaded,
            None => {
                let mpi = args.mpi()?;
                (mpi.kit.bundled_library(&info.name), mpi)
            }
        };
        for kernel in &info.kernels {
            checker.check(kernel, &library, &mpi)?;
        }
    }
    Ok(checker.conclude())
}

impl Args {
    /// Reads the tables of the site and of `--suite`, unless they have been read.
    fn tables(&self) -> Result<&Suite> {
        if let Some(suite) = self.tables.get() {
            return Ok(suite);
        }
        let suite = self.site.load(self.suite.as_deref())?;
        Ok(self.tables.get_or_init(|| Box::new(suite)))
    }

    /// The MPI that `--mpi` names, or the default one.
    fn mpi(&self) -> Result<Mpi> {
        find_named(self.mpi.as_deref(), self.tables()?)
    }

    /// Looks up a bundled plugin or kernel, or loads a library, compiling it first if need be.
    fn subject(&self, name: &Path) -> Result<Subject> {
        let text = name.to_string_lossy();
        if !name.is_file() && !text.contains(['/', '.']) {
            return Ok(Subject {
                info: bundled_plugin(&text)?,
                loaded: None,
            });
        }
        let mut mpi = self.mpi()?;
        let is_source = Language::of(name).is_some();
        let library = if is_source {
            compile(name, &mpi)?
        } else {
            name.to_owned()
        };
        let plugin = match Plugin::open(&library, &mpi)? {
            Err(misfit) if self.mpi.is_none() => {
                // The library was built for another family of MPIs, so one of those is tried.
                let suite = self.tables()?;
                let fitting = suite
                    .mpi_names()
                    .iter()
                    .filter_map(|name| find_named(Some(name), suite).ok())
                    .find(|mpi| mpi.flavour.about().family == misfit.family);
                mpi = fitting.ok_or(misfit)?;
                Plugin::open(&library, &mpi)??
            }
            opened => opened?,
        };
        Ok(Subject {
            info: plugin.info,
            loaded: Some((plugin.path, mpi)),
        })
    }
}

/// The bundled plugin of this name, or the one that has a kernel of this name, with only that kernel.
fn bundled_plugin(name: &str) -> Result<PluginInfo> {
    for mut plugin in CATALOG.iter().cloned() {
        if !plugin.name.eq_ignore_ascii_case(name) {
            plugin
                .kernels
                .retain(|kernel| kernel.name.eq_ignore_ascii_case(name));
        }
        if !plugin.kernels.is_empty() {
            return Ok(plugin);
        }
    }
    let known = CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .map(|kernel| &kernel.name);
    bail!(
        help = suggest(name, known),
        "{name:?} is neither a file nor a bundled kernel"
    )
}

/// Compiles a plugin's source file, and returns the path of the library.
fn compile(file: &Path, mpi: &Mpi) -> Result<PathBuf> {
    // An error points at the argument, as it would point into a suite.
    let argument = Source {
        name: "PLUGIN".to_owned(),
        text: file.display().to_string(),
        ..Source::default()
    };
    let span = Span::all_of(&Arc::new(argument));
    let here = Path::new(".");
    let source = PluginSource {
        files: vec![span.with(here.join(file))],
        ..PluginSource::default()
    };
    Plugin::compile(&source, here, mpi)
}
