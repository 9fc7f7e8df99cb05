//! Judges whether UCX or libfabric carried the bytes.
//!
//! Counting bytes shows the medium, but not the library that drove it. So this module looks at the
//! libraries, components and variables that the ranks had. A layer is named `ucx` or `ofi`.

use super::Route;
use crate::model::Standing::Confirmed;
use crate::model::axes::evidence::{confirmed, contradicted, unchecked, unobserved};
use crate::model::axes::{Claims, Evidence, Transport};
use crate::model::{Family, Observation};

/// The entries of [`Observation::layers`], such as `ucx`, `pml_ob1` or `FI_PROVIDER=tcp`.
struct Layers<'a>(&'a [String]);

impl Layers<'_> {
    fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|layer| layer == wanted)
    }

    /// The rest of the first entry that starts with `prefix`.
    fn after(&self, prefix: &str) -> Option<&str> {
        self.0.iter().find_map(|layer| layer.strip_prefix(prefix))
    }
}

/// Judges the layer that the label names. Any other transport is confirmed with an empty detail.
pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    let (layer, detail) = match &claims.settings.transport {
        Transport::Ucx(detail) => ("ucx", detail),
        Transport::Ofi(detail) => ("ofi", detail),
        _ => return confirmed(""),
    };
    let Some(layers) = observed.layers.as_deref().map(Layers) else {
        return unobserved(observed, "layers");
    };
    let evidence = match claims.library.family {
        Family::OpenMpi => under_open_mpi(layer, &layers),
        Family::Mpich => under_mpich(layer, &layers, &claims.library.version, observed),
    };
    match detail {
        Some(detail) if evidence.0 == Confirmed => {
            judge_providers(layer, detail, claims.library.family, &layers, &evidence.1)
        }
        _ => evidence,
    }
}

/// The name of a layer in messages.
fn title(layer: &str) -> &str {
    if layer == "ucx" { "UCX" } else { "libfabric" }
}

/// Judges the layer by the component that Open MPI chose.
fn under_open_mpi(layer: &str, layers: &Layers) -> Evidence {
    let component = if layer == "ucx" { "pml_ucx" } else { "mtl_ofi" };
    let chosen = if let Some(name) = layers.after("mtl_") {
        Some(format!("mtl_{name}"))
    } else {
        layers.after("pml_").map(|name| format!("pml_{name}"))
    };
    match chosen {
        Some(chosen) if chosen == component => confirmed(format!("Open MPI chose {component}")),
        Some(chosen) => contradicted(format!("Open MPI chose {chosen}, not {component}")),
        None => unchecked("Open MPI does not show which component it chose"),
    }
}

/// Judges the layer by the network module of an MPI of the MPICH family.
fn under_mpich(layer: &str, layers: &Layers, version: &str, observed: &Observation) -> Evidence {
    let name = title(layer);
    let Some(module) = network_module(layer, layers, version) else {
        return if layers.has(layer) {
            unchecked(format!(
                "{name} was loaded, but nothing shows that it carried the bytes"
            ))
        } else {
            contradicted(format!("{name} was not loaded"))
        };
    };
    let by_network = observed
        .traffic
        .iter()
        .any(|traffic| matches!(Route::of(traffic), Route::Tcp(_) | Route::Rdma(_)));
    if module != layer {
        contradicted(format!(
            "the library's network module is {}, not {name}",
            title(module)
        ))
    } else if by_network || layers.has("MPIR_CVAR_NOLOCAL=1") || layers.has("I_MPI_FABRICS=ofi") {
        confirmed(format!("the library's network module is {name}"))
    } else {
        unchecked(format!(
            "the library's own shared memory may have been used in place of {name}"
        ))
    }
}

/// The network module that the MPI used, if that can be told from its `version` text and the
/// layers.
///
/// A process has one network module. It may be built into the library, so that no file of its own
/// is loaded.
fn network_module<'a>(wanted: &str, layers: &Layers, version: &'a str) -> Option<&'a str> {
    if version.contains("Intel(R)") {
        // Intel MPI reaches UCX through a provider of libfabric.
        let is_ucx = wanted == "ucx" && layers.has("ucx") && layers.has("FI_PROVIDER=mlx");
        return Some(if is_ucx { "ucx" } else { "ofi" });
    }
    let Some(device_line) = version.lines().find(|line| line.contains("Device:")) else {
        return match (layers.has("ucx"), layers.has("ofi")) {
            (true, false) => Some("ucx"),
            (false, true) => Some("ofi"),
            _ => None,
        };
    };
    let built_in: Vec<&str> = device_line
        .split([':', ',', ' ', '\t'])
        .filter(|word| ["ucx", "ofi"].contains(word))
        .collect();
    if let [only] = built_in[..] {
        return Some(only);
    }
    let asked = layers.after("MPIR_CVAR_CH4_NETMOD=")?;
    built_in
        .into_iter()
        .find(|module| asked.eq_ignore_ascii_case(module))
}

/// Judges whether the ranks were held to the providers, or UCX transports, that `detail` lists.
///
/// Several providers share a medium, so the ranks must also have been allowed no other than the
/// label's. `reason` says how the layer itself was confirmed.
fn judge_providers(
    layer: &str,
    detail: &str,
    family: Family,
    layers: &Layers,
    reason: &str,
) -> Evidence {
    let variables: &[&str] = match (layer, family) {
        ("ucx", _) => &["UCX_TLS="],
        (_, Family::OpenMpi) => &["OMPI_MCA_mtl_ofi_provider_include=", "FI_PROVIDER="],
        (_, Family::Mpich) => &["FI_PROVIDER="],
    };
    let named = core_providers(detail);
    let is_named = |provider: &String| named.contains(provider);
    let lists: Vec<&str> = variables
        .iter()
        .filter_map(|name| layers.after(name))
        .collect();
    // A list that starts with a caret only says what is excluded.
    if layer == "ofi" && !detail.starts_with('^') {
        for list in &lists {
            if !list.starts_with('^') && !core_providers(list).iter().any(is_named) {
                return contradicted(format!("the ranks were held to the provider {list}"));
            }
        }
    }
    let were_held = lists
        .iter()
        .any(|list| core_providers(list).iter().all(is_named));
    if were_held {
        confirmed(format!("{reason}, held to {detail}"))
    } else {
        unchecked(format!("{reason}, but the ranks were not held to {detail}"))
    }
}

/// The providers in a list, in lower case and without their helpers. For example, `tcp;ofi_rxm` is
/// the provider `tcp` under a helper.
fn core_providers(list: &str) -> Vec<String> {
    list.split(',')
        .filter_map(|name| name.split(';').next())
        .map(str::to_lowercase)
        .collect()
}
