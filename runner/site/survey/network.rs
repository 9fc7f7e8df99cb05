//! Picks the interface and the RDMA port that suites should name.

use crate::base::machine::{Interface, VerbsDevice};

/// How the interfaces of containers, virtual machines, tunnels and service processors begin. They do
/// not lead to other compute hosts, whatever speed they claim.
const LOCAL_INTERFACES: [&str; 17] = [
    "br-",
    "cali",
    "cni",
    "docker",
    "flannel",
    "idrac",
    "lxc",
    "lxd",
    "podman",
    "tailscale",
    "tap",
    "tun",
    "usb",
    "veth",
    "virbr",
    "vnet",
    "wg",
];

/// A host's ways to other hosts, the best first.
#[derive(Debug, Default)]
pub struct Network {
    pub interfaces: Vec<Interface>,
    /// The active ports, like `mlx5_0:1`.
    pub rdma_ports: Vec<String>,
}

impl Network {
    pub(super) fn of(interfaces: &[Interface], devices: &[VerbsDevice]) -> Network {
        let mut interfaces = interfaces.to_vec();
        interfaces.retain(may_reach_other_hosts);
        interfaces.sort_by_key(|interface| std::cmp::Reverse(merit(interface)));

        let mut rdma_ports = Vec::new();
        for device in devices {
            for port in device.ports.iter().filter(|port| port.is_active()) {
                rdma_ports.push(format!("{}:{}", device.name, port.number));
            }
        }
        // A port ranks as its interface does, and last if it has none.
        rdma_ports.sort_by_key(|port| {
            let mut ports = interfaces.iter().map(|it| it.rdma_port.as_ref());
            ports.position(|it| it == Some(port)).unwrap_or(usize::MAX)
        });
        Network {
            interfaces,
            rdma_ports,
        }
    }
}

fn may_reach_other_hosts(interface: &Interface) -> bool {
    let name = &interface.name;
    // A name such as `eth0:1` only labels a second address.
    let is_label = name.contains(':');
    let is_local = LOCAL_INTERFACES.iter().any(|start| name.starts_with(start));
    !interface.loopback && !is_label && !is_local
}

/// Orders interfaces by their speed, and then by whether they have RDMA.
fn merit(interface: &Interface) -> (u64, bool, bool) {
    let speed = match interface.speed {
        Some(speed) => speed as u64,
        // Older kernels give no speed for IPoIB, which is seldom the slower network.
        None if interface.infiniband => u64::MAX,
        None => 0,
    };
    (speed, interface.infiniband, interface.rdma_port.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::machine::RdmaPort;

    fn interface(name: &str, speed: Option<f64>, port: Option<&str>) -> Interface {
        Interface {
            name: name.to_owned(),
            loopback: name == "lo",
            infiniband: name.starts_with("ib"),
            speed,
            rdma_port: port.map(str::to_owned),
        }
    }

    fn device(name: &str, state: &str) -> VerbsDevice {
        let port = RdmaPort {
            number: 1,
            state: state.to_owned(),
        };
        VerbsDevice {
            name: name.to_owned(),
            ports: vec![port],
            obstacle: None,
        }
    }

    #[test]
    fn the_fastest_real_interface_and_its_port_come_first() {
        let interfaces = [
            interface("docker0", Some(9e10), None),
            interface("eth0", Some(1e8), None),
            interface("eth1", Some(3e9), Some("mlx5_0:1")),
            interface("ib0", Some(2e10), Some("mlx5_2:1")),
            interface("lo", None, None),
        ];
        let devices = [
            device("mlx5_0", "ACTIVE"),
            device("mlx5_1", "DOWN"),
            device("mlx5_2", "ACTIVE"),
        ];
        let network = Network::of(&interfaces, &devices);
        let names = Vec::from_iter(network.interfaces.iter().map(|it| it.name.as_str()));
        assert_eq!(names, ["ib0", "eth1", "eth0"]);
        assert_eq!(network.rdma_ports, ["mlx5_2:1", "mlx5_0:1"]);
    }
}
