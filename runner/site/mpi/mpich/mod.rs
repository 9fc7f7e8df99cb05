//! MPICH: the control variables that select a transport. Its descendants take their defaults from
//! here.

pub(super) mod layer;
mod tree;
mod tuning;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::abi::Abi;
use super::{About, Flavour, Parameters, is_built_for_pmix, set, ucx_port};
use crate::model::axes::{Behaviour, EnvOptions, Machine, Settings, Transport, Wait};
use crate::model::{Family, LibraryInfo, Unavailable};
use crate::site::launcher::Hydra;
use crate::site::tables::Language;

#[derive(Debug)]
pub struct Mpich;

pub(super) const ABI: Abi = Abi {
    family: Family::Mpich,
    folder_name: "mpich",
    symbol: c"MPIR_Dup_fn",
    symbol_prefixes: &[],
    // Both families use the name `libmpi`, and there version 12 is MPICH's interface. Open MPI's names
    // are tried first, so any other name, such as `libmpich` or `libmpi_cray`, belongs to this family.
    names_library: |stem, version| stem != "libmpi" || version == ".12",
    fortran_bindings: &["libmpifort", "libmpichfort"],
};

pub(super) const ABOUT: About = About {
    name: "mpich",
    family: Family::Mpich,
    says: &["MPICH"],
    launcher_says: &["HYDRA"],
    family_abi: 0..=u32::MAX,
    how_to_install: "install it: `apt install mpich libmpich-dev` (Debian, Ubuntu) or \
                     `dnf install mpich-devel` (Fedora, RHEL)",
    launcher: &Hydra {
        agent_flag: "-launcher",
        unbind: &["--bind-to", "none"],
        takes_counts: true,
    },
    pmi: &["pmi2"],
    variables: &["MPIR_", "MPICH_", "HYDRA_"],
    tuning: &tuning::MpichTuning,
    behaviour: Behaviour {
        judge_layer: layer::judge,
        provider_parameter: None,
        yields_at_once: false,
        // Libraries that descend from MPICH may not heed the variable.
        treats_ranks_as_remote: |version, layers| {
            version.starts_with("MPICH") && layer::has_nolocal(layers)
        },
    },
    parameters: Parameters {
        noun: "control variable",
        listed_by: "mpivars",
        variable_prefix: "",
        of_variable: |name| name.starts_with("MPIR_CVAR_").then_some(name),
        flags: &[],
        launcher_tools: &[],
        launcher_frameworks: &[],
    },
};

impl Flavour for Mpich {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn library_names(&self) -> &'static [&'static str] {
        &["libmpich"]
    }

    fn compiler_variable(&self, language: Language) -> Option<&'static str> {
        Some(match language {
            Language::C => "MPICH_CC",
            Language::Cxx => "MPICH_CXX",
            Language::Fortran => "MPICH_FC",
        })
    }

    /// The library uses UCX or libfabric, as it was built; each ignores the other's variables.
    fn transport(&self, _major: u32, transport: &Transport) -> EnvOptions {
        // Without this, ranks of one host never reach the network module.
        let network = ("MPIR_CVAR_NOLOCAL", Some("1"));
        let module = |name| ("MPIR_CVAR_CH4_NETMOD", Some(name));
        match transport {
            Transport::Default => EnvOptions::new(),
            Transport::Shm => set([("UCX_TLS", Some("sm,self"))]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => set([
                network,
                ("UCX_TLS", Some("tcp,self")),
                ("UCX_NET_DEVICES", interface.as_deref()),
                ("FI_PROVIDER", Some("tcp")),
                ("FI_TCP_IFACE", interface.as_deref()),
            ]),
            Transport::Ucx(layers) => set([network, module("ucx"), ("UCX_TLS", layers.as_deref())]),
            Transport::Ofi(provider) => {
                set([network, module("ofi"), ("FI_PROVIDER", provider.as_deref())])
            }
            Transport::Verbs(device) => set([
                network,
                ("UCX_TLS", Some("ib,self")),
                ("UCX_NET_DEVICES", ucx_port(device).as_deref()),
                ("FI_PROVIDER", Some("verbs")),
                ("FI_VERBS_DEVICE_NAME", transport.card()),
            ]),
        }
    }

    fn supports(&self, major: u32, settings: &Settings, _: &Machine) -> Result<(), Unavailable> {
        let (habit, other) = match (settings.wait, major) {
            (Wait::Yield, ..5) => ("spins", "yield"),
            (Wait::Spin, 5..) => ("yields", "spin"),
            _ => return Ok(()),
        };
        Err(Unavailable(format!(
            "MPICH {major} always {habit}: it has no switch to {other}"
        )))
    }

    fn missing_layer(&self, library: &LibraryInfo, transport: &Transport) -> Option<&'static str> {
        let layer = match transport {
            Transport::Ucx(_) => "ucx",
            Transport::Ofi(_) => "ofi",
            _ => return None,
        };
        let device = library
            .version
            .lines()
            .find(|line| line.contains("Device:"))?;
        if device.contains(layer) {
            None
        } else {
            Some(layer)
        }
    }

    fn configuration_files(
        &self,
        _: &Path,
        get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for variable in ["MPICH_CONFIG", "HYDRA_CONFIG_FILE"] {
            if let Some(file) = get(variable) {
                files.push(PathBuf::from(file));
            }
        }
        if let Some(home) = get("HOME") {
            files.push(Path::new(&home).join(".mpich"));
        }
        files.push("/etc/mpich.conf".into());
        files
    }

    fn start_seconds(&self, major: u32, searches: bool) -> f64 {
        match (major, searches) {
            (5.., true) => 1.5,
            (5.., false) => 0.5,
            _ => 0.06,
        }
    }

    fn why_ranks_start_alone(&self, version: &str) -> Option<&'static str> {
        if !is_built_for_pmix(version) {
            return None;
        }
        Some(
            "this MPICH was built for PMIx, which its own mpiexec does not offer: name Open MPI's as \
             `mpiexec` under [mpi.NAME], use srun, or install another MPICH, such as conda-forge's",
        )
    }

    fn abort_signs(&self) -> &'static [&'static str] {
        &[
            r"Abort\(-?[0-9]+\)",
            r"application called MPI_Abort",
            r"Fatal error in (?:P?MPI|internal_)",
            r"Assertion failed in file ",
            r"BAD TERMINATION OF ONE OF YOUR",
            r"KILLED BY SIGNAL: ",
            r"APPLICATION TERMINATED WITH THE EXIT STRING",
            r"APPLICATION TIMED OUT",
            r"Sending Ctrl-C to processes",
            r"caused collective abort of all ranks",
            r"\] Caught error: ",
            r"MPI process \(rank: [0-9]+, pid: [0-9]+\) (?:terminated with signal|exited with status [1-9])",
        ]
    }
}
