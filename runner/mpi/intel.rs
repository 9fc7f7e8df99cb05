use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::site::value_of;
use super::{About, Flavour, Site, mpich, set};
use crate::launcher::{Hydra, Invocation, Placement};
use crate::model::Unavailable;
use crate::settings::{Machine, Options, Settings, Transport};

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
    tuning: &super::tuning::IntelTuning,
    ..mpich::ABOUT
};

const BOOTSTRAP: &str = "I_MPI_HYDRA_BOOTSTRAP";
const PMI_LIBRARY: &str = "I_MPI_PMI_LIBRARY";

fn slurms_pmi_library() -> Option<PathBuf> {
    let srun = which::which("srun").ok()?.canonicalize().ok()?;
    let (prefix, folders) = (
        srun.parent()?.parent()?,
        ["lib64", "lib", concat!("lib/", env!("MPITRIAL_MULTIARCH"))],
    );
    let files = folders.into_iter().flat_map(|folder| {
        ["libpmi2.so.0", "slurm/libpmi2.so.0"].map(|file| prefix.join(folder).join(file))
    });
    files.into_iter().find(|file| file.exists())
}

impl Flavour for Intel {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn usual_prefixes(&self) -> Vec<PathBuf> {
        vec![
            std::env::var_os("I_MPI_ROOT")
                .unwrap_or("/opt/intel/oneapi/mpi/latest".into())
                .into(),
        ]
    }

    /// It brings its own libfabric, whose providers are libraries of their own.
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
        let places = [
            "opt/mpi/libfabric/lib",
            "libfabric/lib",
            "lib/libfabric",
            "lib",
        ]
        .map(|place| prefix.join(place));
        let is_wanted = get("I_MPI_OFI_LIBRARY_INTERNAL").is_none_or(|wanted| wanted != "0");
        if let Some(libfabric) = places
            .into_iter()
            .find(|place| is_wanted && place.join("libfabric.so.1").exists())
        {
            let providers = Some(libfabric.join("prov")).filter(|folder| folder.exists());
            folders.push(("FI_PROVIDER_PATH", providers.unwrap_or(libfabric.clone())));
            folders.push(("LD_LIBRARY_PATH", libfabric));
        }
        folders
    }

    fn transport(&self, _: u32, transport: &Transport) -> Options {
        let (ofi, provider) = (("I_MPI_FABRICS", Some("ofi")), |name| {
            ("FI_PROVIDER", Some(name))
        });
        match transport {
            Transport::Default => Options::new(),
            Transport::Shm => set([("I_MPI_FABRICS", Some("shm"))]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => {
                set([ofi, provider("tcp"), ("FI_TCP_IFACE", interface.as_deref())])
            }
            Transport::Ucx(layers) => set([ofi, provider("mlx"), ("UCX_TLS", layers.as_deref())]),
            Transport::Ofi(name) => set([ofi, ("FI_PROVIDER", name.as_deref())]),
            Transport::Verbs(device) => set([
                ofi,
                provider("verbs"),
                ("FI_VERBS_DEVICE_NAME", device.as_deref()),
            ]),
        }
    }

    /// It carries small collectives through shared memory of its own, whatever its fabrics.
    fn fit_site(&self, ours: &mut Options, _: &Site) {
        if value_of(ours, "I_MPI_FABRICS") == Some("ofi") {
            ours.insert(0, ("I_MPI_COLL_INTRANODE", "pt2pt".to_owned()));
        }
    }

    fn supports(&self, _: u32, settings: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        // Its provider for UCX does not start without an RDMA device.
        if matches!(settings.transport, Transport::Ucx(_)) {
            Transport::Verbs(None).on(machine)?;
        }
        Ok(())
    }

    /// It speaks whichever its PMI library does.
    fn pmi(&self, _: &str) -> &'static [&'static str] {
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
            if let Some(library) = slurms_pmi_library().filter(|_| !command.mentions(PMI_LIBRARY)) {
                command.set(PMI_LIBRARY, &library.to_string_lossy());
            }
        } else if let Some(allocation) = &placement.hosts.allocation {
            // Once it is given hosts, it would take ssh.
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
