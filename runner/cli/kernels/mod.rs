//! `mpitrial kernels`.

mod check;
mod listing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{Result, bail};

use super::prepare::find_mpi;
use super::{Format, print};
use crate::kit::{Mpi, Plugin};
use crate::model::{CATALOG, Exit, PluginInfo};
use crate::mpi;
use crate::suite::{self, PluginSource, Source, Span, Suite};
use crate::text::suggest;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A plugin's library or C source, or the name of a bundled kernel [default: all bundled kernels]
    #[arg(value_name = "PLUGIN")]
    plugins: Vec<PathBuf>,
    /// Run each kernel against the plugin contract; exit 3 if one breaks it
    #[arg(long)]
    check: bool,
    /// The MPI to load plugins under [default: the one on PATH, or else one that the library was built for]
    #[arg(long, value_name = "NAME")]
    mpi: Option<String>,
    /// A suite whose [mpi.NAME] tables --mpi may name
    #[arg(long, value_name = "FILE", requires = "mpi")]
    suite: Option<String>,
    #[arg(long, value_enum, default_value = "text", conflicts_with = "check")]
    format: Format,
}

/// A plugin that was asked for, with only the kernels that were.
struct Subject {
    info: PluginInfo,
    /// None for a bundled plugin, which is known without an MPI.
    loaded: Option<(PathBuf, Mpi)>,
}

pub fn execute(args: Args) -> Result<Exit> {
    let mut subjects = args
        .plugins
        .iter()
        .map(|name| args.subject(name))
        .collect::<Result<Vec<_>>>()?;
    if subjects.is_empty() {
        subjects.extend(CATALOG.iter().map(|info| Subject {
            info: info.clone(),
            loaded: None,
        }));
    }
    if args.check {
        let mut checker = check::Checker::new()?;
        for Subject { info, loaded } in subjects {
            let bundled = || args.mpi().map(|mpi| (mpi.kit.bundled(&info.name), mpi));
            let (library, mpi) = loaded.map_or_else(bundled, Ok)?;
            info.kernels
                .iter()
                .try_for_each(|kernel| checker.check(kernel, &library, &mpi))?;
        }
        return Ok(checker.conclude());
    }
    let plugins: Vec<&PluginInfo> = subjects.iter().map(|subject| &subject.info).collect();
    print(|out| match args.format {
        Format::Text => plugins
            .iter()
            .try_for_each(|plugin| listing::write(plugin, out)),
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&plugins)?),
    })?;
    Ok(Exit::Ok)
}

impl Args {
    fn mpi(&self) -> Result<Mpi> {
        let suite = self
            .suite
            .as_ref()
            .map(|name| Suite::parse(&suite::load(name)?))
            .transpose()?;
        find_mpi(self.mpi.as_deref().unwrap_or("default"), suite.as_ref())
    }

    fn subject(&self, name: &Path) -> Result<Subject> {
        let text = name.to_string_lossy();
        if !name.is_file() && !text.contains(['/', '.']) {
            return Ok(Subject {
                info: bundled(&text)?,
                loaded: None,
            });
        }
        let mut mpi = self.mpi()?;
        let is_source = suite::Language::of(name).is_some();
        let library = if is_source {
            compile(name, &mpi)?
        } else {
            name.to_owned()
        };
        let plugin = match Plugin::open(&library, &mpi)? {
            Err(misfit) if self.mpi.is_none() => {
                let mut family = mpi::ALL
                    .iter()
                    .map(|flavour| flavour.about())
                    .filter(|about| about.family == misfit.family);
                mpi = family
                    .find_map(|about| find_mpi(about.name, None).ok())
                    .ok_or_else(|| misfit.clone())?;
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
fn bundled(name: &str) -> Result<PluginInfo> {
    for mut plugin in CATALOG.iter().cloned() {
        plugin.kernels.retain(|kernel| {
            [&plugin.name, &kernel.name]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
        });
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

fn compile(file: &Path, mpi: &Mpi) -> Result<PathBuf> {
    let typed = Source {
        name: "PLUGIN".to_owned(),
        text: file.display().to_string(),
        ..Source::default()
    };
    let files = vec![Span::all_of(&Arc::new(typed)).with(Path::new(".").join(file))];
    Plugin::compile(
        &PluginSource {
            files,
            ..PluginSource::default()
        },
        Path::new("."),
        mpi,
    )
}
