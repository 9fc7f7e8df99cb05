//! Restates our MCA parameters where a site's or a suite's own would clash with them or bypass them.

use std::collections::BTreeSet;

use super::MCA_PREFIX;
use crate::model::axes::EnvOptions;
use crate::site::mpi::Site;
use crate::site::mpi::site::value_of;

/// The parameters of ours that have several names. Ours is the first in each row.
const SYNONYMS: [[&str; 3]; 4] = [
    [
        "OMPI_MCA_pml_ucx_tls",
        "OMPI_MCA_opal_common_ucx_tls",
        "OMPI_MCA_osc_ucx_tls",
    ],
    [
        "OMPI_MCA_pml_ucx_devices",
        "OMPI_MCA_opal_common_ucx_devices",
        "OMPI_MCA_osc_ucx_devices",
    ],
    [
        "OMPI_MCA_mtl_ofi_provider_include",
        "OMPI_MCA_opal_common_ofi_provider_include",
        "OMPI_MCA_btl_ofi_provider_include",
    ],
    [
        "OMPI_MCA_mtl_ofi_provider_exclude",
        "OMPI_MCA_opal_common_ofi_provider_exclude",
        "OMPI_MCA_btl_ofi_provider_exclude",
    ],
];

/// Adapts our options to what the site and the suite have set.
pub(super) fn fit(ours: &mut EnvOptions, site: &Site) {
    if value_of(ours, "OMPI_MCA_pml").is_some_and(|pml| pml != "ucx") {
        disable_ucx_collectives(ours, site);
    }

    let exclude = "OMPI_MCA_btl_tcp_if_exclude";
    if let Some(interface) = take_clashing_list(ours, site, "OMPI_MCA_btl_tcp_if_include", exclude)
    {
        ours.push((exclude, other_interfaces(site, &interface)));
    }

    let exclude = "OMPI_MCA_mtl_ofi_provider_exclude";
    if let Some(provider) =
        take_clashing_list(ours, site, "OMPI_MCA_mtl_ofi_provider_include", exclude)
    {
        ours.push((exclude, "none".to_owned()));
        ours.push(("FI_PROVIDER", provider));
    }

    restate_under_synonyms(ours, site);
}

/// Whether the shell or a file sets the MCA parameter that a variable stands for.
fn site_sets(site: &Site, variable: &str) -> bool {
    let parameter = variable.trim_start_matches(MCA_PREFIX);
    if (site.variable)(variable).is_some() {
        return true;
    }
    site.files
        .iter()
        .filter(|(_, text)| text.contains(parameter))
        .flat_map(|(_, text)| text.lines())
        .any(|line| line.split('=').next().map(str::trim) == Some(parameter))
}

/// Whether the site or the suite sets one of our parameters, under any of its names.
fn is_set_by_others(site: &Site, variable: &str) -> bool {
    let names: &[&str] = match SYNONYMS.iter().find(|names| names[0] == variable) {
        Some(names) => names,
        None => &[variable],
    };
    names
        .iter()
        .any(|name| (site.suite_sets)(name) || site_sets(site, name))
}

/// Repeats each parameter of ours under the other names that the site uses for it, or drops it if
/// the suite sets it. Between two names, Open MPI may let a file win over the command line.
fn restate_under_synonyms(ours: &mut EnvOptions, site: &Site) {
    for names in SYNONYMS {
        let Some(value) = value_of(ours, names[0]).map(str::to_owned) else {
            continue;
        };
        if names.iter().any(|name| (site.suite_sets)(name)) {
            ours.retain(|(name, _)| *name != names[0]);
            continue;
        }
        for &name in &names[1..] {
            if site_sets(site, name) {
                ours.push((name, value.clone()));
            }
        }
    }
}

/// Turns off HCOLL and UCC, which carry collectives over their own UCX endpoints, whatever the pml.
fn disable_ucx_collectives(ours: &mut EnvOptions, site: &Site) {
    for (library, switch) in [
        ("hcoll", "OMPI_MCA_coll_hcoll_enable"),
        ("ucc", "OMPI_MCA_coll_ucc_enable"),
    ] {
        if (site.has_library)(&format!("mca_coll_{library}.so"))
            || (site.has_library)(&format!("lib{library}.so"))
        {
            ours.push((switch, "0".to_owned()));
        }
    }
}

/// Removes our `include` or `exclude` list if the suite or the site sets the opposite one.
///
/// A component turns itself off if it gets both lists, from any sources, even empty. Returns the
/// value of our `include` if that was removed. The caller restates it as an `exclude`, which gives
/// way to the suite's list and replaces the site's list.
fn take_clashing_list(
    ours: &mut EnvOptions,
    site: &Site,
    include: &str,
    exclude: &str,
) -> Option<String> {
    if is_set_by_others(site, include) {
        ours.retain(|(name, _)| *name != exclude);
    }
    let wanted = value_of(ours, include)?.to_owned();
    if !is_set_by_others(site, exclude) {
        return None;
    }
    ours.retain(|(name, _)| *name != include);
    Some(wanted)
}

/// Lists all the hosts' network interfaces except the wanted one, separated by commas.
fn other_interfaces(site: &Site, wanted: &str) -> String {
    let mut names = BTreeSet::from(["sppp"]);
    for host in site.hosts {
        names.extend(
            host.interfaces
                .iter()
                .map(|interface| interface.name.as_str()),
        );
    }
    names.remove(wanted);
    Vec::from_iter(names).join(",")
}
