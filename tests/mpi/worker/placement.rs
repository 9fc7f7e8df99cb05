//! Masks and policies, as the operating system tells them to the kernel's own threads.

use std::process::Command;

use mpitrial::base::machine::{Scheduler, Topology};
use mpitrial::model::protocol::{Reader, Record};
use mpitrial::model::{Affinity, Launch, place};

use super::{key, launched, opened, series, two_cores, witness};
use crate::support::{Outcome, Sandbox, shared};

/// What each thread reported.
fn seen(launch: &Launch, metric: &str) -> Vec<i64> {
    series(launch, metric)
        .by_thread
        .iter()
        .map(|value| value.unwrap() as i64)
        .collect()
}

#[test]
#[ignore = "takes about 4 s"]
fn ranks_and_threads_get_the_masks_of_their_affinity() {
    let Some([a, b]) = two_cores().map(|cpus| cpus.map(i64::from)) else {
        return;
    };
    let suite = format!(
        "mpi = ['mpich', 'openmpi']\nranks = [2, 1]\nthreads = [1, 2]\nzip = [['ranks', 'threads']]\n\
         transport = 'shm'\naffinity = ['core', 'packed', 'cpus:{b},{a}', 'none']"
    );
    let run = launched(&witness("look", &suite), 0);
    assert_eq!(run.launches.len(), 16);
    for launch in &run.launches {
        let (cpus, counts) = (seen(launch, "first_cpu"), seen(launch, "cpu_count"));
        match key(&run, launch, "affinity").as_str() {
            "none" => assert!(counts.iter().all(|&count| count > 1), "{counts:?}"),
            "core" => assert_eq!((cpus, counts), (vec![a, b], vec![1, 1])),
            "packed" => assert_eq!((cpus, counts), (vec![a, a], vec![1, 1])),
            _ => assert_eq!((cpus, counts), (vec![b, a], vec![1, 1])),
        }
    }
}

#[test]
fn an_outer_taskset_bounds_the_placement() {
    let Some([_, second]) = two_cores() else {
        return;
    };
    let sandbox = witness("look", "affinity = ['spread', 'core']");
    let run = sandbox.command("run suite.toml --out out --rounds 1");
    let mut confined = Command::new("taskset");
    confined
        .args(["-c", &second.to_string()])
        .arg(run.get_program())
        .args(run.get_args());
    confined
        .current_dir(sandbox.path(""))
        .envs(run.get_envs().map(|(name, value)| (name, value.unwrap())));
    Outcome::of(&mut confined).exits(0);
    let run = opened(&sandbox);
    assert_eq!(seen(&run.launches[0], "first_cpu"), [i64::from(second); 2]);
    assert!(
        run.header.cells[1]
            .skip
            .as_ref()
            .unwrap()
            .contains("needs 2 cores")
    );
}

#[test]
fn every_thread_gets_the_policy_of_its_scheduler() {
    let (other, fifo, rr, batch, idle) = (0, 1, 2, 3, 5);
    let expected = [
        ("other", Scheduler::Other, [other, 0, 0]),
        ("batch", Scheduler::Batch, [batch, 0, 0]),
        ("idle", Scheduler::Idle, [idle, 0, 0]),
        ("nice:7", Scheduler::Nice(7), [other, 7, 0]),
        ("slice:3ms", Scheduler::Slice(3_000_000), [other, 0, 0]),
        ("fifo:2", Scheduler::Fifo(Some(2)), [fifo, 0, 2]),
        ("rr", Scheduler::Rr(None), [rr, 0, 1]),
    ];
    let expected: Vec<_> = expected
        .into_iter()
        .filter(|case| mpitrial::base::system::may_use(case.1).is_ok())
        .collect();
    let names: Vec<&str> = expected.iter().map(|case| case.0).collect();
    let run = launched(
        &witness(
            "look",
            &format!("ranks = 1\nthreads = 2\nscheduler = {names:?}"),
        ),
        0,
    );
    assert_eq!(run.launches.len(), expected.len());
    for (launch, (name, _, values)) in run.launches.iter().zip(expected) {
        let found = ["policy", "nice", "priority"].map(|metric| seen(launch, metric));
        assert_eq!(found, values.map(|value| vec![value; 2]), "{name}");
        let check = launch
            .evidence
            .iter()
            .find(|check| check.label == "scheduler")
            .unwrap();
        assert!(
            check.standing == mpitrial::model::Standing::Confirmed
                && check.detail.starts_with(name),
            "{check:?}"
        );
    }
}

/// Not a test: `topology_from` runs it in a process of its own, since hwloc is steered by the environment.
#[test]
#[ignore = "a helper of the tests below"]
fn print_topology() {
    let name = String::new();
    let outcome = mpitrial::base::system::unmasked_topology().map(|topology| {
        mpitrial::base::machine::HostInfo {
            name,
            topology,
            interfaces: Vec::new(),
            rdma_devices: Vec::new(),
            facts: [].into(),
        }
    });
    print!(
        "{}",
        outcome
            .map_or_else(
                |error| Record::Failed {
                    reason: error.to_string()
                },
                Record::Host
            )
            .framed()
            .unwrap()
    );
}

fn topology_from(variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Result<Topology, String> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([
            "--exact",
            "worker::placement::print_topology",
            "--ignored",
            "--nocapture",
        ])
        .env(variable, value);
    let output = Outcome::of(&mut command).exits(0).stdout;
    match output
        .lines()
        .find_map(|line| Reader::default().line(line))
        .unwrap()
        .unwrap()
    {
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
