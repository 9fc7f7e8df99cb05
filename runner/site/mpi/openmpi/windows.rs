//! The MCA parameters that make one-sided operations follow a cell's transport.
//!
//! Open MPI chooses the `osc` component of a window apart from the `pml` that carries messages. Left
//! alone it may choose one that takes another route, or find none: Debian's configuration file
//! excludes `ucx` and `pt2pt`. A list of ours replaces the site's. Our lists only exclude, because a
//! list that names a component which the build lacks stops `MPI_Init`.

use crate::model::Unavailable;
use crate::model::axes::{EnvOptions, Transport};
use crate::site::mpi::Windows;

/// The options that a cell needs for its windows, beside those of its transport.
pub(super) fn options(
    major: u32,
    transport: &Transport,
    windows: Windows,
) -> Result<EnvOptions, Unavailable> {
    if windows == Windows::None {
        return Ok(EnvOptions::new());
    }
    let mut excluded = match transport {
        Transport::Default => return Ok(EnvOptions::new()),
        Transport::Ucx(_) | Transport::Verbs(_) => vec!["rdma", "pt2pt"],
        Transport::Shm | Transport::Tcp(_) | Transport::Ipoib(_) | Transport::Ofi(_) => vec!["ucx"],
    };
    let mut options = EnvOptions::new();
    if windows == Windows::Unshared && *transport != Transport::Shm {
        // The component `sm` would take each allocated window within a host. Shared windows need it.
        excluded.push("sm");
        if let Transport::Ofi(provider) = transport {
            if major >= 5 {
                check_provider(major, provider.as_deref())?;
                // The component `rdma` prefers `ofi` to `sm`, and must not fall back to TCP.
                options.push(("OMPI_MCA_btl", "^tcp,uct,usnic".to_owned()));
            } else {
                // This leaves `pt2pt`, which sends each operation as messages.
                excluded.push("rdma");
            }
        }
    }
    options.push(("OMPI_MCA_osc", format!("^{}", excluded.join(","))));
    Ok(options)
}

/// Fails for a provider that needs libfabric's helper `ofi_rxm`. From version 5 on, one-sided
/// operations reach libfabric only through the `btl` component `ofi`, which refuses that helper.
fn check_provider(major: u32, provider: Option<&str>) -> Result<(), Unavailable> {
    let Some(provider) = provider else {
        return Ok(());
    };
    if matches!(provider, "tcp" | "verbs") || provider.ends_with(";ofi_rxm") {
        return Err(Unavailable(format!(
            "Open MPI {major} has no one-sided operations over libfabric's provider {provider}"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::axes::Setting;

    /// The options as `NAME=value` without their prefix, or the reason why there are none.
    fn described(major: u32, transport: &str, windows: Windows) -> String {
        match options(major, &Transport::parse(transport).unwrap(), windows) {
            Ok(options) => {
                let texts = options
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"));
                Vec::from_iter(texts).join(" ").replace("OMPI_MCA_", "")
            }
            Err(Unavailable(reason)) => reason,
        }
    }

    #[test]
    fn a_one_sided_kernel_is_left_only_the_components_that_take_its_transport() {
        for (major, transport, expected) in [
            (4, "default", ""),
            (4, "shm", "osc=^ucx"),
            (4, "tcp", "osc=^ucx,sm"),
            (4, "verbs", "osc=^rdma,pt2pt,sm"),
            (5, "ucx:rc", "osc=^rdma,pt2pt,sm"),
            (4, "ofi:verbs", "osc=^ucx,sm,rdma"),
            (5, "ofi:cxi", "btl=^tcp,uct,usnic osc=^ucx,sm"),
            (
                5,
                "ofi:verbs",
                "Open MPI 5 has no one-sided operations over libfabric's provider verbs",
            ),
        ] {
            assert_eq!(described(major, transport, Windows::Unshared), expected);
        }
    }

    #[test]
    fn other_code_keeps_its_shared_windows_and_runs_over_any_provider() {
        assert_eq!(described(4, "verbs", Windows::Any), "osc=^rdma,pt2pt");
        assert_eq!(described(5, "ofi:verbs", Windows::Any), "osc=^ucx");
        assert_eq!(described(4, "verbs", Windows::None), "");
    }
}
