//! Finds the port of an RDMA device that a network interface runs over.

use std::path::Path;

use super::{names_in, read};

/// The port under each interface that has one. Both are told by their names, such as `ib0` and
/// `mlx5_0:1`.
pub(super) type PortsByInterface = std::collections::BTreeMap<String, String>;

/// Matches the interfaces with the ports below `classes`, which is `/sys/class`.
///
/// A RoCE port names its interfaces in its table of GIDs. The hardware address of an IPoIB interface
/// ends in its port's GUID, as the port's first GID does.
pub(super) fn by_interface(classes: &Path) -> PortsByInterface {
    let mut guids = Vec::new();
    for interface in names_in(classes.join("net")) {
        if let Some(guid) = guid_in(&classes.join("net").join(&interface).join("address")) {
            guids.push((interface, guid));
        }
    }
    let mut found = PortsByInterface::new();
    for device in names_in(classes.join("infiniband")) {
        let ports = classes.join("infiniband").join(&device).join("ports");
        for number in names_in(&ports) {
            let folder = ports.join(&number);
            let port = format!("{device}:{number}");
            let table = folder.join("gid_attrs/ndevs");
            // Unused entries of the table cannot be read.
            for index in names_in(&table) {
                if let Ok(interface) = read(table.join(index)) {
                    found.insert(interface, port.clone());
                }
            }
            let port_guid = guid_in(&folder.join("gids/0"));
            for (interface, guid) in &guids {
                if port_guid.as_ref() == Some(guid) {
                    found.insert(interface.clone(), port.clone());
                }
            }
        }
    }
    found
}

/// The last 8 bytes of the address in a file, in hexadecimal. An Ethernet address is too short for that.
fn guid_in(file: &Path) -> Option<String> {
    const DIGITS: usize = 16;
    let digits = read(file).ok()?.replace(':', "");
    let start = digits.len().checked_sub(DIGITS)?;
    Some(digits.get(start..)?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::made_up;
    use super::*;

    #[test]
    fn interfaces_of_infiniband_and_of_roce_are_matched_with_their_ports() {
        let lines = [
            "infiniband/mlx4_0/ports/1/gids/0 fe80:0000:0000:0000:0002:c903:0010:aa01",
            "infiniband/mlx4_0/ports/2/gids/0 fe80:0000:0000:0000:0002:c903:0010:aa02",
            "net/ib1/address 80:00:02:09:fe:80:00:00:00:00:00:00:00:02:c9:03:00:10:aa:02",
            "infiniband/mlx5_0/ports/1/gid_attrs/ndevs/0 eth1",
            "infiniband/mlx5_0/ports/1/gid_attrs/ndevs/4 eth1.100",
            "net/eth0/address 52:54:00:12:34:56",
        ];
        let classes = made_up(&lines.map(|line| line.split_once(' ').unwrap()));
        let found = by_interface(classes.path());
        let pairs = Vec::from_iter(found.iter().map(|(name, port)| format!("{name} {port}")));
        assert_eq!(
            pairs,
            ["eth1 mlx5_0:1", "eth1.100 mlx5_0:1", "ib1 mlx4_0:2"]
        );
    }
}
