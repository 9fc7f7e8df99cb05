use std::path::PathBuf;

use super::{About, Flavour, mpich, set};
use crate::launcher::{Hydra, Invocation, Placement};
use crate::model::Unavailable;
use crate::settings::{Machine, Options, Settings, Transport};

#[derive(Debug)]
pub struct Intel;

const ABOUT: About = About {
    name: "intel",
    version_macro: "I_MPI_VERSION",
    how_to_install: "install Intel MPI with its development files, and source its vars.sh",
    launcher: &Hydra { agent_flag: "-bootstrap", unbind: &[] },
    variables: &["I_MPI_", "MPIR_"],
    ..mpich::ABOUT
};

impl Flavour for Intel {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn usual_prefixes(&self) -> Vec<PathBuf> {
        vec![std::env::var_os("I_MPI_ROOT").unwrap_or("/opt/intel/oneapi/mpi/latest".into()).into()]
    }

    fn transport(&self, _: u32, transport: &Transport) -> Options {
        let (ofi, provider) = (("I_MPI_FABRICS", Some("ofi")), |name| ("FI_PROVIDER", Some(name)));
        match transport {
            Transport::Default => Options::new(),
            Transport::Shm => set([("I_MPI_FABRICS", Some("shm"))]),
            Transport::Tcp(interface) | Transport::Ipoib(interface) => {
                set([ofi, provider("tcp"), ("FI_TCP_IFACE", interface.as_deref())])
            }
            Transport::Ucx(layers) => set([ofi, provider("mlx"), ("UCX_TLS", layers.as_deref())]),
            Transport::Ofi(name) => set([ofi, ("FI_PROVIDER", name.as_deref())]),
            Transport::Verbs(device) => {
                set([ofi, provider("verbs"), ("FI_VERBS_DEVICE_NAME", device.as_deref())])
            }
        }
    }

    fn supports(&self, _: u32, settings: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        // Its provider for UCX does not start without an RDMA device.
        if matches!(settings.transport, Transport::Ucx(_)) {
            Transport::Verbs(None).on(machine)?;
        }
        Ok(())
    }

    fn adjust(&self, command: &mut Invocation, placement: &Placement) {
        if placement.unbound {
            command.set("I_MPI_PIN", "0");
        }
    }
}
