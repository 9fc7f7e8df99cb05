use super::{About, Flavour, Parameters, set, ucx_port};
use crate::launcher::{Invocation, Orte, Placement};
use crate::model::{Family, LibraryInfo};
use crate::settings::{Machine, Options, Transport};

#[derive(Debug)]
pub struct OpenMpi;

const ABOUT: About = About {
    name: "openmpi",
    family: Family::OpenMpi,
    says: &["Open MPI"],
    launcher_says: &["(Open MPI)", "(OpenRTE)"],
    family_abi: 3..=5,
    how_to_install: "install it: `apt install openmpi-bin libopenmpi-dev` (Debian, Ubuntu) or \
                     `dnf install openmpi-devel` (Fedora, RHEL), or load your site's MPI module",
    launcher: &Orte,
    pmi: "pmix",
    variables: &["OMPI_", "PRTE_MCA_", "PMIX_MCA_", "OPAL_"],
    parameters: Parameters {
        noun: "MCA parameter",
        listed_by: "ompi_info --all",
        of_variable: |name| name.strip_prefix("OMPI_MCA_"),
        flags: &["mca", "gmca", "omca"],
        launcher_tools: &["ompi_info", "prte_info"],
        launcher_frameworks: &[
            "orte", "prte", "pmix", "plm", "odls", "oob", "rmaps", "ras", "ess", "iof", "errmgr", "routed",
            "grpcomm", "state", "rtc", "ptl", "gds",
        ],
    },
};

impl Flavour for OpenMpi {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn transport(&self, major: u32, transport: &Transport) -> Options {
        let pml = |name| ("OMPI_MCA_pml", Some(name));
        let (btl, ofi) = (|names| ("OMPI_MCA_btl", Some(names)), ("OMPI_MCA_mtl", Some("ofi")));
        // Without these two, Open MPI declines UCX on any but a few RDMA devices.
        let (tls, devices) =
            (("OMPI_MCA_pml_ucx_tls", Some("any")), ("OMPI_MCA_pml_ucx_devices", Some("any")));
        match transport {
            Transport::Default => Options::new(),
            Transport::Shm => set([pml("ob1"), btl(if major >= 5 { "self,sm" } else { "self,vader" })]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => {
                set([pml("ob1"), btl("self,tcp"), ("OMPI_MCA_btl_tcp_if_include", interface.as_deref())])
            }
            Transport::Ucx(layers) => set([pml("ucx"), tls, devices, ("UCX_TLS", layers.as_deref())]),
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
            Transport::Ofi(None) => {
                set([pml("cm"), ofi, ("OMPI_MCA_mtl_ofi_provider_exclude", Some("shm,sockets,udp,rstream"))])
            }
            // Version 5 takes the provider's own endpoints if it may, and cannot enable them.
            Transport::Ofi(Some(provider)) if major >= 5 && provider == "tcp" => {
                set([pml("cm"), ofi, ("OMPI_MCA_mtl_ofi_provider_include", Some("tcp;ofi_rxm"))])
            }
            Transport::Ofi(provider) => {
                set([pml("cm"), ofi, ("OMPI_MCA_mtl_ofi_provider_include", provider.as_deref())])
            }
        }
    }

    /// Without a card, `tcp` is the only provider left, and version 5 must be told how to use it.
    fn narrow(&self, major: u32, transport: Transport, machine: &Machine) -> Transport {
        let has_no_card = machine.hosts.iter().any(|host| host.rdma_devices.is_empty());
        match transport {
            Transport::Ofi(None) if major >= 5 && has_no_card => Transport::Ofi(Some("tcp".to_owned())),
            transport => transport,
        }
    }

    fn missing_layer(&self, library: &LibraryInfo, transport: &Transport) -> Option<&'static str> {
        let (layer, component) = match transport {
            Transport::Ucx(_) | Transport::Verbs(_) => ("ucx", "pml_ucx_"),
            Transport::Ofi(_) => ("ofi", "mtl_ofi_"),
            _ => return None,
        };
        if library.variables.iter().any(|name| name.starts_with(component)) { None } else { Some(layer) }
    }

    /// It yields by itself when it is oversubscribed, but takes a list of hosts at its word.
    fn adjust(&self, command: &mut Invocation, Placement { hosts, layout, .. }: &Placement) {
        let yields = "OMPI_MCA_mpi_yield_when_idle";
        let is_crowded = !hosts.is_local() && layout.iter().any(|&ranks| ranks > hosts.cores());
        if is_crowded && !command.mentions(yields) {
            command.set(yields, "1");
        }
    }

    fn scratch_variables(&self, major: u32) -> &'static [&'static str] {
        match major {
            5.. => &["PRTE_MCA_prte_tmpdir_base", "OMPI_MCA_btl_sm_backing_directory"],
            _ => &["OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_btl_vader_backing_directory"],
        }
    }

    fn start_seconds(&self, major: u32, searches: bool) -> f64 {
        let (searching, direct) = if major >= 5 { (1.5, 0.5) } else { (0.35, 0.15) };
        if searches { searching } else { direct }
    }
}
