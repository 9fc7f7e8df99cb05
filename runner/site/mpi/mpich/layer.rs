//! Tells from the network module of MPICH, or of a descendant, whether UCX or libfabric carried the
//! bytes.

use crate::model::axes::{
    Evidence, Layer, LayerClaim, Layers, Route, confirmed, contradicted, unchecked,
};

/// Whether the ranks had the variable that keeps them from using the library's own shared memory.
pub fn has_nolocal(layers: &Layers) -> bool {
    layers.has("MPIR_CVAR_NOLOCAL=1")
}

/// Judges the layer by the network module that the library was built with, or was told to use.
pub fn judge(claim: &LayerClaim) -> Evidence {
    if let Some(module) = network_module(&claim.layers, claim.version) {
        return judge_module(claim, module, has_nolocal(&claim.layers));
    }
    let name = claim.layer.title();
    if claim.layers.has_loaded(claim.layer) {
        unchecked(format!(
            "{name} was loaded, but nothing shows that it carried the bytes"
        ))
    } else {
        contradicted(format!("{name} was not loaded"))
    }
}

/// Judges the layer under a library whose network module is known. `avoids_shared_memory` tells
/// whether even ranks of one host had to use that module.
pub fn judge_module(claim: &LayerClaim, module: Layer, avoids_shared_memory: bool) -> Evidence {
    let name = claim.layer.title();
    let by_network = claim
        .observed
        .traffic
        .iter()
        .any(|traffic| matches!(Route::of(traffic), Route::Tcp(_) | Route::Rdma(_)));
    if module != claim.layer {
        contradicted(format!(
            "the library's network module is {}, not {name}",
            module.title()
        ))
    } else if by_network || avoids_shared_memory {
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
fn network_module(layers: &Layers, version: &str) -> Option<Layer> {
    let Some(device_line) = version.lines().find(|line| line.contains("Device:")) else {
        return match (layers.has_loaded(Layer::Ucx), layers.has_loaded(Layer::Ofi)) {
            (true, false) => Some(Layer::Ucx),
            (false, true) => Some(Layer::Ofi),
            _ => None,
        };
    };
    let built_in: Vec<Layer> = device_line
        .split([':', ',', ' ', '\t'])
        .filter_map(|word| word.parse().ok())
        .collect();
    if let [only] = built_in[..] {
        return Some(only);
    }
    let asked = layers.entry_after_prefix("MPIR_CVAR_CH4_NETMOD=")?;
    built_in
        .into_iter()
        .find(|module| asked.eq_ignore_ascii_case(&module.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Standing::{self, Confirmed, Contradicted, Unchecked};
    use crate::model::{Observation, Traffic};

    /// The standing of libfabric under a library with this device.
    fn of_libfabric(device: &str, layers: &str, traffic: Vec<Traffic>) -> Standing {
        let layers: Vec<String> = layers.split(' ').map(String::from).collect();
        let claim = LayerClaim {
            layer: Layer::Ofi,
            layers: Layers(&layers),
            version: &format!("MPICH\nMPICH Device:\t{device}"),
            observed: &Observation {
                traffic,
                ..Observation::default()
            },
        };
        judge(&claim).standing
    }

    fn over_tcp() -> Vec<Traffic> {
        vec![Traffic {
            between_hosts: true,
            sent: 1000,
            tcp: Some([("eth0".to_owned(), 1010)].into()),
            interfaces: Some([].into()),
            ..Traffic::default()
        }]
    }

    #[test]
    fn a_libfabric_that_is_built_in_is_confirmed_unless_shared_memory_may_have_been_used() {
        assert_eq!(of_libfabric("ch4:ofi", "", over_tcp()), Confirmed);
        assert_eq!(
            of_libfabric("ch4:ofi", "MPIR_CVAR_NOLOCAL=1", vec![]),
            Confirmed
        );
        assert_eq!(of_libfabric("ch4:ofi", "", vec![]), Unchecked);
    }

    #[test]
    fn a_library_with_two_modules_uses_the_one_that_a_variable_names() {
        let of = |layers| of_libfabric("ch4:ucx ofi", layers, over_tcp());
        assert_eq!(of("ucx ofi MPIR_CVAR_CH4_NETMOD=ucx"), Contradicted);
        assert_eq!(of("ucx ofi MPIR_CVAR_CH4_NETMOD=OFI"), Confirmed);
        assert_eq!(of("ucx ofi"), Unchecked);
    }

    #[test]
    fn a_library_without_libfabric_contradicts_it() {
        assert_eq!(of_libfabric("ch3:nemesis", "", over_tcp()), Contradicted);
    }
}
