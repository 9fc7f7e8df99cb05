use super::{About, Flavour, mpich, set};
use crate::launcher::{Invocation, Placement};
use crate::model::{LibraryInfo, Unavailable};
use crate::settings::{Machine, Options, Settings, Transport, Wait};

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

    /// From version 3 on it is built on MPICH's ch4 device, and takes MPICH's variables.
    fn transport(&self, major: u32, transport: &Transport) -> Options {
        mpich::Mpich.transport(major, transport)
    }

    /// It would take UCX, and the 1.20 that conda-forge's brings finds no route over the loopback interface.
    fn for_build(&self, version: &str, transport: &Transport) -> Options {
        let has_libfabric = version
            .lines()
            .any(|line| line.contains("Device:") && line.contains("ofi"));
        let is_tcp = matches!(transport, Transport::Tcp(_) | Transport::Ipoib(_));
        set([(
            "MPIR_CVAR_CH4_NETMOD",
            (is_tcp && has_libfabric).then_some("ofi"),
        )])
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
        match placement.mpiexec.1 {
            ..3 if placement.unbound => command.set("MV2_ENABLE_AFFINITY", "0"),
            3 if placement.unbound => command.set("MVP_ENABLE_AFFINITY", "0"),
            _ => command,
        };
    }
}
