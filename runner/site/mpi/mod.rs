//! What differs between MPI libraries: how each is recognised and started, and which options it
//! takes. Each library has one file or folder that implements [`Flavour`], and is listed in
//! [`ALL`].

pub mod abi;
mod cray;
mod gpu;
mod intel;
mod mpich;
mod mvapich;
mod openmpi;
mod site;
pub mod tuning;
mod verbs;

use std::ffi::OsString;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use gpu::lists_visible_gpus;
pub use openmpi::mca_variable;
pub use site::{Site, override_layers};

use crate::model::axes::{Behaviour, EnvOptions, Machine, Setting, Settings, Transport, Wait};
use crate::model::{Family, LibraryInfo, Unavailable};
use crate::site::launcher::{self, Invocation, Launcher, Placement};
use crate::site::tables::Language;

/// All known MPIs. A descendant comes after its ancestor, since [`flavour_of`] takes the last
/// match.
pub const ALL: &[&dyn Flavour] = &[
    &openmpi::OpenMpi,
    &mpich::Mpich,
    &intel::Intel,
    &mvapich::Mvapich,
    &cray::Cray,
];

/// Every launcher: those that a suite can name, and each MPI's own launcher. One may occur twice.
pub fn launchers() -> impl Iterator<Item = &'static dyn Launcher> {
    let own = ALL.iter().map(|flavour| flavour.about().launcher);
    launcher::nameable_launchers().chain(own)
}

/// An implementation of MPI. Several may share a [`Family`]. In all methods, `major` is the
/// library's major version.
///
/// A descendant inherits its ancestor's facts through `..ABOUT`, but no methods: it calls those that it
/// shares. Some methods, such as `abort_signs`, are asked of every MPI, since the one that ran may be unknown.
pub trait Flavour: Debug + Sync {
    /// The fixed facts about this MPI.
    fn about(&self) -> &'static About;

    /// Where distributions and vendors install this MPI when it is not on `PATH`.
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

    /// The variables that this MPI's modules and scripts set to its prefix.
    fn prefix_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The variables, apart from `LD_LIBRARY_PATH`, in which this MPI's modules list its libraries'
    /// folders.
    fn library_path_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The file names, before `.so`, that this MPI's main library may have in place of `libmpi`.
    fn library_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// The name of the folder beside the library that holds the components which it loads.
    fn components_folder(&self) -> Option<&'static str> {
        None
    }

    /// The variable that tells this MPI's wrapper for a language which compiler to call. An MPI
    /// that takes its ancestor's variables has none of its own.
    fn compiler_variable(&self, _: Language) -> Option<&'static str> {
        None
    }

    /// The flag that makes this MPI's compiler wrapper print the options that it adds, if the
    /// environment shows a wrapper that does not know `-show`.
    fn wrapper_options_flag(
        &self,
        _get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Option<&'static str> {
        None
    }

    /// The variables that make the crate `mpi-sys` build against this MPI, whatever `MPICC` says.
    fn variables_overriding_mpicc(&self) -> &'static [&'static str] {
        &[]
    }

    /// The kind of launcher that an `mpiexec` which was found with this MPI is. `None` means that it
    /// is not to be used. `is_named` tells whether the suite names it, and `is_on_path` looks for
    /// another program.
    fn kind_of_mpiexec(
        &self,
        _is_named: bool,
        _is_on_path: &dyn Fn(&str) -> bool,
    ) -> Option<&'static dyn Launcher> {
        Some(self.about().launcher)
    }

    /// The variables and folders that the vendor's own script would set. There are none if the
    /// environment shows that the script has run.
    fn environment(
        &self,
        _prefix: &Path,
        _get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, PathBuf)> {
        Vec::new()
    }

    /// Fills in a detail of a transport that the library cannot be left to choose on this machine.
    fn narrow(&self, _major: u32, transport: Transport, _: &Machine) -> Transport {
        transport
    }

    /// The options that select a transport, whose interface is already filled in.
    fn transport(&self, major: u32, transport: &Transport) -> EnvOptions;

    /// Further options that a transport needs under the build that `version` describes.
    fn options_for_build(&self, _version: &str, _: &Transport) -> EnvOptions {
        EnvOptions::new()
    }

    /// Further options that make one-sided operations take a transport. Fails if they cannot.
    fn options_for_windows(
        &self,
        _major: u32,
        _: &Transport,
        _: Windows,
    ) -> Result<EnvOptions, Unavailable> {
        Ok(EnvOptions::new())
    }

    /// The options without which this MPI takes no buffers on a GPU.
    fn gpu_options(&self) -> EnvOptions {
        EnvOptions::new()
    }

    /// The options that make waiting ranks spin or yield, if this MPI has a switch for that.
    fn wait(&self, _: Wait) -> EnvOptions {
        EnvOptions::new()
    }

    /// Fails with the reason if this MPI cannot run with these settings on this machine.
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

    /// The files in which a site or a user may have set the library's parameters.
    fn configuration_files(
        &self,
        _prefix: &Path,
        _get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Restates our options where the site's setup would clash with them or bypass them.
    fn fit_site(&self, _: &mut EnvOptions, _: &Site) {}

    /// This MPI's own variable for libfabric's provider, which wins over `FI_PROVIDER`.
    fn provider_override(&self) -> Option<&'static str> {
        None
    }

    /// Adds to a launcher's command what this MPI needs under any launcher.
    fn adjust(&self, _: &mut Invocation, _: &Placement) {}

    /// The variables that say where the library keeps files that a killed job would leave behind.
    fn scratch_variables(&self, _major: u32) -> &'static [&'static str] {
        &[]
    }

    /// A folder on this host that each of the user's `mpiexec` makes at its start, and removes if it is empty.
    fn common_session_folder(&self, _major: u32) -> Option<std::path::PathBuf> {
        None
    }

    /// Whether waiting ranks keep their CPUs even when there are more ranks than cores.
    fn spins_when_crowded(&self, major: u32) -> bool {
        self.about().family == Family::Mpich && major < 5
    }

    /// Roughly how long an empty launch takes. `searches` is true unless the transport leaves the
    /// library no choice.
    fn start_seconds(&self, _major: u32, searches: bool) -> f64 {
        if searches { 1.5 } else { 0.5 }
    }

    /// The likely cause if each rank took itself for the whole job, where the library's `version`
    /// text shows one.
    fn why_ranks_start_alone(&self, _version: &str) -> Option<&'static str> {
        None
    }

    /// Regular expressions for the lines that this MPI prints only when a job dies. A descendant
    /// need not repeat its ancestor's expressions.
    fn abort_signs(&self) -> &'static [&'static str] {
        &[]
    }
}

/// The windows for one-sided operations that a cell's code may create.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Windows {
    None,
    /// Windows of any kind but those of `MPI_Win_allocate_shared`.
    Unshared,
    Any,
}

/// The fixed facts about one MPI.
pub struct About {
    /// The name as the key `mpi` spells it.
    pub name: &'static str,
    pub family: Family,
    /// The first line of the library's version has one of these texts.
    pub says: &'static [&'static str],
    /// The first line of the launcher's `--version` has one of these texts.
    pub launcher_says: &'static [&'static str],
    /// The major versions that have the binary interface of the family's kit.
    pub family_abi: RangeInclusive<u32>,
    /// The advice for a user who lacks this MPI.
    pub how_to_install: &'static str,
    /// The launcher that this MPI usually comes with.
    pub launcher: &'static dyn Launcher,
    /// See [`Placement::pmi`].
    pub pmi: &'static [&'static str],
    /// The prefixes of the environment variables that this MPI reads.
    pub variables: &'static [&'static str],
    pub behaviour: Behaviour,
    pub parameters: Parameters,
    pub tuning: &'static dyn tuning::Tunable,
}

/// How a library's parameters are set and listed, so that a misspelt one can be caught.
pub struct Parameters {
    /// What the library's manual calls a parameter.
    pub noun: &'static str,
    /// The command that lists the parameters for a user.
    pub listed_by: &'static str,
    /// What stands before a parameter's name in the name of its variable.
    pub variable_prefix: &'static str,
    /// The parameter that a variable sets.
    pub of_variable: fn(&str) -> Option<&str>,
    /// The launcher's flags that are followed by a parameter's name.
    pub flags: &'static [&'static str],
    /// Tools beside `mpicc` that list the launcher's parameters, which no rank knows.
    pub launcher_tools: &'static [&'static str],
    /// The first words of the launcher's parameters. Names that begin with one are checked only if
    /// the tools listed any.
    pub launcher_frameworks: &'static [&'static str],
}

impl About {
    /// Whether a launcher that prints this for `--version` belongs to this MPI.
    pub fn is_own_launcher(&self, banner: &str) -> bool {
        says_one_of(banner, self.launcher_says)
    }
}

fn says_one_of(text: &str, words: &[&str]) -> bool {
    text.lines()
        .next()
        .is_some_and(|line| words.iter().any(|word| line.contains(word)))
}

/// Recognises a library by its version text. An unknown library counts as its family's first MPI.
pub fn flavour_of(version: &str, family: Option<Family>) -> Option<&'static dyn Flavour> {
    for &flavour in ALL.iter().rev() {
        let about = flavour.about();
        let fits_family = family.is_none_or(|family| about.family == family);
        if fits_family && says_one_of(version, about.says) {
            return Some(flavour);
        }
    }
    let family = family?;
    ALL.iter()
        .copied()
        .find(|flavour| flavour.about().family == family)
}

/// Whether a descendant of MPICH, whose version lists how it was configured, finds its ranks
/// through PMIx.
fn is_built_for_pmix(version: &str) -> bool {
    version.split_whitespace().any(|option| {
        (option.contains("--with-pmix") && !option.contains("=no"))
            || option.contains("--with-pmi=pmix")
    })
}

/// The MPI that has this built-in name.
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

fn is_read_by_any_mpi(variable: &str) -> bool {
    ALL.iter().any(|flavour| reads(*flavour, variable))
}

/// Translates a cell's settings into the variables that one MPI takes, with MCA parameters first.
pub fn options(
    flavour: &dyn Flavour,
    (version, major): (&str, u32),
    settings: &Settings,
    windows: Windows,
    machine: &Machine,
) -> Result<EnvOptions, Unavailable> {
    let transport = flavour.narrow(major, settings.transport.resolve_for(machine)?, machine);
    let mut options = flavour.transport(major, &transport);
    verbs::name_interface(&mut options, &transport, version, machine.hosts)?;
    options.extend(flavour.options_for_build(version, &settings.transport));
    options.extend(flavour.options_for_windows(major, &transport, windows)?);
    flavour.supports(major, settings, machine)?;
    options.extend(flavour.wait(settings.wait));
    if let Some(memory) = settings.memory.0
        && memory.has_gpu()
    {
        gpu::add_ucx_transports(&mut options, memory);
        options.extend(flavour.gpu_options());
    }
    // A setting may list variables for several MPIs. Those that only other MPIs read are left out.
    for (name, value) in settings.each().flat_map(Setting::options) {
        if reads(flavour, name) || !is_read_by_any_mpi(name) {
            options.push((name, value));
        }
    }
    options.sort_by_key(|(name, _)| !name.contains("_MCA_"));
    Ok(options)
}

/// The prefixes of the variables that bear on a result under any MPI.
const COMMON_VARIABLES: [&str; 11] = [
    "UCX_",
    "FI_",
    "PSM",
    "HCOLL_",
    "UCC_",
    "HWLOC_",
    "OMP_",
    "MALLOC_",
    "GLIBC_TUNABLES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// The runner's own variables that bear on a result.
pub static RELEVANT_ENV: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let mut relevant = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if is_relevant(&name) {
            relevant.push((name, value.to_string_lossy().into_owned()));
        }
    }
    relevant
});

/// Whether a variable of this name may change how an MPI performs.
pub fn is_relevant(name: &str) -> bool {
    let mut prefixes = COMMON_VARIABLES.iter().chain(&gpu::VARIABLES);
    is_read_by_any_mpi(name) || prefixes.any(|start| name.starts_with(start))
}

/// Collects the options that have a value.
fn set<const N: usize>(options: [(&'static str, Option<&str>); N]) -> EnvOptions {
    options
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.to_owned())))
        .collect()
}

/// Names a device as UCX does, with a port. That is port 1 unless the name has one.
fn ucx_port(device: &Option<String>) -> Option<String> {
    let device = device.as_ref()?;
    if device.contains(':') {
        Some(device.clone())
    } else {
        Some(format!("{device}:1"))
    }
}
