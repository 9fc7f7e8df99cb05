//! Open MPI: how it is recognised, and the MCA parameters that select a transport.

mod env_list;
mod launcher;
mod rivals;
mod rules;
mod site;
mod tuning;
mod windows;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::abi::Abi;
use super::{About, Flavour, Parameters, Site, Windows, set, ucx_port};
use crate::model::axes::{
    Behaviour, EnvOptions, Evidence, Layer, LayerClaim, Machine, Transport, Wait, confirmed,
    contradicted, unchecked,
};
use crate::model::{Family, LibraryInfo, Unavailable};
use crate::site::launcher::{Invocation, Placement};
use crate::site::tables::Language;

#[derive(Debug)]
pub struct OpenMpi;

/// What stands before an MCA parameter's name in the name of its variable.
const MCA_PREFIX: &str = "OMPI_MCA_";

pub(super) const ABI: Abi = Abi {
    family: Family::OpenMpi,
    folder_name: "openmpi",
    symbol: c"ompi_mpi_comm_world",
    symbol_prefixes: &["ompi_"],
    // The library has been `libmpi.so.40` since version 3, and was `.20` before.
    names_library: |stem, version| {
        matches!(
            (stem, version),
            ("libmpi_ibm", _) | ("libmpi", ".20" | ".40" | ".80")
        )
    },
    fortran_bindings: &["libmpi_mpifh", "libmpi_usempif08"],
};

const ABOUT: About = About {
    name: "openmpi",
    family: Family::OpenMpi,
    says: &["Open MPI"],
    launcher_says: &["(Open MPI)", "(OpenRTE)"],
    family_abi: 3..=5,
    how_to_install: "install it: `apt install openmpi-bin libopenmpi-dev` (Debian, Ubuntu) or \
                     `dnf install openmpi-devel` (Fedora, RHEL), or load your site's MPI module",
    launcher: &launcher::Orte,
    pmi: &["pmix"],
    variables: &["OMPI_", "PRTE_MCA_", "PMIX_MCA_", "OPAL_"],
    tuning: &tuning::OpenMpiTuning,
    behaviour: Behaviour {
        judge_layer,
        provider_parameter: Some("OMPI_MCA_mtl_ofi_provider_include"),
        yields_at_once: true,
        treats_ranks_as_remote: |_, _| false,
    },
    parameters: Parameters {
        noun: "MCA parameter",
        listed_by: "ompi_info --all",
        variable_prefix: MCA_PREFIX,
        of_variable: |name| name.strip_prefix(MCA_PREFIX),
        flags: &["mca", "gmca", "omca"],
        launcher_tools: &["ompi_info", "prte_info"],
        launcher_frameworks: &[
            "orte", "prte", "pmix", "plm", "odls", "oob", "rmaps", "ras", "ess", "iof", "errmgr",
            "routed", "grpcomm", "state", "rtc", "ptl", "gds",
        ],
    },
};

impl Flavour for OpenMpi {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    /// IBM's Spectrum MPI descends from Open MPI.
    fn library_names(&self) -> &'static [&'static str] {
        &["libmpi_ibm"]
    }

    fn components_folder(&self) -> Option<&'static str> {
        Some("openmpi")
    }

    fn compiler_variable(&self, language: Language) -> Option<&'static str> {
        Some(match language {
            Language::C => "OMPI_CC",
            Language::Cxx => "OMPI_CXX",
            Language::Fortran => "OMPI_FC",
        })
    }

    fn transport(&self, major: u32, transport: &Transport) -> EnvOptions {
        let pml = |name| ("OMPI_MCA_pml", Some(name));
        let btl = |names| ("OMPI_MCA_btl", Some(names));
        let ofi = ("OMPI_MCA_mtl", Some("ofi"));
        // Without these two, Open MPI declines UCX on any but a few RDMA devices.
        let tls = ("OMPI_MCA_pml_ucx_tls", Some("any"));
        let devices = ("OMPI_MCA_pml_ucx_devices", Some("any"));
        match transport {
            Transport::Default => EnvOptions::new(),
            Transport::Shm => set([
                pml("ob1"),
                btl(if major >= 5 { "self,sm" } else { "self,vader" }),
            ]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => set([
                pml("ob1"),
                btl("self,tcp"),
                ("OMPI_MCA_btl_tcp_if_include", interface.as_deref()),
            ]),
            Transport::Ucx(layers) => {
                set([pml("ucx"), tls, devices, ("UCX_TLS", layers.as_deref())])
            }
            Transport::Verbs(device) => {
                let port = ucx_port(device);
                set([
                    pml("ucx"),
                    tls,
                    devices,
                    ("UCX_TLS", Some("ib,self")),
                    ("UCX_NET_DEVICES", port.as_deref()),
                ])
            }
            // Left alone, the component turns down the tcp provider, which may be the only one.
            Transport::Ofi(None) => set([
                pml("cm"),
                ofi,
                (
                    "OMPI_MCA_mtl_ofi_provider_exclude",
                    Some("shm,sockets,udp,rstream"),
                ),
            ]),
            // Version 5 takes the provider's own endpoints if it may, and cannot enable them.
            Transport::Ofi(Some(provider)) if major >= 5 && provider == "tcp" => set([
                pml("cm"),
                ofi,
                ("OMPI_MCA_mtl_ofi_provider_include", Some("tcp;ofi_rxm")),
            ]),
            Transport::Ofi(provider) => set([
                pml("cm"),
                ofi,
                ("OMPI_MCA_mtl_ofi_provider_include", provider.as_deref()),
            ]),
        }
    }

    fn options_for_windows(
        &self,
        major: u32,
        transport: &Transport,
        windows: Windows,
    ) -> Result<EnvOptions, Unavailable> {
        windows::options(major, transport, windows)
    }

    /// Without an RDMA card, `tcp` is the only provider left, and version 5 must be told how to use
    /// it.
    fn narrow(&self, major: u32, transport: Transport, machine: &Machine) -> Transport {
        let has_no_card = machine
            .hosts
            .iter()
            .any(|host| host.rdma_devices.is_empty());
        match transport {
            Transport::Ofi(None) if major >= 5 && has_no_card => {
                Transport::Ofi(Some("tcp".to_owned()))
            }
            transport => transport,
        }
    }

    fn wait(&self, wait: Wait) -> EnvOptions {
        let value = match wait {
            Wait::Default => None,
            Wait::Spin => Some("0"),
            Wait::Yield => Some("1"),
        };
        set([("OMPI_MCA_mpi_yield_when_idle", value)])
    }

    fn missing_layer(&self, library: &LibraryInfo, transport: &Transport) -> Option<&'static str> {
        let (layer, component) = match transport {
            Transport::Ucx(_) | Transport::Verbs(_) => ("ucx", "pml_ucx_"),
            Transport::Ofi(_) => ("ofi", "mtl_ofi_"),
            _ => return None,
        };
        let has_component = library
            .variables
            .iter()
            .any(|name| name.starts_with(component));
        if has_component { None } else { Some(layer) }
    }

    fn configuration_files(
        &self,
        prefix: &Path,
        get: &dyn Fn(&str) -> Option<OsString>,
    ) -> Vec<PathBuf> {
        // Distributions keep the configuration outside the prefix.
        let folder = match prefix.to_str() {
            Some("/usr") if Path::new("/etc/openmpi").exists() => "/etc/openmpi".into(),
            Some("/usr") => format!("/etc/openmpi-{}", std::env::consts::ARCH).into(),
            _ => prefix.join("etc"),
        };
        let mut files = vec![
            folder.join("openmpi-mca-params.conf"),
            folder.join("openmpi-mca-params-override.conf"),
            folder.join("prte-mca-params.conf"),
        ];
        if let Some(home) = get("HOME") {
            files.push(Path::new(&home).join(".openmpi/mca-params.conf"));
        }
        for variable in ["OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files"] {
            if let Some(list) = get(variable) {
                files.extend(list.to_string_lossy().split([',', ':']).map(PathBuf::from));
            }
        }
        files
    }

    fn fit_site(&self, ours: &mut EnvOptions, site: &Site) {
        site::fit(ours, site);
    }

    /// Makes crowded ranks yield. Open MPI does so by itself when it knows that it is
    /// oversubscribed, but it trusts the counts in a list of hosts.
    fn adjust(
        &self,
        command: &mut Invocation,
        Placement {
            hosts,
            ranks_by_host,
            ..
        }: &Placement,
    ) {
        let yields = "OMPI_MCA_mpi_yield_when_idle";
        let is_crowded =
            !hosts.is_local() && ranks_by_host.iter().any(|&ranks| ranks > hosts.cores());
        if is_crowded && !command.mentions(yields) {
            command.set(yields, "1");
        }
    }

    fn scratch_variables(&self, major: u32) -> &'static [&'static str] {
        match major {
            5.. => &[
                "PRTE_MCA_prte_tmpdir_base",
                "OMPI_MCA_btl_sm_backing_directory",
            ],
            _ => &[
                "OMPI_MCA_orte_tmpdir_base",
                "OMPI_MCA_btl_vader_backing_directory",
            ],
        }
    }

    fn common_session_folder(&self, major: u32) -> Option<PathBuf> {
        if major >= 5 {
            return None;
        }
        let variables = ["OMPI_MCA_orte_tmpdir_base", "TMPDIR", "TEMP", "TMP"];
        let base = variables.into_iter().find_map(std::env::var_os);
        let base = PathBuf::from(base.unwrap_or("/tmp".into()));
        let host = crate::base::system::host_name();
        let short_name = host.split('.').next()?;
        Some(base.join(format!("ompi.{short_name}.{}", nix::unistd::geteuid())))
    }

    fn start_seconds(&self, major: u32, searches: bool) -> f64 {
        match (major, searches) {
            (5.., true) => 1.5,
            (5.., false) => 0.5,
            (_, true) => 0.35,
            (_, false) => 0.15,
        }
    }

    fn abort_signs(&self) -> &'static [&'static str] {
        &[
            r"MPI_ABORT was invoked",
            r"\*\*\* Process received signal",
            r"\*\*\* An error occurred in ",
            r"\*\*\* MPI_ERRORS_ARE_FATAL",
            r"noticed that (?:process|job) rank [0-9]",
            r"Primary job +terminated normally, but",
            r"detected that one or more processes exited with non-zero",
            r"has exited due to process rank",
            r"(?:ORTE|PRTE) has lost communication with",
            r"An? (?:ORTE|PRTE) daemon has unexpectedly failed",
            r"(?:mpirun|mpiexec|prterun): (?:killing job|abort is already in progress)",
            r"The user-provided time limit for job execution has been reached",
        ]
    }
}

/// Judges the layer by the component that Open MPI chose.
fn judge_layer(claim: &LayerClaim) -> Evidence {
    let component = match claim.layer {
        Layer::Ucx => "pml_ucx",
        Layer::Ofi => "mtl_ofi",
    };
    let chosen = if let Some(name) = claim.layers.entry_after_prefix("mtl_") {
        Some(format!("mtl_{name}"))
    } else {
        claim
            .layers
            .entry_after_prefix("pml_")
            .map(|name| format!("pml_{name}"))
    };
    match chosen {
        Some(chosen) if chosen == component => confirmed(format!("Open MPI chose {component}")),
        Some(chosen) => contradicted(format!("Open MPI chose {chosen}, not {component}")),
        None => unchecked("Open MPI does not show which component it chose"),
    }
}

/// The variable that sets an MCA parameter.
pub fn mca_variable(parameter: &str) -> String {
    format!("{MCA_PREFIX}{parameter}")
}
