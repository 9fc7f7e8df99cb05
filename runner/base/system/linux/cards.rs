//! Network cards as `/sys/class` shows them: what they are, and which NUMA node they are on.
//!
//! The parameter `classes` is that folder, or a made-up one in the tests.

use std::cmp::Reverse;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::{names_in, read};
use crate::base::machine::Nic;
use crate::base::system::text_of;

pub(super) const CLASSES: &str = "/sys/class";

/// An RDMA device or a network interface, with its folder under `/sys/class`.
pub(super) struct Card {
    pub name: String,
    pub folder: PathBuf,
}

/// The cards of one class, sorted by name.
fn cards_in(class: &Path) -> Vec<Card> {
    let mut cards = Vec::new();
    for name in names_in(class) {
        let folder = class.join(&name);
        cards.push(Card { name, folder });
    }
    cards
}

/// The RDMA devices. Slingshot's devices have a class of their own, `cxi`.
pub(super) fn devices(classes: &Path) -> Vec<Card> {
    let mut devices = cards_in(&classes.join("infiniband"));
    devices.extend(cards_in(&classes.join("cxi")));
    devices
}

/// The interfaces that have hardware behind them.
fn physical_interfaces(classes: &Path) -> impl Iterator<Item = Card> {
    let interfaces = cards_in(&classes.join("net"));
    interfaces
        .into_iter()
        .filter(|card| card.folder.join("device").exists())
}

/// The folders of an RDMA device's ports.
pub(super) fn ports(device: &Path) -> Vec<PathBuf> {
    let folder = device.join("ports");
    names_in(&folder)
        .iter()
        .map(|port| folder.join(port))
        .collect()
}

/// Reads a file that holds one number. Slingshot writes it as `VALUE@TIME`.
pub(super) fn read_number(file: PathBuf) -> Option<u64> {
    read(file).ok()?.split('@').next()?.parse().ok()
}

/// The names of the RDMA devices.
pub(in crate::base::system) fn rdma_devices() -> Vec<String> {
    let devices = devices(CLASSES.as_ref());
    devices.into_iter().map(|device| device.name).collect()
}

/// The cards that are up: first the RDMA devices, and then the interfaces from the fastest down.
pub fn nics() -> Vec<Nic> {
    let names = names_in("/sys/devices/system/node");
    let node_count = names.iter().filter(|name| name.starts_with("node")).count();
    nics_in(CLASSES.as_ref(), node_count <= 1)
}

fn nics_in(classes: &Path, has_one_node: bool) -> Vec<Nic> {
    let mut cards = devices(classes);
    cards.retain(is_active_device);
    let mut interfaces: Vec<Card> = physical_interfaces(classes).filter(is_up).collect();
    interfaces.sort_by_cached_key(|card| Reverse(read_number(card.folder.join("speed"))));
    cards.extend(interfaces);

    let mut nics = Vec::new();
    for card in cards {
        let numa = match numa_node(&card) {
            Some(node) => Some(node as u32),
            None if has_one_node => Some(0),
            None => None,
        };
        nics.push(Nic {
            name: card.name,
            numa,
        });
    }
    nics
}

/// Whether an RDMA device has an active port. A device without a `ports` folder counts as active.
fn is_active_device(device: &Card) -> bool {
    if !device.folder.join("ports").exists() {
        return true;
    }
    ports(&device.folder)
        .iter()
        .any(|port| read(port.join("state")).is_ok_and(|state| state.ends_with("ACTIVE")))
}

fn is_up(interface: &Card) -> bool {
    read(interface.folder.join("operstate")).is_ok_and(|state| state == "up")
}

fn numa_node(card: &Card) -> Option<u64> {
    // A virtio device lies one level below its PCI function.
    let files = ["device/numa_node", "device/../numa_node"];
    files
        .iter()
        .find_map(|file| read_number(card.folder.join(file)))
}

/// A description of each card for the host's facts, under the name `nic.NAME`.
pub(super) fn facts() -> Vec<(String, String)> {
    facts_in(CLASSES.as_ref())
}

fn facts_in(classes: &Path) -> Vec<(String, String)> {
    let interfaces = physical_interfaces(classes);
    let mut facts = Vec::new();
    for Card { name, folder } in devices(classes) {
        facts.push((format!("nic.{name}"), describe(&folder, None)));
    }
    for Card { name, folder } in interfaces {
        let firmware = firmware_of(&name);
        facts.push((format!("nic.{name}"), describe(&folder, firmware)));
    }
    facts
}

/// Lists what a card's folder tells of its driver, firmware, speed and state. `firmware` is the
/// version, if that is known from elsewhere.
fn describe(folder: &Path, firmware: Option<String>) -> String {
    let file = |name: &str| attribute(folder, name);
    let driver = driver_of(folder);
    let firmware = firmware
        .or_else(|| file("fw_ver"))
        .or_else(|| file("device/uc/qspi_blob_version"));
    let mut parts = vec![
        driver,
        file("board_id"),
        firmware.map(|version| format!("firmware {version}")),
        read_number(folder.join("speed")).map(|speed| format!("{speed} Mb/s")),
        file("mtu").map(|mtu| format!("MTU {mtu}")),
        file("operstate"),
    ];
    for port in ports(folder) {
        for name in ["link_layer", "rate", "state"] {
            parts.push(port_attribute(&port, name));
        }
    }
    parts.push(file("device/port/0/speed"));
    parts.push(file("device/port/0/link"));
    let known: Vec<String> = parts.into_iter().flatten().collect();
    known.join(", ")
}

/// Reads an attribute of a card or a port. A driver leaves one empty if it has nothing to say, as
/// soft-RoCE does with the firmware.
fn attribute(folder: &Path, name: &str) -> Option<String> {
    let text = read(folder.join(name)).ok()?;
    if text.is_empty() { None } else { Some(text) }
}

fn driver_of(folder: &Path) -> Option<String> {
    let driver = std::fs::read_link(folder.join("device/driver")).ok()?;
    Some(driver.file_name()?.to_string_lossy().into_owned())
}

/// Reads an attribute of a port, without the number that leads a state such as `4: ACTIVE`.
fn port_attribute(port: &Path, name: &str) -> Option<String> {
    let text = attribute(port, name)?;
    text.rsplit(": ").next().map(str::to_owned)
}

/// The version of an interface's firmware, as `ethtool -i` shows it.
fn firmware_of(interface: &str) -> Option<String> {
    /// `struct ethtool_drvinfo`, whose third text is the firmware's version.
    #[repr(C)]
    struct DriverInfo {
        command: u32,
        texts: [[std::ffi::c_char; 32]; 6],
    }
    const GET_DRIVER_INFO: u32 = 3;
    let socket = std::os::unix::net::UnixDatagram::unbound().ok()?;
    let mut info = DriverInfo {
        command: GET_DRIVER_INFO,
        texts: [[0; 32]; 6],
    };
    // SAFETY: the request is plain data, its name keeps a final NUL, and `info` is as large as the
    // kernel's.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        let name = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
        for (place, byte) in name.iter_mut().zip(interface.bytes()) {
            *place = byte as _;
        }
        request.ifr_ifru.ifru_data = (&raw mut info).cast();
        libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request)
    };
    let version = text_of(&info.texts[2]);
    if result != 0 || version.is_empty() {
        return None;
    }
    Some(version)
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    fn cluster_node() -> tempfile::TempDir {
        made_up(&[
            ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("infiniband/mlx5_0/fw_ver", "20.31.1014"),
            ("infiniband/mlx5_0/device/numa_node", "1"),
            ("infiniband/efa_0/ports/1/state", "1: DOWN"),
            ("cxi/cxi0/device/numa_node", "-1"),
            ("net/slow0/device/numa_node", "0"),
            ("net/slow0/operstate", "up"),
            ("net/slow0/speed", "1000"),
            ("net/wide0/device/numa_node", "1"),
            ("net/wide0/operstate", "up"),
            ("net/wide0/speed", "25000"),
            ("net/bridge0/operstate", "up"),
        ])
    }

    #[test]
    fn cards_that_are_up_are_listed_with_rdma_and_the_fastest_first() {
        let nics = nics_in(cluster_node().path(), false);
        let listed = Vec::from_iter(nics.iter().map(|nic| (nic.name.as_str(), nic.numa)));
        assert_eq!(
            listed,
            [
                ("mlx5_0", Some(1)),
                ("cxi0", None),
                ("wide0", Some(1)),
                ("slow0", Some(0))
            ]
        );
    }

    #[test]
    fn an_attribute_that_the_driver_leaves_empty_is_left_out() {
        let node = made_up(&[
            ("infiniband/rxe0/fw_ver", ""),
            ("infiniband/rxe0/board_id", ""),
            ("infiniband/rxe0/ports/1/link_layer", "Ethernet"),
            ("infiniband/rxe0/ports/1/rate", ""),
            ("infiniband/rxe0/ports/1/state", "4: ACTIVE"),
        ]);
        assert_eq!(
            facts_in(node.path()),
            [("nic.rxe0".to_owned(), "Ethernet, ACTIVE".to_owned())]
        );
    }

    #[test]
    fn a_card_is_recorded_with_its_firmware_rate_and_state() {
        let facts = std::collections::BTreeMap::from_iter(facts_in(cluster_node().path()));
        assert_eq!(
            facts["nic.mlx5_0"],
            "firmware 20.31.1014, 200 Gb/sec (4X HDR), ACTIVE"
        );
        assert_eq!(facts["nic.wide0"], "25000 Mb/s, up");
    }
}
