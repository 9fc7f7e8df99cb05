//! MPI libraries, one file each: how it is recognised and started, and which options it takes.

mod cray;
mod intel;
mod mpich;
mod mvapich;
mod openmpi;
mod site;
pub mod tuning;

use std::ffi::OsString;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use site::{Site, override_layers};

use crate::launcher::{Invocation, Launcher, Placement};
use crate::model::{Family, LibraryInfo, Unavailable};
use crate::settings::{Machine, Options, Setting, Settings, Transport};

/// One that descends from another comes after it, and so is asked first whether a library is its own.
pub const ALL: &[&dyn Flavour] = &[
    &openmpi::OpenMpi,
    &mpich::Mpich,
    &intel::Intel,
    &mvapich::Mvapich,
    &cray::Cray,
];

/// An implementation of MPI. Several may share a [`Family`]. `major` is its major version.
pub trait Flavour: Debug + Sync {
    fn about(&self) -> &'static About;

    /// Where distributions and vendors put it when it is not on `PATH`.
    fn usual_prefixes(&self) -> Vec<PathBuf> {
        let roots = [
            "/usr/lib64",
            "/usr/lib",
            "/usr/lib64/mpi/gcc",
            "/usr/local/mpi",
            "/opt",
        ];
        roots
            .map(|root| Path::new(root).join(self.about().name))
            .into()
    }

    /// The folders that its own script would put into variables, unless the environment shows that it has.
    fn environment(
        &self,
        _prefix: &Path,
        _get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, PathBuf)> {
        Vec::new()
    }

    /// Fills in a detail that it cannot be left to choose on this machine.
    fn narrow(&self, _major: u32, transport: Transport, _: &Machine) -> Transport {
        transport
    }

    /// `transport` has its interface filled in.
    fn transport(&self, major: u32, transport: &Transport) -> Options;

    /// What a transport needs beside those under this build, which `version` describes.
    fn for_build(&self, _version: &str, _: &Transport) -> Options {
        Options::new()
    }

    fn supports(&self, _major: u32, _: &Settings, _: &Machine) -> Result<(), Unavailable> {
        Ok(())
    }

    /// The layer, `ucx` or `ofi`, that a transport needs and this build of the library lacks.
    fn missing_layer(&self, _: &LibraryInfo, _: &Transport) -> Option<&'static str> {
        None
    }

    /// See [`Placement::pmi`].
    fn pmi(&self, version: &str) -> &'static [&'static str] {
        if is_built_for_pmix(version) {
            &["pmix"]
        } else {
            self.about().pmi
        }
    }

    /// The files in which a site or a user may have set its parameters.
    fn configuration_files(
        &self,
        _prefix: &Path,
        _get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Restates our options where they would clash with how the site has set it up, or be bypassed.
    fn fit_site(&self, _: &mut Options, _: &Site) {}

    /// Adds what it needs under any launcher.
    fn adjust(&self, _: &mut Invocation, _: &Placement) {}

    /// Variables that say where it keeps the files that a killed job would leave behind.
    fn scratch_variables(&self, _major: u32) -> &'static [&'static str] {
        &[]
    }

    /// Whether its ranks keep their CPUs while they wait, even if they are more than the cores.
    fn spins_when_crowded(&self, major: u32) -> bool {
        self.about().family == Family::Mpich && major < 5
    }

    /// Roughly how long an empty launch takes. It `searches` unless the transport leaves it no choice.
    fn start_seconds(&self, _major: u32, searches: bool) -> f64 {
        if searches { 1.5 } else { 0.5 }
    }
}

pub struct About {
    /// As the key `mpi` spells it.
    pub name: &'static str,
    pub family: Family,
    /// Words of which one is in the first line of the library's version.
    pub says: &'static [&'static str],
    /// The same for its launcher's `--version`.
    pub launcher_says: &'static [&'static str],
    /// The major versions that have the binary interface of its family's kit.
    pub family_abi: RangeInclusive<u32>,
    pub how_to_install: &'static str,
    pub launcher: &'static dyn Launcher,
    /// See [`Placement::pmi`].
    pub pmi: &'static [&'static str],
    /// How the names of the variables that it reads start.
    pub variables: &'static [&'static str],
    pub parameters: Parameters,
    pub tuning: &'static dyn tuning::Tunable,
}

/// How a library's parameters are set and listed, so that a misspelt one can be caught.
pub struct Parameters {
    pub noun: &'static str,
    /// The command that lists them for a user.
    pub listed_by: &'static str,
    /// The parameter that a variable sets.
    pub of_variable: fn(&str) -> Option<&str>,
    /// Flags of the launcher that a parameter follows.
    pub flags: &'static [&'static str],
    /// Tools beside `mpicc` that list the launcher's parameters, which no rank knows.
    pub launcher_tools: &'static [&'static str],
    /// The first words of those. They are checked only if the tools listed any.
    pub launcher_frameworks: &'static [&'static str],
}

impl About {
    pub fn is_own_launcher(&self, banner: &str) -> bool {
        says_one_of(banner, self.launcher_says)
    }
}

fn says_one_of(text: &str, words: &[&str]) -> bool {
    text.lines()
        .next()
        .is_some_and(|line| words.iter().any(|word| line.contains(word)))
}

/// What a library is, by its version. One that we do not know counts as its family's founder.
pub fn flavour_of(version: &str, family: Option<Family>) -> Option<&'static dyn Flavour> {
    let fits =
        |flavour: &&dyn Flavour| family.is_none_or(|family| flavour.about().family == family);
    let mut flavours = ALL.iter().copied().filter(fits);
    let known = flavours
        .clone()
        .rfind(|flavour| says_one_of(version, flavour.about().says));
    known.or_else(|| family.and(flavours.next()))
}

/// Whether a descendant of MPICH, whose version lists how it was configured, finds its ranks through PMIx.
pub fn is_built_for_pmix(version: &str) -> bool {
    let is_pmix = |option: &str| {
        option.contains("--with-pmix") && !option.contains("=no")
            || option.contains("--with-pmi=pmix")
    };
    version.split_whitespace().any(is_pmix)
}

pub fn named(name: &str) -> Option<&'static dyn Flavour> {
    ALL.iter()
        .copied()
        .find(|flavour| flavour.about().name == name)
}

/// The values of the key `mpi` that need no table.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    ["default"]
        .into_iter()
        .chain(ALL.iter().map(|flavour| flavour.about().name))
}

fn reads(flavour: &dyn Flavour, variable: &str) -> bool {
    flavour
        .about()
        .variables
        .iter()
        .any(|start| variable.starts_with(start))
}

fn is_of_any(variable: &str) -> bool {
    ALL.iter().any(|flavour| reads(*flavour, variable))
}

/// What a cell's settings come to under one MPI.
pub fn options(
    flavour: &dyn Flavour,
    (version, major): (&str, u32),
    settings: &Settings,
    machine: &Machine,
) -> Result<Options, Unavailable> {
    let mut options = flavour.transport(
        major,
        &flavour.narrow(major, settings.transport.on(machine)?, machine),
    );
    options.extend(flavour.for_build(version, &settings.transport));
    flavour.supports(major, settings, machine)?;
    let portable = settings.each().flat_map(Setting::options);
    options.extend(portable.filter(|(name, _)| reads(flavour, name) || !is_of_any(name)));
    options.sort_by_key(|(name, _)| !name.contains("_MCA_"));
    Ok(options)
}

/// The runner's own variables that bear on a result.
pub static RELEVANT_ENV: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let common =
        "UCX_ FI_ PSM HCOLL_ UCC_ HWLOC_ OMP_ MALLOC_ GLIBC_TUNABLES LD_LIBRARY_PATH LD_PRELOAD";
    let all = std::env::vars_os().map(|(name, value)| {
        (
            name.to_string_lossy().into_owned(),
            value.to_string_lossy().into_owned(),
        )
    });
    all.filter(|(name, _)| {
        is_of_any(name) || common.split(' ').any(|start| name.starts_with(start))
    })
    .collect()
});

/// Those that have a value.
fn set<const N: usize>(options: [(&'static str, Option<&str>); N]) -> Options {
    options
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.to_owned())))
        .collect()
}

/// UCX names a port of a device.
fn ucx_port(device: &Option<String>) -> Option<String> {
    device.as_ref().map(|device| {
        if device.contains(':') {
            device.clone()
        } else {
            format!("{device}:1")
        }
    })
}
