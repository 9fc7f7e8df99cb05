//! Judges whether UCX or libfabric carried the bytes.
//!
//! Counting bytes shows the medium, but not the library that drove it. So this module looks at the
//! libraries, components and variables that the ranks had. What they prove differs between
//! MPIs, so the MPI's [`Behaviour`](crate::model::axes::Behaviour) judges that.

use crate::model::Observation;
use crate::model::Standing::Confirmed;
use crate::model::axes::evidence::{confirmed, contradicted, unchecked, unobserved};
use crate::model::axes::{Claims, Evidence, Transport};

/// A library between an MPI and the network. `Display` gives its name in [`Layers`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Layer {
    Ucx,
    Ofi,
}

impl Layer {
    /// The layer's name in messages.
    pub fn title(self) -> &'static str {
        match self {
            Layer::Ucx => "UCX",
            Layer::Ofi => "libfabric",
        }
    }
}

/// The entries of [`Observation::layers`], such as `ucx`, `pml_ob1` or `FI_PROVIDER=tcp`.
pub struct Layers<'a>(pub &'a [String]);

impl Layers<'_> {
    /// Whether there is exactly this entry.
    pub fn has(&self, wanted: &str) -> bool {
        self.0.iter().any(|layer| layer == wanted)
    }

    /// Whether the ranks had a layer's library loaded.
    pub fn has_loaded(&self, layer: Layer) -> bool {
        self.has(&layer.to_string())
    }

    /// The rest of the first entry that starts with `prefix`.
    pub fn entry_after_prefix(&self, prefix: &str) -> Option<&str> {
        self.0.iter().find_map(|layer| layer.strip_prefix(prefix))
    }
}

/// A label's claim that a layer carried the bytes, with what an MPI judges it by.
pub struct LayerClaim<'a> {
    pub layer: Layer,
    pub layers: Layers<'a>,
    /// The library's version text.
    pub version: &'a str,
    pub observed: &'a Observation,
}

/// Judges the layer that the label names. Any other transport is confirmed with an empty detail.
pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    let (layer, detail) = match &claims.settings.transport {
        Transport::Ucx(detail) => (Layer::Ucx, detail),
        Transport::Ofi(detail) => (Layer::Ofi, detail),
        _ => return confirmed(""),
    };
    let Some(layers) = observed.layers.as_deref().map(Layers) else {
        return unobserved(observed, "layers");
    };
    let claim = LayerClaim {
        layer,
        layers,
        version: &claims.library.version,
        observed,
    };
    let evidence = (claims.behaviour.judge_layer)(&claim);
    match detail {
        Some(detail) if evidence.standing == Confirmed => judge_providers(
            &claim,
            detail,
            claims.behaviour.provider_parameter,
            &evidence.detail,
        ),
        _ => evidence,
    }
}

/// Judges whether the ranks were held to the providers, or UCX transports, that `detail` lists.
///
/// Several providers share a medium, so the ranks must also have been allowed no other than the
/// label's. `reason` says how the layer itself was confirmed.
fn judge_providers(
    claim: &LayerClaim,
    detail: &str,
    provider_parameter: Option<&str>,
    reason: &str,
) -> Evidence {
    let variables = match claim.layer {
        Layer::Ucx => [None, Some("UCX_TLS")],
        Layer::Ofi => [provider_parameter, Some("FI_PROVIDER")],
    };
    let named = core_providers(detail);
    let is_named = |provider: &String| named.contains(provider);
    let lists: Vec<&str> = variables
        .iter()
        .flatten()
        .filter_map(|name| claim.layers.entry_after_prefix(&format!("{name}=")))
        .collect();
    // A list that starts with a caret only says what is excluded.
    if claim.layer == Layer::Ofi && !detail.starts_with('^') {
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

/// Whether one of UCX's transports, like `cuda_copy`, only reaches the memory of GPUs.
pub(super) fn serves_gpu(transport: &str) -> bool {
    let kind = transport.split('_').next().unwrap_or(transport);
    ["cuda", "rocm", "gdr", "ze"].contains(&kind)
}

/// Whether one of UCX's transports or libfabric's providers works through shared memory.
pub(super) fn uses_shared_memory(name: &str) -> bool {
    let names = [
        "sm", "sm2", "shm", "mm", "posix", "sysv", "cma", "knem", "xpmem",
    ];
    names.contains(&name)
}

/// The providers in a list, in lower case and without their helpers. For example, `tcp;ofi_rxm` is
/// the provider `tcp` under a helper. UCX's transports for GPUs are left out, as a cell's `memory` adds those.
fn core_providers(list: &str) -> Vec<String> {
    list.split(',')
        .filter_map(|name| name.split(';').next())
        .map(str::to_lowercase)
        .filter(|name| !serves_gpu(name))
        .collect()
}
