//! What a site and a suite have set beside our options. Our options are adapted to it, so that they
//! still take effect.

use std::path::PathBuf;

use super::{ALL, About};
use crate::base::machine::HostInfo;
use crate::model::axes::EnvOptions;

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

/// The value that our options give a variable.
pub(super) fn value_of<'a>(ours: &'a EnvOptions, variable: &str) -> Option<&'a str> {
    ours.iter()
        .find(|(name, _)| *name == variable)
        .map(|(_, value)| value.as_str())
}

/// Overrides a site's choice of UCX device or libfabric provider, under any MPI, where that would
/// leave our transport nothing to run on.
pub fn override_layers(about: &About, ours: &mut EnvOptions, site: &Site) {
    let is_set = |name| (site.variable)(name).is_some();
    let needs_tcp = value_of(ours, "UCX_TLS")
        .is_some_and(|layers| layers.split(',').any(|layer| layer == "tcp"));
    if needs_tcp && is_set("UCX_NET_DEVICES") && value_of(ours, "UCX_NET_DEVICES").is_none() {
        ours.push(("UCX_NET_DEVICES", "all".to_owned()));
    }
    let by_parameter = about
        .behaviour
        .provider_parameter
        .and_then(|name| value_of(ours, name));
    let provider = value_of(ours, "FI_PROVIDER").or(by_parameter);
    let Some(provider) = provider.map(str::to_owned) else {
        return;
    };
    let overrides = ALL.iter().filter_map(|flavour| flavour.provider_override());
    for name in ["FI_PROVIDER"].into_iter().chain(overrides) {
        if is_set(name) && value_of(ours, name).is_none() && !(site.suite_sets)("FI_PROVIDER") {
            ours.push((name, provider.clone()));
        }
    }
}
