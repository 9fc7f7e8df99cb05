//! Placement and `memory` on two sockets with hardware threads, held against what `witness.c` reads in `/proc`.
//!
//! CPUs 0-3 are socket 0 and NUMA node 0, and CPUs 4-7 are socket 1 and node 1, which has the network card.
//! CPUs 0 and 1 share a core, and so on. Node 2 has 256 MiB and no CPUs.

use serde_json::json;

use super::rig::{Guests, Kernel, Layout};
use crate::kernels::{assert_reason, compile};
use crate::support::*;

const MIB: u64 = 1 << 20;

const SETTINGS: &str = "
[measure]
rounds = 1
warmup = 0
min_samples = 2
max_samples = 2
state = false
timeout = '5m'
[defaults]
mpi = 'mpich'
transport = 'shm'
ranks = 2
";

/// Follows [`SETTINGS`] in a suite whose cells all run the kernel of `witness.c`.
const WITNESS_KERNEL: &str = "kernel = 'witness/touch'\n[plugin.witness]\nlibrary = 'witness.so'";

/// A job's control group, whose parent has the limits. The cpuset has one thread of each of three cores, and
/// forbids the memory of node 1. Reserved huge pages are withheld.
const ENTER_GROUP: &str = "
cd /sys/fs/cgroup
echo +cpuset +cpu +memory +hugetlb >cgroup.subtree_control
mkdir -p job/step
echo 1,3,7 >job/cpuset.cpus
echo 0,2 >job/cpuset.mems
echo 250000 100000 >job/cpu.max
echo 1G >job/memory.max
echo 0 >job/hugetlb.2MB.max
echo $$ >job/step/cgroup.procs
cd -
";

/// A run in the guest.
struct Run<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
}

impl<'a> Run<'a> {
    /// Runs a suite with `tables`, and a matrix for each of `cells`, after the shell text `prefix`. A cell
    /// has a name, which is its `env.WITNESS`, and settings.
    fn start(
        guests: &'a Guests,
        name: &'a str,
        prefix: &str,
        tables: &str,
        cells: &[(&str, &str)],
    ) -> Run<'a> {
        let sandbox = &guests.sandbox;
        let mut suite = format!("{SETTINGS}{tables}\n");
        for (cell, settings) in cells {
            let witness = sandbox.path(cell);
            suite += &format!("[[matrix]]\nenv.WITNESS = {witness:?}\n{settings}\n");
        }
        sandbox.write(&format!("{name}.toml"), suite);
        let script = format!("set -e\n{prefix} mpitrial run {name}.toml --out {name}");
        guests.shell(&script).exits(0);
        Run { sandbox, name }
    }

    /// The exported rows of one cell.
    fn rows(&self, level: &str, cell: &str) -> Vec<Json> {
        let export = format!("export {} --format json --level {level}", self.name);
        let mut rows = self.sandbox.mpitrial(&export).exits(0).rows();
        rows.retain(|row| row["env.WITNESS"] == json!(self.sandbox.path(cell)));
        rows
    }

    /// The detail of a label, which must be confirmed.
    #[track_caller]
    fn confirmed(&self, cell: &str, label: &str) -> String {
        let checks = self.rows("evidence", cell);
        let check = only(&checks, json!({"label": label}));
        assert_eq!(check["standing"], "confirmed", "{check}");
        check["detail"].as_str().unwrap().to_owned()
    }

    /// The text of the finding about far memory, if the cell has one.
    fn far_memory(&self, cell: &str) -> Option<String> {
        let findings = self.rows("finding", cell);
        let found = select(&findings, json!({"kind": "far-memory"}));
        Some(found.first()?["text"].as_str().unwrap().to_owned())
    }

    #[track_caller]
    fn assert_skips(&self, cell: &str, size: u64, reason: &str) {
        let points = self.rows("point", cell);
        assert_reason(select(&points, json!({"size": size}))[0], "skipped", reason);
    }

    /// Asserts that `/proc` and the export both put a rank on `cpu`, and that its last buffer's line in
    /// `numa_maps` has all the `words`. Returns the rank's exported row.
    #[track_caller]
    fn assert_witnessed(&self, cell: &str, rank: u32, cpu: u32, words: &str) -> Json {
        let testimony = self.sandbox.read(&format!("{cell}.{rank}"));
        let last_line = testimony.lines().last().unwrap();
        let (cpus, mapping) = last_line.split_once(' ').unwrap();
        assert_eq!(cpus, cpu.to_string());
        for word in words.split(' ') {
            assert!(mapping.contains(word), "no {word} in {mapping}");
        }
        let row = only(&self.rows("rank", cell), json!({"rank": rank})).clone();
        assert_eq!(row["cpus"], cpu.to_string(), "{row}");
        row
    }
}

#[test]
#[ignore = "boots a guest"]
fn cpus_and_memory_are_where_the_labels_and_the_records_say() {
    let sandbox = Sandbox::new();
    let source = "tests/mpi/guest/witness.c";
    compile(&sandbox, "mpich", source, "witness.so", &[]);
    let source = checkout().join(source);
    let include = checkout().join("plugins/include");
    sandbox
        .shell(&format!("mpicc.mpich -I {include:?} {source:?} -o witness"))
        .exits(0);
    let Some(guests) = Guests::boot_in(sandbox, Layout::Numa, Kernel::Linux6_12) else {
        return;
    };
    chosen_memory_overrides_an_inherited_policy(&guests);
    an_inherited_policy_is_recorded_within_a_control_group(&guests);
    memory_that_a_control_group_withholds_is_done_without(&guests);

    let report = guests
        .sandbox
        .mpitrial("compare chosen inherited --format md");
    let text = report.stdout + &report.stderr;
    for fact in [
        "ranks.memory_policy",
        "ranks.buffer_nodes",
        "host.memory_nodes",
    ] {
        assert!(text.contains(fact), "no {fact} in {text}");
    }
}

fn chosen_memory_overrides_an_inherited_policy(guests: &Guests) {
    // The one reserved huge page is on the far node.
    let prefix = "echo 1 >/sys/devices/system/node/node2/hugepages/hugepages-2048kB/nr_hugepages\n\
                  numactl --membind=0-2";
    let cells = [
        (
            "spread",
            "affinity = 'cross-socket'\nmemory = 'interleave/numa:2'\nsizes = [8, '4MiB', '150MiB']",
        ),
        (
            "huge",
            "affinity = 'near-nic'\nmemory = 'huge'\nsizes = '2MiB'",
        ),
    ];
    let run = Run::start(guests, "chosen", prefix, WITNESS_KERNEL, &cells);

    let interleaved = run.assert_witnessed("spread", 0, 0, "interleave:0-1");
    assert_eq!(interleaved["buffer_nodes"], "0,1");
    assert_eq!(interleaved["memory_policy"], "bind:0-2");
    assert!(guests.sandbox.read("spread.0").contains("N0=512 N1=512"));
    let bound = run.assert_witnessed("spread", 1, 4, "bind:2 N2=1024");
    assert_eq!(bound["buffer_nodes"], "2");
    assert_eq!(
        run.confirmed("spread", "memory"),
        "pages interleaved over NUMA nodes 0-1, NUMA node 2"
    );
    assert!(
        run.confirmed("spread", "affinity")
            .ends_with("different sockets")
    );
    run.assert_skips("spread", 8, "too small to interleave");
    run.assert_skips("spread", 150 * MIB, "NUMA node 2 has only");
    assert_eq!(run.far_memory("spread"), None);

    run.assert_witnessed("huge", 0, 4, "bind:0-2");
    run.assert_witnessed("huge", 1, 6, "bind:0-2");
    assert_eq!(
        run.confirmed("huge", "memory"),
        "reserved huge pages of 2048 KiB on NUMA node 2, transparent huge pages on NUMA node 1"
    );
    let finding = run.far_memory("huge").unwrap();
    assert!(
        finding.contains("ran on NUMA node 1, but had a buffer in reserved huge pages"),
        "{finding}"
    );
}

fn an_inherited_policy_is_recorded_within_a_control_group(guests: &Guests) {
    let prefix = format!("{ENTER_GROUP} numactl --membind=2");
    let tables = "[plugin.program]\ncommand = ['./witness']";
    let cells = [
        (
            "kernel",
            "kernel = 'pingpong'\naffinity = 'cross-numa'\nsizes = ['1MiB', '100MiB']",
        ),
        ("program", "kernel = 'program'\naffinity = 'same-numa'"),
        (
            "threads",
            "kernel = 'pingpong'\naffinity = 'same-core'\nsizes = 8",
        ),
    ];
    let run = Run::start(guests, "inherited", &prefix, tables, &cells);

    let ranks = run.rows("rank", "kernel");
    for (rank, cpu) in [(0, "1"), (1, "7")] {
        let expected = json!({
            "rank": rank, "cpus": cpu, "memory_policy": "bind:2", "memory_nodes": "0,2", "buffer_nodes": "2"
        });
        only(&ranks, expected);
    }
    // Only the small node has to hold the buffers, and touching them would get a rank killed.
    run.assert_skips("kernel", 100 * MIB, "MiB of memory");
    run.assert_skips("threads", 8, "no core has 2 usable hardware threads");

    for (rank, cpu) in [(0, 1), (1, 3)] {
        let row = run.assert_witnessed("program", rank, cpu, "bind:2 N2=");
        assert_eq!(row["memory_policy"], "bind:2");
    }
    for cell in ["kernel", "program"] {
        assert!(
            run.far_memory(cell)
                .unwrap()
                .contains("under the memory policy bind:2")
        );
    }

    let header = mpitrial::store::Run::open(&guests.sandbox.path("inherited"))
        .unwrap()
        .header;
    assert_eq!(header.provenance["host.cpu_quota"], "2.5");
    assert_eq!(
        header.provenance["host.memory_limit"],
        (1024 * MIB).to_string()
    );
    let cpus = &header.hosts[0].topology.cpus;
    let nodes = Vec::from_iter(cpus.iter().map(|cpu| (cpu.id, cpu.numa)));
    assert_eq!(nodes, [(1, Some(0)), (3, Some(0)), (7, Some(1))]);
}

fn memory_that_a_control_group_withholds_is_done_without(guests: &Guests) {
    let cells = [
        ("forbidden", "memory = 'numa:1'"),
        ("one-node", "memory = 'interleave'"),
        ("withheld", "memory = 'huge'\naffinity = 'core'"),
    ];
    let run = Run::start(guests, "confined", ENTER_GROUP, WITNESS_KERNEL, &cells);
    run.assert_skips("forbidden", MIB, "only from NUMA nodes 0,2");
    run.assert_skips("one-node", MIB, "needs two NUMA nodes with CPUs");
    let detail = run.confirmed("withheld", "memory");
    assert_eq!(detail, "transparent huge pages on NUMA node 0");
}
