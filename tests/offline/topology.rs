//! Topologies as hwloc gives them, and the placement on each.

use std::process::Command;

use mpitrial::base::machine::{HostInfo, Topology};
use mpitrial::base::system::unmasked_topology;
use mpitrial::model::protocol::{Reader, Record};
use mpitrial::model::{Affinity, place};

use crate::support::{Outcome, Sandbox, shared};

/// It also prints its record, for [`topology_from`].
#[test]
fn a_topology_or_its_error_survives_the_protocol() {
    let record = match unmasked_topology() {
        Ok(topology) => Record::Host(HostInfo {
            name: String::new(),
            topology,
            interfaces: Vec::new(),
            rdma_devices: Vec::new(),
            verbs_devices: Vec::new(),
            facts: [].into(),
        }),
        Err(error) => Record::Failed {
            reason: error.to_string(),
        },
    };
    let framed = record.framed().unwrap();
    assert_eq!(first_record(&framed).framed().unwrap(), framed);
    print!("{framed}");
}

fn first_record(output: &str) -> Record {
    let mut reader = Reader::default();
    let found = output.lines().find_map(|line| reader.line(line));
    found.unwrap().unwrap()
}

/// Runs the test above in a process of its own, since hwloc is steered by the environment.
fn topology_from(variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Result<Topology, String> {
    const TEST: &str = "topology::a_topology_or_its_error_survives_the_protocol";
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", TEST, "--nocapture"])
        .env(variable, value);
    match first_record(&Outcome::of(&mut command).exits(0).stdout) {
        Record::Host(host) => Ok(host.topology),
        other => Err(format!("{other:?}")),
    }
}

#[test]
fn a_synthetic_machine_is_copied_with_its_caches_and_siblings() {
    let topology =
        topology_from("HWLOC_SYNTHETIC", "package:2 numa:2 l3:1 l2:2 core:2 pu:2").unwrap();
    assert_eq!((topology.cpus.len(), topology.cores()), (32, 16));
    let last = topology.cpus.last().unwrap();
    assert_eq!(
        (last.core, last.l2, last.l3, last.numa, last.package),
        (15, Some(7), Some(3), Some(3), Some(1))
    );
    assert_eq!(
        place(&topology, &Affinity::Spread, 5),
        Ok(Some(vec![0, 16, 8, 24, 4]))
    );
}

#[test]
fn each_pair_of_a_big_node_is_placed_and_named_and_a_small_one_skips() {
    let big = topology_from("HWLOC_SYNTHETIC", "package:2 numa:2 l3:2 l2:2 core:1 pu:2").unwrap();
    let small = topology_from("HWLOC_SYNTHETIC", "package:1 numa:1 core:1 pu:1").unwrap();
    for (affinity, cpus, relation) in [
        (Affinity::SameCore, [0, 1], "one core"),
        (Affinity::SharedCache, [0, 2], "one L3 cache"),
        (Affinity::SameNuma, [0, 4], "one NUMA node"),
        (
            Affinity::CrossNuma,
            [0, 8],
            "different NUMA nodes of one socket",
        ),
        (Affinity::CrossSocket, [0, 16], "different sockets"),
    ] {
        assert_eq!(place(&big, &affinity, 2), Ok(Some(cpus.into())));
        assert_eq!(big.relation(cpus[0], cpus[1]), Some(relation));
        assert!(place(&small, &affinity, 2).is_err(), "{affinity}");
    }
    assert_eq!(
        place(&big, &Affinity::CrossSocket, 4),
        Ok(Some(vec![0, 2, 16, 18]))
    );
    assert!(
        place(&big, &Affinity::CrossSocket, 1).is_err()
            && place(&big, &Affinity::SameCore, 3).is_err()
    );
    let node_each = topology_from("HWLOC_SYNTHETIC", "package:2 numa:1 core:2 pu:1").unwrap();
    assert_eq!(
        place(&node_each, &Affinity::CrossNuma, 2),
        Ok(Some(vec![0, 2]))
    );
}

#[test]
fn a_missing_or_damaged_topology_file_is_an_error() {
    let sandbox = Sandbox::new();
    assert!(
        topology_from("HWLOC_XMLFILE", sandbox.path("gone.xml"))
            .unwrap_err()
            .contains("HWLOC_XMLFILE")
    );
    assert!(topology_from("HWLOC_XMLFILE", sandbox.write("bad.xml", "no topology")).is_err());
}

#[test]
fn placement_holds_on_the_sample_machines() {
    let Some(folder) = shared("samples/hwloc") else {
        return;
    };
    for file in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        // hwloc 2 refuses the newer format, though it can read the tree in it.
        let xml = std::fs::read_to_string(&file)
            .unwrap()
            .replace(r#"version="3.0""#, r#"version="2.0""#);
        let topology =
            topology_from("HWLOC_XMLFILE", Sandbox::new().write("topology.xml", xml)).unwrap();
        let (cores, cpus) = (topology.cores(), topology.cpus.len());
        eprintln!("{}: {cores} cores, {cpus} CPUs", file.display());
        let placed = |affinity, slots| {
            let ids = place(&topology, &affinity, slots).unwrap().unwrap();
            Vec::from_iter(
                ids.into_iter()
                    .map(|id| topology.cpus.iter().find(|cpu| cpu.id == id).unwrap()),
            )
        };
        let distinct = |numbers: Vec<u32>| std::collections::BTreeSet::from_iter(numbers).len();
        for affinity in [Affinity::Core, Affinity::Spread] {
            assert_eq!(
                distinct(placed(affinity, cores).iter().map(|cpu| cpu.core).collect()),
                cores
            );
        }
        assert_eq!(
            distinct(
                placed(Affinity::Spread, cpus)
                    .iter()
                    .map(|cpu| cpu.id)
                    .collect()
            ),
            cpus
        );
        assert!(place(&topology, &Affinity::Core, cores + 1).is_err());
        let packages = distinct(topology.cpus.iter().filter_map(|cpu| cpu.package).collect());
        assert_eq!(
            distinct(
                placed(Affinity::Spread, packages)
                    .iter()
                    .filter_map(|cpu| cpu.package)
                    .collect()
            ),
            packages
        );
        if place(&topology, &Affinity::SharedCache, 2).is_ok() {
            let [a, b] = placed(Affinity::SharedCache, 2)[..] else {
                unreachable!()
            };
            assert!(
                a.core != b.core
                    && (a.l2.is_some() && a.l2 == b.l2 || a.l3.is_some() && a.l3 == b.l3)
            );
        }
    }
}
