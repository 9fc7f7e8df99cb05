//! MVAPICH, which descends from MPICH and takes most of its variables.

use super::{About, Flavour, mpich};
use crate::model::axes::{EnvOptions, Machine, Settings, Transport, Wait};
use crate::model::{LibraryInfo, Unavailable};
use crate::site::launcher::{Invocation, Placement};

#[derive(Debug)]
pub struct Mvapich;

const ABOUT: About = About {
    name: "mvapich",
    says: &["MVAPICH"],
    how_to_install: "load your site's MVAPICH module, or install conda-forge's `mvapich`",
    variables: &["MVP_", "MV2_", "MPIR_", "MPICH_", "HYDRA_"],
    ..mpich::ABOUT
};

impl Flavour for Mvapich {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    /// From version 3 on, MVAPICH is built on MPICH's ch4 device, and takes MPICH's variables.
    fn transport(&self, major: u32, transport: &Transport) -> EnvOptions {
        mpich::Mpich.transport(major, transport)
    }

    /// Chooses libfabric for TCP. MVAPICH would choose UCX, and the UCX 1.20 that comes with
    /// conda-forge's build finds no route over the loopback interface.
    fn options_for_build(&self, version: &str, transport: &Transport) -> EnvOptions {
        let has_libfabric = version
            .lines()
            .any(|line| line.contains("Device:") && line.contains("ofi"));
        let is_tcp = matches!(transport, Transport::Tcp(_) | Transport::Ipoib(_));
        if is_tcp && has_libfabric {
            vec![("MPIR_CVAR_CH4_NETMOD", "ofi".to_owned())]
        } else {
            EnvOptions::new()
        }
    }

    fn supports(&self, major: u32, settings: &Settings, _: &Machine) -> Result<(), Unavailable> {
        if settings.wait == Wait::Yield {
            return Err(Unavailable(format!(
                "MVAPICH {major} always spins: it has no switch to yield"
            )));
        }
        Ok(())
    }

    fn missing_layer(&self, library: &LibraryInfo, transport: &Transport) -> Option<&'static str> {
        mpich::Mpich.missing_layer(library, transport)
    }

    /// Before version 4, the library itself binds ranks in `MPI_Init`.
    fn adjust(&self, command: &mut Invocation, placement: &Placement) {
        if !placement.unbound {
            return;
        }
        let (_, major) = placement.mpiexec;
        let switch = match major {
            ..3 => "MV2_ENABLE_AFFINITY",
            3 => "MVP_ENABLE_AFFINITY",
            _ => return,
        };
        command.set(switch, "0");
    }
}
