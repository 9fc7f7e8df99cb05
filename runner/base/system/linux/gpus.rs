//! The host's GPUs as the PCI bus lists them, whether or not a driver is loaded.

use std::collections::BTreeMap;
use std::path::Path;

use super::{names_in, read};

/// The PCI vendor IDs of NVIDIA, AMD and Intel. The display chips of service processors have others.
const VENDORS: [&str; 3] = ["0x10de", "0x1002", "0x8086"];
/// How the PCI classes of display controllers and of processing accelerators begin.
const CLASSES: [&str; 2] = ["0x03", "0x12"];

/// The GPUs for the host's facts, by their PCI IDs, as in `4 x 10de:20b0`. It is `None` if there are none.
pub(super) fn fact() -> Option<String> {
    fact_in("/sys/bus/pci/devices".as_ref())
}

fn fact_in(devices: &Path) -> Option<String> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for name in names_in(devices) {
        if let Some(id) = gpu_id(&devices.join(name)) {
            *counts.entry(id).or_default() += 1;
        }
    }
    let models: Vec<String> = counts
        .iter()
        .map(|(id, count)| format!("{count} x {id}"))
        .collect();
    (!models.is_empty()).then(|| models.join(", "))
}

/// The IDs of the vendor and the model, if the device in this folder is a GPU.
fn gpu_id(folder: &Path) -> Option<String> {
    let class = read(folder.join("class")).ok()?;
    if !CLASSES.iter().any(|start| class.starts_with(start)) {
        return None;
    }
    let vendor = read(folder.join("vendor")).ok()?;
    if !VENDORS.contains(&vendor.as_str()) {
        return None;
    }
    let model = read(folder.join("device")).ok()?;
    Some(format!("{vendor}:{model}").replace("0x", ""))
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn gpus_are_counted_by_model_without_switches_and_service_processors() {
        let devices = made_up(&[
            ("a/class", "0x030200"),
            ("a/vendor", "0x10de"),
            ("a/device", "0x20b0"),
            ("b/class", "0x030200"),
            ("b/vendor", "0x10de"),
            ("b/device", "0x20b0"),
            ("switch/class", "0x068000"),
            ("switch/vendor", "0x10de"),
            ("switch/device", "0x1af1"),
            ("vga/class", "0x030000"),
            ("vga/vendor", "0x1a03"),
            ("vga/device", "0x2000"),
        ]);
        assert_eq!(fact_in(devices.path()).unwrap(), "2 x 10de:20b0");
        assert_eq!(fact_in(&devices.path().join("missing")), None);
    }
}
