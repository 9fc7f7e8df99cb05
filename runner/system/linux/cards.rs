//! Network cards as `/sys/class` shows them: what they are, where they are, and what RDMA devices count.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{names_in, read};
use crate::model::Nic;
use crate::system::{RdmaTotals, text_of};

const CLASSES: &str = "/sys/class";

/// Each RDMA device's name and folder. Slingshot's have a class of their own.
fn devices(classes: &Path) -> Vec<(String, PathBuf)> {
    let of_class = |class: PathBuf| {
        names_in(&class)
            .into_iter()
            .map(move |name| (name.clone(), class.join(name)))
    };
    ["infiniband", "cxi"]
        .iter()
        .flat_map(|class| of_class(classes.join(class)))
        .collect()
}

fn ports(device: &Path) -> Vec<PathBuf> {
    names_in(device.join("ports"))
        .iter()
        .map(|port| device.join("ports").join(port))
        .collect()
}

/// The interfaces that have hardware behind them.
fn wired(classes: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let all = names_in(classes.join("net"))
        .into_iter()
        .map(|name| (name.clone(), classes.join("net").join(name)));
    all.filter(|(_, folder)| folder.join("device").exists())
}

/// Slingshot writes `VALUE@TIME`.
fn number(file: PathBuf) -> Option<u64> {
    read(file).ok()?.split('@').next()?.parse().ok()
}

pub(in crate::system) fn rdma_devices() -> Vec<String> {
    devices(CLASSES.as_ref())
        .into_iter()
        .map(|(name, _)| name)
        .collect()
}

pub fn rdma_totals() -> RdmaTotals {
    totals_in(CLASSES.as_ref())
}

fn totals_in(classes: &Path) -> RdmaTotals {
    let devices = devices(classes);
    // Linux hands out `hw_counters` from a cache until that is `lifespan` milliseconds old.
    let ports_without = devices
        .iter()
        .flat_map(|(_, device)| ports(device))
        .filter(|port| !port.join("counters").exists());
    if let Some(lifespan) = ports_without
        .filter_map(|port| number(port.join("hw_counters/lifespan")))
        .max()
    {
        const TICK: u64 = 10;
        std::thread::sleep(Duration::from_millis(lifespan.min(100) + TICK));
    }
    devices
        .into_iter()
        .map(|(name, device)| (name, received(&device)))
        .collect()
}

fn received(device: &Path) -> Option<u64> {
    let of_port = |port: &PathBuf| {
        // InfiniBand counts words of four bytes.
        let standard =
            number(port.join("counters/port_rcv_data")).map(|words| words.wrapping_mul(4));
        standard.or_else(|| number(port.join("hw_counters/rx_bytes")))
    };
    match &ports(device)[..] {
        [] => number(device.join("device/telemetry/hni_sts_rx_ok_octets")),
        ports => ports
            .iter()
            .try_fold(0u64, |sum, port| Some(sum.wrapping_add(of_port(port)?))),
    }
}

pub fn nics() -> Vec<Nic> {
    let nodes = names_in("/sys/devices/system/node");
    nics_in(
        CLASSES.as_ref(),
        nodes.iter().filter(|name| name.starts_with("node")).count() <= 1,
    )
}

fn nics_in(classes: &Path, has_one_node: bool) -> Vec<Nic> {
    let is_active =
        |port: &PathBuf| read(port.join("state")).is_ok_and(|state| state.ends_with("ACTIVE"));
    let mut rdma = devices(classes);
    rdma.retain(|(_, device)| {
        !device.join("ports").exists() || ports(device).iter().any(is_active)
    });
    let is_up = |folder: &Path| read(folder.join("operstate")).is_ok_and(|state| state == "up");
    let mut interfaces = Vec::from_iter(wired(classes).filter(|(_, folder)| is_up(folder)));
    interfaces.sort_by_cached_key(|(_, folder)| std::cmp::Reverse(number(folder.join("speed"))));
    let nic = |(name, folder): (String, PathBuf)| {
        // A virtio device lies one level below its PCI function.
        let told = ["device/numa_node", "device/../numa_node"]
            .iter()
            .find_map(|file| number(folder.join(file)));
        Nic {
            name,
            numa: told.map(|node| node as u32).or(has_one_node.then_some(0)),
        }
    };
    rdma.into_iter().chain(interfaces).map(nic).collect()
}

/// A line for each card, under `nic.NAME`.
pub(super) fn facts() -> Vec<(String, String)> {
    facts_in(CLASSES.as_ref())
}

fn facts_in(classes: &Path) -> Vec<(String, String)> {
    let describe = |(name, folder): (String, PathBuf), firmware: Option<String>| {
        let file = |name: &str| read(folder.join(name)).ok();
        let driver = std::fs::read_link(folder.join("device/driver")).ok();
        let firmware = firmware
            .or_else(|| file("fw_ver"))
            .or_else(|| file("device/uc/qspi_blob_version"));
        let mut parts = vec![
            driver.and_then(|driver| Some(driver.file_name()?.to_string_lossy().into_owned())),
            file("board_id"),
            firmware.map(|version| format!("firmware {version}")),
            number(folder.join("speed")).map(|speed| format!("{speed} Mb/s")),
            file("mtu").map(|mtu| format!("MTU {mtu}")),
            file("operstate"),
        ];
        for port in ports(&folder) {
            let told = ["link_layer", "rate", "state"].map(|name| read(port.join(name)).ok());
            // A state is like `4: ACTIVE`.
            parts.extend(told.map(|text| Some(text?.rsplit(": ").next()?.to_owned())));
        }
        parts.extend(["speed", "link"].map(|name| file(&format!("device/port/0/{name}"))));
        (
            format!("nic.{name}"),
            Vec::from_iter(parts.into_iter().flatten()).join(", "),
        )
    };
    let interfaces = wired(classes).map(|card| describe(card.clone(), firmware_of(&card.0)));
    devices(classes)
        .into_iter()
        .map(|card| describe(card, None))
        .chain(interfaces)
        .collect()
}

/// What `ethtool -i` shows.
fn firmware_of(interface: &str) -> Option<String> {
    use std::os::fd::AsRawFd;

    /// `struct ethtool_drvinfo`, whose third text is the firmware's version.
    #[repr(C)]
    struct DriverInfo(u32, [[std::ffi::c_char; 32]; 6]);
    const GET_DRIVER_INFO: u32 = 3;
    let socket = std::os::unix::net::UnixDatagram::unbound().ok()?;
    let mut info = DriverInfo(GET_DRIVER_INFO, [[0; 32]; 6]);
    // SAFETY: the request is plain data, its name keeps a final NUL, and `info` is as large as the kernel's.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        for (place, byte) in request.ifr_name[..libc::IFNAMSIZ - 1]
            .iter_mut()
            .zip(interface.bytes())
        {
            *place = byte as _;
        }
        request.ifr_ifru.ifru_data = (&raw mut info).cast();
        libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request)
    };
    Some(text_of(&info.1[2])).filter(|version| result == 0 && !version.is_empty())
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    fn cluster_node() -> tempfile::TempDir {
        made_up(&[
            ("infiniband/mlx5_0/ports/1/counters/port_rcv_data", "25"),
            ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("infiniband/mlx5_0/fw_ver", "20.31.1014"),
            ("infiniband/mlx5_0/device/numa_node", "1"),
            ("infiniband/efa_0/ports/1/hw_counters/rx_bytes", "200"),
            ("infiniband/efa_0/ports/1/hw_counters/lifespan", "10"),
            ("infiniband/efa_0/ports/1/state", "1: DOWN"),
            ("infiniband/rxe0/ports/1/hw_counters/rcvd_pkts", "9"),
            (
                "cxi/cxi0/device/telemetry/hni_sts_rx_ok_octets",
                "300@1700000000.123456789",
            ),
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
    fn each_kind_of_counter_is_read_once_its_cache_is_stale_and_an_absent_one_is_unknown() {
        let (node, began) = (cluster_node(), std::time::Instant::now());
        let totals = [
            ("mlx5_0", Some(100)),
            ("efa_0", Some(200)),
            ("cxi0", Some(300)),
            ("rxe0", None),
        ];
        assert_eq!(
            totals_in(node.path()),
            totals.map(|(name, bytes)| (name.to_owned(), bytes)).into()
        );
        assert!(began.elapsed() > Duration::from_millis(10));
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
    fn a_card_is_recorded_with_its_firmware_rate_and_state() {
        let facts = std::collections::BTreeMap::from_iter(facts_in(cluster_node().path()));
        assert_eq!(
            facts["nic.mlx5_0"],
            "firmware 20.31.1014, 200 Gb/sec (4X HDR), ACTIVE"
        );
        assert_eq!(facts["nic.wide0"], "25000 Mb/s, up");
    }
}
