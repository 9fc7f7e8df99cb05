//! Tells libfabric which RDMA device and port `verbs:DEVICE` or `verbs:DEVICE:PORT` means.
//!
//! `FI_VERBS_DEVICE_NAME` knows no ports, and matches the start of a name, so `mlx5_1` admits
//! `mlx5_10` too. `FI_VERBS_IFACE` matches a whole name where it can, and each interface belongs to
//! one port. So the interface is named as well wherever the device's name is not enough.

use itertools::Itertools;

use super::site::value_of;
use crate::base::machine::HostInfo;
use crate::model::Unavailable;
use crate::model::axes::{EnvOptions, Transport};

/// Adds `FI_VERBS_IFACE` to the options if they would leave libfabric a choice of ports on any of the
/// hosts. Fails if no interface can settle that, and the library, which `version` describes, has no UCX
/// to use instead.
pub(super) fn name_interface(
    options: &mut EnvOptions,
    transport: &Transport,
    version: &str,
    hosts: &[HostInfo],
) -> Result<(), Unavailable> {
    let Transport::Verbs(Some(label)) = transport else {
        return Ok(());
    };
    if value_of(options, "FI_VERBS_DEVICE_NAME").is_none()
        || !hosts.iter().any(|host| admits_others(label, host))
    {
        return Ok(());
    }
    let mut names = hosts.iter().map(|host| interface_on(label, host));
    if let Ok(Some(name)) = names.all_equal_value() {
        options.push(("FI_VERBS_IFACE", name.to_owned()));
        return Ok(());
    }
    let mut lines = version.lines();
    if lines.any(|line| line.contains("Device:") && line.contains("ucx")) {
        return Ok(());
    }
    Err(Unavailable(format!(
        "libfabric can be held to {label} only by an interface of it that has an IP address, and the same name on all hosts"
    )))
}

/// The device's name in `DEVICE` or `DEVICE:PORT`.
fn device_of(port: &str) -> &str {
    port.split_once(':').map_or(port, |(device, _)| device)
}

/// Whether a port, such as `mlx5_0:1`, is the one that a label names, or is of the device that it names.
fn is_meant_by(label: &str, port: &str) -> bool {
    label == port || label == device_of(port)
}

/// Whether the name of the label's device also admits a device or a port that the label does not mean.
fn admits_others(label: &str, host: &HostInfo) -> bool {
    let device = device_of(label);
    let mut devices = host.rdma_devices.iter();
    let mut ports = host
        .interfaces
        .iter()
        .filter_map(|interface| interface.rdma_port.as_deref());
    devices.any(|other| other != device && other.starts_with(device))
        || ports.any(|port| device_of(port) == device && !is_meant_by(label, port))
}

/// The name of a host's first interface on what the label means.
fn interface_on<'a>(label: &str, host: &'a HostInfo) -> Option<&'a str> {
    let found = host.interfaces.iter().find(|interface| {
        let port = interface.rdma_port.as_deref();
        port.is_some_and(|port| is_meant_by(label, port))
    })?;
    Some(&found.name)
}

#[cfg(test)]
mod tests {
    use crate::base::machine::{HostInfo, Interface};
    use crate::model::axes::{Machine, Settings, Transport};
    use crate::site::mpi::{Windows, flavour_of, options};

    const INTEL: &str = "Intel(R) MPI Library 2021.11 for Linux* OS";
    const OVER_OFI: &str = "MPICH Version:\t4.0.2\nMPICH Device:\tch4:ofi";
    const OVER_UCX: &str = "MPICH Version:\t4.0.2\nMPICH Device:\tch4:ucx";

    /// A host with four devices, of which one has two ports. `of_mlx5_1` is that device's interface.
    fn host(of_mlx5_1: &str) -> HostInfo {
        let interfaces = [
            ("ib0", "mlx5_0:1"),
            ("ib1", "mlx5_0:2"),
            ("ib10", "mlx5_10:1"),
            (of_mlx5_1, "mlx5_1:1"),
            ("ib3", "mlx5_2:1"),
        ];
        let interfaces = interfaces.map(|(name, port)| Interface {
            name: name.to_owned(),
            loopback: false,
            infiniband: true,
            speed: None,
            rdma_port: Some(port.to_owned()),
        });
        let devices = ["mlx5_0", "mlx5_1", "mlx5_10", "mlx5_2"];
        HostInfo {
            name: "node".to_owned(),
            topology: Default::default(),
            interfaces: interfaces.into(),
            rdma_devices: devices.map(String::from).into(),
            verbs_devices: Default::default(),
            facts: Default::default(),
        }
    }

    /// The values of the variables for libfabric's provider `verbs`, or `None` if the cell is skipped.
    fn told(version: &str, label: &str, hosts: &[HostInfo]) -> Option<String> {
        let settings = Settings {
            transport: Transport::Verbs(Some(label.to_owned())),
            ..Settings::default()
        };
        let machine = Machine {
            ranks_by_host: &[1, 1],
            hosts,
            is_local: false,
        };
        let flavour = flavour_of(version, None).unwrap();
        let mut all = options(flavour, (version, 4), &settings, Windows::None, &machine).ok()?;
        all.retain(|(name, _)| name.starts_with("FI_VERBS_"));
        Some(Vec::from_iter(all.into_iter().map(|(_, value)| value)).join(" "))
    }

    #[test]
    fn the_interface_is_named_where_the_devices_name_admits_another_port() {
        let hosts = [host("ib2"), host("ib2")];
        for (label, expected) in [
            ("mlx5_0", "mlx5_0"),
            ("mlx5_0:2", "mlx5_0 ib1"),
            ("mlx5_1", "mlx5_1 ib2"),
            ("mlx5_2:1", "mlx5_2"),
        ] {
            for version in [INTEL, OVER_OFI] {
                assert_eq!(told(version, label, &hosts).as_deref(), Some(expected));
            }
        }
    }

    #[test]
    fn a_port_that_no_interface_singles_out_is_skipped_unless_ucx_is_used() {
        let hosts = [host("ib2"), host("ibp2s0")];
        for label in ["mlx5_1", "mlx5_0:3"] {
            assert_eq!(told(INTEL, label, &hosts), None);
            assert_eq!(told(OVER_OFI, label, &hosts), None);
            assert!(told(OVER_UCX, label, &hosts).is_some());
        }
    }
}
