//! Intel MPI, which descends from MPICH, brings its own libfabric, and is set by `I_MPI_`
//! variables.

mod tuning;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::site::value_of;
use super::{About, Flavour, Site, mpich, set};
use crate::model::Unavailable;
use crate::model::axes::{
    Behaviour, EnvOptions, Evidence, Layer, LayerClaim, Machine, Settings, Transport, Wait,
};
use crate::site::launcher::{Hydra, Invocation, Placement};
use crate::site::tables::Language;

#[derive(Debug)]
pub struct Intel;

const ABOUT: About = About {
    name: "intel",
    says: &["Intel(R) MPI"],
    launcher_says: &["Intel(R) MPI"],
    how_to_install: "install Intel MPI, and source its vars.sh",
    launcher: &Hydra {
        agent_flag: "-bootstrap",
        unbind: &[],
        takes_counts: false,
    },
    variables: &["I_MPI_", "MPIR_"],
    tuning: &tuning::IntelTuning,
    behaviour: Behaviour {
        judge_layer,
        ..mpich::ABOUT.behaviour
    },
    ..mpich::ABOUT
};

const BOOTSTRAP: &str = "I_MPI_HYDRA_BOOTSTRAP";
const PMI_LIBRARY: &str = "I_MPI_PMI_LIBRARY";

/// Judges the layer that carried the bytes. Intel MPI always uses libfabric, and reaches UCX through
/// the provider `mlx`.
fn judge_layer(claim: &LayerClaim) -> Evidence {
    let layers = &claim.layers;
    let is_ucx =
        claim.layer == Layer::Ucx && layers.has_loaded(Layer::Ucx) && layers.has("FI_PROVIDER=mlx");
    let module = if is_ucx { Layer::Ucx } else { Layer::Ofi };
    let avoids_shared_memory = mpich::layer::has_nolocal(layers) || layers.has("I_MPI_FABRICS=ofi");
    mpich::layer::judge_module(claim, module, avoids_shared_memory)
}

/// Finds Slurm's PMI-2 library in the prefix that `srun` is installed in.
fn slurms_pmi_library() -> Option<PathBuf> {
    let srun = which::which("srun").ok()?.canonicalize().ok()?;
    let prefix = srun.parent()?.parent()?;
    for folder in ["lib64", "lib", concat!("lib/", env!("MPITRIAL_MULTIARCH"))] {
        for name in ["libpmi2.so.0", "slurm/libpmi2.so.0"] {
            let file = prefix.join(folder).join(name);
            if file.exists() {
                return Some(file);
            }
        }
    }
    None
}

/// Finds the folder of the libfabric that comes with Intel MPI.
fn bundled_libfabric(prefix: &Path) -> Option<PathBuf> {
    const FOLDERS: [&str; 4] = [
        "opt/mpi/libfabric/lib",
        "libfabric/lib",
        "lib/libfabric",
        "lib",
    ];
    FOLDERS
        .iter()
        .map(|folder| prefix.join(folder))
        .find(|folder| folder.join("libfabric.so.1").exists())
}

impl Flavour for Intel {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn prefix_variables(&self) -> &'static [&'static str] {
        &["I_MPI_ROOT"]
    }

    fn compiler_variable(&self, language: Language) -> Option<&'static str> {
        match language {
            Language::C => Some("I_MPI_CC"),
            Language::Cxx | Language::Fortran => None,
        }
    }

    fn provider_override(&self) -> Option<&'static str> {
        Some("I_MPI_OFI_PROVIDER")
    }

    fn usual_prefixes(&self) -> Vec<PathBuf> {
        vec![
            std::env::var_os("I_MPI_ROOT")
                .unwrap_or("/opt/intel/oneapi/mpi/latest".into())
                .into(),
        ]
    }

    /// Intel MPI brings its own libfabric, whose providers are separate libraries.
    fn environment(
        &self,
        prefix: &Path,
        get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<(&'static str, PathBuf)> {
        let root = get("I_MPI_ROOT").and_then(|root| Path::new(&root).canonicalize().ok());
        if root.is_some_and(|root| prefix.starts_with(root)) {
            return Vec::new();
        }
        let mut folders = vec![("I_MPI_ROOT", prefix.to_owned())];
        let uses_bundled = get("I_MPI_OFI_LIBRARY_INTERNAL").is_none_or(|value| value != "0");
        if uses_bundled && let Some(libfabric) = bundled_libfabric(prefix) {
            let mut providers = libfabric.join("prov");
            if !providers.exists() {
                providers = libfabric.clone();
            }
            folders.push(("FI_PROVIDER_PATH", providers));
            folders.push(("LD_LIBRARY_PATH", libfabric));
        }
        folders
    }

    fn transport(&self, _major: u32, transport: &Transport) -> EnvOptions {
        let ofi = ("I_MPI_FABRICS", Some("ofi"));
        let provider = |name| ("FI_PROVIDER", Some(name));
        match transport {
            Transport::Default => EnvOptions::new(),
            Transport::Shm => set([("I_MPI_FABRICS", Some("shm"))]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => {
                set([ofi, provider("tcp"), ("FI_TCP_IFACE", interface.as_deref())])
            }
            Transport::Ucx(layers) => set([ofi, provider("mlx"), ("UCX_TLS", layers.as_deref())]),
            Transport::Ofi(name) => set([ofi, ("FI_PROVIDER", name.as_deref())]),
            Transport::Verbs(_) => set([
                ofi,
                provider("verbs"),
                ("FI_VERBS_DEVICE_NAME", transport.card()),
            ]),
        }
    }

    /// Intel MPI would carry small collectives through its own shared memory, whatever its fabrics.
    fn fit_site(&self, ours: &mut EnvOptions, _: &Site) {
        if value_of(ours, "I_MPI_FABRICS") == Some("ofi") {
            ours.insert(0, ("I_MPI_COLL_INTRANODE", "pt2pt".to_owned()));
        }
    }

    fn wait(&self, wait: Wait) -> EnvOptions {
        let value = match wait {
            Wait::Default => None,
            Wait::Spin => Some("0"),
            Wait::Yield => Some("2"),
        };
        set([("I_MPI_THREAD_YIELD", value)])
    }

    fn supports(
        &self,
        _major: u32,
        settings: &Settings,
        machine: &Machine,
    ) -> Result<(), Unavailable> {
        // Intel's provider for UCX does not start without an RDMA device.
        if matches!(settings.transport, Transport::Ucx(_)) {
            Transport::Verbs(None).resolve_for(machine)?;
        }
        Ok(())
    }

    /// Intel MPI speaks the protocol of whichever PMI library it is given.
    fn pmi(&self, _version: &str) -> &'static [&'static str] {
        match std::env::var(PMI_LIBRARY) {
            Ok(library) if library.contains("libpmix") => &["pmix"],
            Ok(library) if library.contains("libpmi.so") => &["none"],
            _ => &["pmi2"],
        }
    }

    fn configuration_files(
        &self,
        prefix: &Path,
        get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<PathBuf> {
        let named = get("I_MPI_TUNING_BIN").map(PathBuf::from);
        named
            .into_iter()
            .chain([prefix.join("etc/mpiexec.conf")])
            .collect()
    }

    fn adjust(&self, command: &mut Invocation, placement: &Placement) {
        if placement.unbound {
            command.set("I_MPI_PIN", "0");
        }
        if command.program.ends_with("srun") {
            if !command.mentions(PMI_LIBRARY)
                && let Some(library) = slurms_pmi_library()
            {
                command.set(PMI_LIBRARY, &library.to_string_lossy());
            }
        } else if let Some(allocation) = &placement.hosts.allocation {
            // Once the launcher is given hosts, it would use ssh instead of Slurm.
            if allocation.system == "Slurm"
                && placement.agent.is_none()
                && !command.mentions(BOOTSTRAP)
            {
                command.set(BOOTSTRAP, "slurm");
            }
            // Otherwise the job's own tasks per node replace the counts that we give.
            command.set("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "0");
        }
    }
}
