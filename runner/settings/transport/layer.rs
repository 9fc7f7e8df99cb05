//! Whether UCX or libfabric carried the bytes. Counting shows the medium, but not the library that drove it.

use super::Route;
use crate::model::Standing::Confirmed;
use crate::model::{Family, Observation};
use crate::settings::evidence::{confirmed, contradicted, unchecked, unobserved};
use crate::settings::{Claims, Evidence, Transport};

struct Layers<'a>(&'a [String]);

impl Layers<'_> {
    fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|layer| layer == wanted)
    }

    fn after(&self, start: &str) -> Option<&str> {
        self.0.iter().find_map(|layer| layer.strip_prefix(start))
    }
}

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
            held_to(layer, detail, claims.library.family, &layers, &evidence.1)
        }
        _ => evidence,
    }
}

fn title(layer: &str) -> &str {
    if layer == "ucx" { "UCX" } else { "libfabric" }
}

fn under_open_mpi(layer: &str, layers: &Layers) -> Evidence {
    let component = if layer == "ucx" { "pml_ucx" } else { "mtl_ofi" };
    let chosen = ["mtl_", "pml_"]
        .iter()
        .find_map(|kind| Some(format!("{kind}{}", layers.after(kind)?)));
    match chosen {
        Some(chosen) if chosen == component => confirmed(format!("Open MPI chose {component}")),
        Some(chosen) => contradicted(format!("Open MPI chose {chosen}, not {component}")),
        None => unchecked("Open MPI does not show which component it chose"),
    }
}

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

/// A process has one. It may be built into the library, so that no file of its own is loaded.
fn network_module<'a>(wanted: &str, layers: &Layers, version: &'a str) -> Option<&'a str> {
    if version.contains("Intel(R)") {
        // It reaches UCX through a provider of libfabric.
        let is_ucx = wanted == "ucx" && layers.has("ucx") && layers.has("FI_PROVIDER=mlx");
        return Some(if is_ucx { "ucx" } else { "ofi" });
    }
    let Some(device) = version.lines().find(|line| line.contains("Device:")) else {
        let mut loaded = ["ucx", "ofi"].into_iter().filter(|layer| layers.has(layer));
        return loaded.next().filter(|_| loaded.next().is_none());
    };
    let built = Vec::from_iter(
        device
            .split([':', ',', ' ', '\t'])
            .filter(|word| ["ucx", "ofi"].contains(word)),
    );
    match (&built[..], layers.after("MPIR_CVAR_CH4_NETMOD=")) {
        ([only], _) => Some(*only),
        (_, asked) => built
            .iter()
            .copied()
            .find(|module| asked.is_some_and(|asked| asked.eq_ignore_ascii_case(module))),
    }
}

/// Several providers share a medium, so the ranks must also have been allowed no other than the label's.
fn held_to(layer: &str, detail: &str, family: Family, layers: &Layers, why: &str) -> Evidence {
    let variables: &[&str] = match (layer, family) {
        ("ucx", _) => &["UCX_TLS="],
        (_, Family::OpenMpi) => &["OMPI_MCA_mtl_ofi_provider_include=", "FI_PROVIDER="],
        (_, Family::Mpich) => &["FI_PROVIDER="],
    };
    // `tcp;ofi_rxm` is the provider `tcp` under a helper.
    let cores = |list: &str| {
        Vec::from_iter(
            list.split(',')
                .filter_map(|name| name.split(';').next())
                .map(str::to_lowercase),
        )
    };
    let (named, lists) = (
        cores(detail),
        Vec::from_iter(variables.iter().filter_map(|name| layers.after(name))),
    );
    let excludes = |list: &&&str| {
        !list.starts_with('^') && !cores(list).iter().any(|core| named.contains(core))
    };
    if let Some(other) = lists
        .iter()
        .find(excludes)
        .filter(|_| layer == "ofi" && !detail.starts_with('^'))
    {
        contradicted(format!("the ranks were held to the provider {other}"))
    } else if lists
        .iter()
        .any(|list| cores(list).iter().all(|core| named.contains(core)))
    {
        confirmed(format!("{why}, held to {detail}"))
    } else {
        unchecked(format!("{why}, but the ranks were not held to {detail}"))
    }
}
