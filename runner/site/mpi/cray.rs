//! HPE Cray MPICH, which descends from MPICH and is started by Slurm or PALS.

use std::ffi::OsString;
use std::path::PathBuf;

use super::site::value_of;
use super::{About, Flavour, mpich};
use crate::model::Unavailable;
use crate::model::axes::{EnvOptions, Machine, Settings, Transport, Wait};
use crate::site::launcher::{Launcher, Pals, Srun};

#[derive(Debug)]
pub struct Cray;

const ABOUT: About = About {
    name: "cray",
    says: &["CRAY MPICH"],
    launcher_says: &[],
    how_to_install: "on an HPE Cray, load the module cray-mpich",
    // PALS is used instead where it is found.
    launcher: &Srun,
    pmi: &["cray_shasta", "pmi2"],
    variables: &["MPIR_", "MPICH_"],
    ..mpich::ABOUT
};

impl Flavour for Cray {
    fn about(&self) -> &'static About {
        &ABOUT
    }

    fn prefix_variables(&self) -> &'static [&'static str] {
        &["CRAY_MPICH_DIR", "MPICH_DIR"]
    }

    fn library_path_variables(&self) -> &'static [&'static str] {
        &["CRAY_LD_LIBRARY_PATH"]
    }

    /// Each build is named after its compiler.
    fn library_names(&self) -> &'static [&'static str] {
        &[
            "libmpi_cray",
            "libmpi_gnu",
            "libmpi_intel",
            "libmpi_nvidia",
            "libmpi_aocc",
            "libmpi_amd",
        ]
    }

    fn wrapper_options_flag(&self, get: &dyn Fn(&str) -> Option<OsString>) -> Option<&'static str> {
        get("CRAYPE_VERSION")?;
        Some("--cray-print-opts=all")
    }

    fn variables_overriding_mpicc(&self) -> &'static [&'static str] {
        &["CRAY_MPICH_DIR"]
    }

    /// Under Slurm a Cray's `mpiexec` is at most an imitation of another MPI's launcher.
    fn kind_of_mpiexec(
        &self,
        is_named: bool,
        is_on_path: &dyn Fn(&str) -> bool,
    ) -> Option<&'static dyn Launcher> {
        if is_named || !is_on_path("srun") {
            Some(&Pals)
        } else {
            None
        }
    }

    /// Cray MPICH has a build for each compiler, and only its module tells which to use.
    fn usual_prefixes(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Each build has one network module, and the site's modules choose the build.
    fn transport(&self, major: u32, transport: &Transport) -> EnvOptions {
        let mut options = mpich::Mpich.transport(major, transport);
        options.retain(|(name, _)| *name != "MPIR_CVAR_CH4_NETMOD");
        // The library asks libfabric for its own provider by name, so `FI_PROVIDER` alone would
        // leave it none.
        if let Some(provider) = value_of(&options, "FI_PROVIDER") {
            let provider = match provider {
                "tcp" | "verbs" => format!("{provider};ofi_rxm"),
                _ => provider.to_owned(),
            };
            options.push(("MPICH_OFI_USE_PROVIDER", provider));
        }
        options
    }

    /// The worker then loads the library that this switch needs.
    fn gpu_options(&self) -> EnvOptions {
        vec![("MPICH_GPU_SUPPORT_ENABLED", "1".to_owned())]
    }

    fn supports(&self, _major: u32, settings: &Settings, _: &Machine) -> Result<(), Unavailable> {
        if settings.wait == Wait::Yield {
            return Err(Unavailable(
                "mpitrial knows no switch that makes Cray MPICH yield".to_owned(),
            ));
        }
        Ok(())
    }

    fn abort_signs(&self) -> &'static [&'static str] {
        &[r"MPICH ERROR \[Rank "]
    }
}
