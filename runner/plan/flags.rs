//! One table for each MPI: from portable values to its own options.

use crate::kit::{Flavour, Mpi};
use crate::model::{Transport, Wait};

/// Named options: Open MPI's MCA parameters, and variables of the environment.
#[derive(Debug, Default)]
pub struct Options {
    pub mca: Vec<(&'static str, String)>,
    pub env: Vec<(&'static str, String)>,
}

impl Options {
    fn mca(mut self, name: &'static str, value: impl Into<String>) -> Options {
        self.mca.push((name, value.into()));
        self
    }

    fn env(mut self, name: &'static str, value: impl Into<String>) -> Options {
        self.env.push((name, value.into()));
        self
    }

    fn env_if(self, name: &'static str, value: Option<impl Into<String>>) -> Options {
        value.into_iter().fold(self, |options, value| options.env(name, value))
    }

    fn mca_if(self, name: &'static str, value: Option<impl Into<String>>) -> Options {
        value.into_iter().fold(self, |options, value| options.mca(name, value))
    }
}

/// `transport` has its interface or device filled in. The error is the reason to skip the cell.
pub fn options(mpi: &Mpi, transport: &Transport, wait: Wait) -> Result<Options, String> {
    match mpi.flavour {
        Flavour::OpenMpi => Ok(open_mpi(mpi.major_version, transport, wait)),
        Flavour::Mpich => mpich(mpi.major_version, transport, wait),
        Flavour::Intel => Ok(intel(transport, wait)),
    }
}

/// UCX names a port of a device.
fn port(device: &Option<String>) -> Option<String> {
    device.as_ref().map(|device| if device.contains(':') { device.clone() } else { format!("{device}:1") })
}

fn open_mpi(major: u32, transport: &Transport, wait: Wait) -> Options {
    // Without these two, Open MPI declines UCX on any but a few RDMA devices.
    let ucx = || Options::default().mca("pml", "ucx").mca("pml_ucx_tls", "any").mca("pml_ucx_devices", "any");
    let ob1 = |btl: &str| Options::default().mca("pml", "ob1").mca("btl", format!("self,{btl}"));
    let options = match transport {
        Transport::Default => Options::default(),
        Transport::Shm => ob1(if major >= 5 { "sm" } else { "vader" }),
        Transport::Tcp(interface) | Transport::Ipoib(interface) => {
            ob1("tcp").mca_if("btl_tcp_if_include", interface.as_ref())
        }
        Transport::Ucx(layers) => ucx().env_if("UCX_TLS", layers.as_ref()),
        Transport::Verbs(device) => ucx().env("UCX_TLS", "ib,self").env_if("UCX_NET_DEVICES", port(device)),
        // Left alone, the component turns down the tcp provider, which may be the only one.
        Transport::Ofi(None) => Options::default()
            .mca("pml", "cm")
            .mca("mtl", "ofi")
            .mca("mtl_ofi_provider_exclude", "shm,sockets,udp,rstream"),
        Transport::Ofi(Some(provider)) => {
            Options::default().mca("pml", "cm").mca("mtl", "ofi").mca("mtl_ofi_provider_include", provider)
        }
    };
    match wait {
        Wait::Default => options,
        Wait::Spin => options.mca("mpi_yield_when_idle", "0"),
        Wait::Yield => options.mca("mpi_yield_when_idle", "1"),
    }
}

/// The library uses UCX or libfabric, as it was built; each ignores the other's variables.
fn mpich(major: u32, transport: &Transport, wait: Wait) -> Result<Options, String> {
    // Without NOLOCAL, ranks of one host never reach the network module.
    let network = || Options::default().env("MPIR_CVAR_NOLOCAL", "1");
    let module = |name| network().env("MPIR_CVAR_CH4_NETMOD", name);
    match (wait, major) {
        (Wait::Yield, ..5) => return Err(format!("MPICH {major} always spins: it has no switch to yield")),
        (Wait::Spin, 5..) => return Err(format!("MPICH {major} always yields: it has no switch to spin")),
        _ => {}
    }
    Ok(match transport {
        Transport::Default => Options::default(),
        Transport::Shm => Options::default().env("UCX_TLS", "sm,self"),
        Transport::Tcp(interface) | Transport::Ipoib(interface) => network()
            .env("UCX_TLS", "tcp,self")
            .env_if("UCX_NET_DEVICES", interface.as_ref())
            .env("FI_PROVIDER", "tcp")
            .env_if("FI_TCP_IFACE", interface.as_ref()),
        Transport::Ucx(layers) => module("ucx").env_if("UCX_TLS", layers.as_ref()),
        Transport::Ofi(provider) => module("ofi").env_if("FI_PROVIDER", provider.as_ref()),
        Transport::Verbs(device) => network()
            .env("UCX_TLS", "ib,self")
            .env_if("UCX_NET_DEVICES", port(device))
            .env("FI_PROVIDER", "verbs")
            .env_if("FI_VERBS_DEVICE_NAME", device.as_ref()),
    })
}

fn intel(transport: &Transport, wait: Wait) -> Options {
    let ofi = |provider: Option<&str>| {
        Options::default().env("I_MPI_FABRICS", "ofi").env_if("FI_PROVIDER", provider)
    };
    let options = match transport {
        Transport::Default => Options::default(),
        Transport::Shm => Options::default().env("I_MPI_FABRICS", "shm"),
        Transport::Tcp(interface) | Transport::Ipoib(interface) => {
            ofi(Some("tcp")).env_if("FI_TCP_IFACE", interface.as_ref())
        }
        Transport::Ucx(layers) => ofi(Some("mlx")).env_if("UCX_TLS", layers.as_ref()),
        Transport::Ofi(provider) => ofi(provider.as_deref()),
        Transport::Verbs(device) => ofi(Some("verbs")).env_if("FI_VERBS_DEVICE_NAME", device.as_ref()),
    };
    match wait {
        Wait::Default => options,
        Wait::Spin => options.env("I_MPI_THREAD_YIELD", "0"),
        Wait::Yield => options.env("I_MPI_THREAD_YIELD", "2"),
    }
}

/// Why a library, whose kit is built, cannot use a transport.
pub fn lacks(mpi: &Mpi, library: &crate::model::LibraryInfo, transport: &Transport) -> Option<String> {
    let (module, component) = match transport {
        Transport::Ucx(_) => ("ucx", "pml_ucx_"),
        Transport::Verbs(_) if mpi.flavour == Flavour::OpenMpi => ("ucx", "pml_ucx_"),
        Transport::Ofi(_) => ("ofi", "mtl_ofi_"),
        _ => return None,
    };
    let has = match mpi.flavour {
        Flavour::OpenMpi => library.variables.iter().any(|name| name.starts_with(component)),
        Flavour::Mpich => library
            .version
            .lines()
            .find(|line| line.contains("Device:"))
            .is_none_or(|line| line.contains(module)),
        Flavour::Intel => true,
    };
    (!has).then(|| format!("this {} was built without {}", mpi.flavour.family(), module.to_uppercase()))
}
