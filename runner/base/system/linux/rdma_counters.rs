//! What RDMA devices have received, and which of them a process has open. The counts are those of
//! the whole host.

use std::path::Path;
use std::time::Duration;

use super::cards::{CLASSES, Card, devices, ports, read_number};
use super::read;
use crate::base::machine::DeviceCounts;

/// The name of the device that a process reaches through this open file, if the file is one that
/// bypasses the kernel's network.
pub(super) fn device_behind(file: &str) -> Option<String> {
    const OTHER_DEVICES: [&str; 4] = ["hfi", "ipath", "cxi", "kgni"];
    if let Some(name) = file.strip_prefix("/dev/infiniband/") {
        // The other files there only manage connections and subnets.
        if !name.starts_with("uverbs") {
            return None;
        }
        let device = read(format!("{CLASSES}/infiniband_verbs/{name}/ibdev"));
        return Some(device.unwrap_or_else(|_| name.to_owned()));
    }
    let name = file.strip_prefix("/dev/")?;
    let is_device = OTHER_DEVICES.iter().any(|kind| name.starts_with(kind));
    is_device.then(|| name.to_owned())
}

/// What each RDMA device has received so far. This may sleep briefly, to get fresh counts.
pub fn rdma_totals() -> DeviceCounts {
    totals_in(CLASSES.as_ref())
}

fn totals_in(classes: &Path) -> DeviceCounts {
    let devices = devices(classes);
    wait_for_fresh_counters(&devices);
    let mut totals = DeviceCounts::default();
    for Card { name, folder } in devices {
        if let Some(bytes) = bytes_received(&folder) {
            totals.bytes.insert(name, bytes);
        } else if let Some(packets) = sum_over_ports(&folder, packets_of_port) {
            totals.packets.insert(name, packets);
        }
    }
    totals
}

/// Linux hands out `hw_counters` from a cache until that is `lifespan` milliseconds old. This waits
/// for the cache to expire, if any port has no standard counters to read instead.
fn wait_for_fresh_counters(devices: &[Card]) {
    const MAX_LIFESPAN_MS: u64 = 100;
    const KERNEL_TICK_MS: u64 = 10;
    let longest_lifespan = devices
        .iter()
        .flat_map(|device| ports(&device.folder))
        .filter(|port| !port.join("counters").exists())
        .filter_map(|port| read_number(port.join("hw_counters/lifespan")))
        .max();
    if let Some(lifespan) = longest_lifespan {
        let milliseconds = lifespan.min(MAX_LIFESPAN_MS) + KERNEL_TICK_MS;
        std::thread::sleep(Duration::from_millis(milliseconds));
    }
}

fn bytes_received(device: &Path) -> Option<u64> {
    // Slingshot's devices have no ports.
    let slingshot = device.join("device/telemetry/hni_sts_rx_ok_octets");
    sum_over_ports(device, bytes_of_port).or_else(|| read_number(slingshot))
}

/// Adds up a counter of a device's ports. Returns `None` if it has no port, or one that keeps no count.
fn sum_over_ports(device: &Path, count_of: fn(&Path) -> Option<u64>) -> Option<u64> {
    let ports = ports(device);
    if ports.is_empty() {
        return None;
    }
    let mut sum: u64 = 0;
    for port in &ports {
        sum = sum.wrapping_add(count_of(port)?);
    }
    Some(sum)
}

fn bytes_of_port(port: &Path) -> Option<u64> {
    match read_number(port.join("counters/port_rcv_data")) {
        // InfiniBand counts words of four bytes.
        Some(words) => Some(words.wrapping_mul(4)),
        None => read_number(port.join("hw_counters/rx_bytes")),
    }
}

fn packets_of_port(port: &Path) -> Option<u64> {
    let counters = ["counters/port_rcv_packets", "hw_counters/rcvd_pkts"];
    counters
        .iter()
        .find_map(|file| read_number(port.join(file)))
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn each_kind_of_counter_is_read_once_its_cache_is_stale_and_an_absent_one_is_left_out() {
        let node = made_up(&[
            ("infiniband/mlx5_0/ports/1/counters/port_rcv_data", "25"),
            ("infiniband/mlx5_0/ports/1/counters/port_rcv_packets", "2"),
            ("infiniband/efa_0/ports/1/hw_counters/rx_bytes", "200"),
            ("infiniband/efa_0/ports/1/hw_counters/lifespan", "10"),
            ("infiniband/rxe0/ports/1/hw_counters/rcvd_pkts", "9"),
            ("infiniband/siw0/ports/1/state", "4: ACTIVE"),
            (
                "cxi/cxi0/device/telemetry/hni_sts_rx_ok_octets",
                "300@1700000000.123456789",
            ),
        ]);
        let began = std::time::Instant::now();
        let totals = totals_in(node.path());
        assert!(began.elapsed() > Duration::from_millis(10));
        let bytes = [("mlx5_0", 100), ("efa_0", 200), ("cxi0", 300)];
        let bytes = bytes.map(|(name, count)| (name.to_owned(), count));
        assert_eq!(totals.bytes, bytes.into());
        assert_eq!(totals.packets, [("rxe0".to_owned(), 9)].into());
    }

    #[test]
    fn only_files_that_carry_data_count_as_open_devices() {
        assert_eq!(device_behind("/dev/cxi1").as_deref(), Some("cxi1"));
        assert_eq!(device_behind("/dev/hfi1_0").as_deref(), Some("hfi1_0"));
        assert_eq!(device_behind("/dev/infiniband/rdma_cm"), None);
        assert_eq!(device_behind("/dev/null"), None);
    }
}
