//! What a site and a suite have set beside our options. Our options are adapted to it, so that they
//! still take effect.

use std::path::PathBuf;

use crate::base::machine::HostInfo;
use crate::model::axes::Options;

/// A view of how the site and the suite have set up one MPI.
pub struct Site<'a> {
    /// The library's configuration files that exist, with their text.
    pub files: &'a [(PathBuf, String)],
    /// The value of a variable in the shell, or from the MPI's modules.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// Whether the suite sets a variable, or the MCA parameter that it stands for.
    pub suite_sets: &'a dyn Fn(&str) -> bool,
    /// Whether the MPI has a component, or links a library, with this file name.
    pub has_library: &'a dyn Fn(&str) -> bool,
    pub hosts: &'a [HostInfo],
}

impl Site<'_> {
    /// Whether the shell or a file sets the MCA parameter that a variable stands for.
    pub(super) fn sets(&self, variable: &str) -> bool {
        let parameter = variable.trim_start_matches("OMPI_MCA_");
        if (self.variable)(variable).is_some() {
            return true;
        }
        self.files
            .iter()
            .filter(|(_, text)| text.contains(parameter))
            .flat_map(|(_, text)| text.lines())
            .any(|line| line.split('=').next().map(str::trim) == Some(parameter))
    }
}

/// The value that our options give a variable.
pub(super) fn value_of<'a>(ours: &'a Options, variable: &str) -> Option<&'a str> {
    ours.iter()
        .find(|(name, _)| *name == variable)
        .map(|(_, value)| value.as_str())
}

/// Overrides a site's choice of UCX device or libfabric provider, under any MPI, where that would
/// leave our transport nothing to run on.
pub fn override_layers(ours: &mut Options, site: &Site) {
    let is_set = |name| (site.variable)(name).is_some();
    let needs_tcp = value_of(ours, "UCX_TLS")
        .is_some_and(|layers| layers.split(',').any(|layer| layer == "tcp"));
    if needs_tcp && is_set("UCX_NET_DEVICES") && value_of(ours, "UCX_NET_DEVICES").is_none() {
        ours.push(("UCX_NET_DEVICES", "all".to_owned()));
    }
    let provider =
        value_of(ours, "FI_PROVIDER").or(value_of(ours, "OMPI_MCA_mtl_ofi_provider_include"));
    let Some(provider) = provider.map(str::to_owned) else {
        return;
    };
    for name in ["FI_PROVIDER", "I_MPI_OFI_PROVIDER"] {
        if is_set(name) && value_of(ours, name).is_none() && !(site.suite_sets)("FI_PROVIDER") {
            ours.push((name, provider.clone()));
        }
    }
}
