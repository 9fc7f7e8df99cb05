//! Each finding on a made-up run that has just that fault.

use super::*;
use crate::base::machine::{Cpu, CpuUsage, HostInfo, Interface, LOOPBACK, Topology};
use crate::model::*;

/// A second of two bound ranks that talk through shared memory on a quiet host with two CPUs.
fn clean_launch(round: u32) -> Launch {
    let thread = |cpu| ThreadUsage {
        cpus: Some(vec![cpu]),
        cpus_used: Some(vec![cpu]),
        wall_time: 1.0,
        cpu_time: Some(0.99),
        wait_time: Some(0.01),
        migrations: Some(0),
        ..ThreadUsage::default()
    };
    let rank = |cpu| RankUsage {
        host: "a".into(),
        yields: Some(0),
        threads: vec![thread(cpu)],
        ..RankUsage::default()
    };
    let cpus = [0, 1]
        .map(|cpu| CpuUsage {
            cpu,
            idle_time: Some(0.0),
            stolen_time: Some(0.0),
        })
        .into();
    let observed = Observation {
        ranks: vec![rank(0), rank(1)],
        hosts: vec![HostUsage {
            name: "a".into(),
            wall_time: 1.0,
            cpus,
            own_time: Some(1.98),
            ..HostUsage::default()
        }],
        traffic: vec![Traffic {
            sent: 1024,
            tcp: Some([].into()),
            interfaces: Some([].into()),
            ..Traffic::default()
        }],
        ..Observation::default()
    };
    let time = Series {
        metric: "time".into(),
        samples: vec![1e-6 + f64::from(round * 7 % 5) * 1e-8],
        ..Series::default()
    };
    let bandwidth = Series {
        metric: "bandwidth".into(),
        per_time: Some(430.0),
        ..Series::default()
    };
    let sizes = vec![Measurement {
        size: 430,
        series: vec![time, bandwidth],
        ..Measurement::default()
    }];
    Launch {
        round,
        started: round.into(),
        sizes,
        observed: Some(observed),
        ..Launch::default()
    }
}

fn findings(
    keys: &[(&str, &str)],
    change: impl Fn(u32, &mut Observation, &mut f64),
) -> Vec<Finding> {
    of(&made_up(keys, change))
}

fn made_up(keys: &[(&str, &str)], change: impl Fn(u32, &mut Observation, &mut f64)) -> Run {
    let metric = |name: &str, unit: &str, better| MetricInfo {
        name: name.into(),
        unit: unit.into(),
        better,
        definition: String::new(),
    };
    let metrics = vec![
        metric("time", "s", Better::Lower),
        metric("bandwidth", "B/s", Better::Higher),
    ];
    let keys = [("kernel", "pingpong")]
        .iter()
        .chain(keys)
        .map(|&(key, value)| (key.to_owned(), value.into()));
    let host = HostInfo {
        name: "a".into(),
        topology: Topology {
            cpus: [0, 1]
                .map(|id| Cpu {
                    id,
                    core: id,
                    ..Cpu::default()
                })
                .into(),
            ..Topology::default()
        },
        interfaces: vec![Interface {
            name: "eth0".into(),
            loopback: false,
            infiniband: false,
            speed: Some(125e6),
            rdma_port: None,
        }],
        rdma_devices: Vec::new(),
        verbs_devices: Vec::new(),
        facts: [].into(),
    };
    let header = Header {
        kernels: [(
            "pingpong".to_owned(),
            KernelInfo {
                metrics,
                ..KernelInfo::default()
            },
        )]
        .into(),
        cells: vec![StoredCell {
            keys: keys.collect(),
            ..StoredCell::default()
        }],
        hosts: vec![host],
        ..Header::default()
    };
    let launch = |round| {
        let mut launch = clean_launch(round);
        change(
            round,
            launch.observed.as_mut().unwrap(),
            &mut launch.sizes[0].series[0].samples[0],
        );
        launch
    };
    Run {
        header,
        launches: (1..=12).map(launch).collect(),
        ..Run::default()
    }
}

#[track_caller]
fn assert_finds(found: &[Finding], expected: &[(FindingKind, &str)]) {
    let fits = |(finding, (kind, text)): (&Finding, &(FindingKind, &str))| {
        finding.kind == *kind && finding.text.contains(text)
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(fits),
        "{found:#?}"
    );
}

fn onto_cpu_0(observed: &mut Observation) {
    for thread in observed.ranks.iter_mut().flat_map(|rank| &mut rank.threads) {
        (thread.cpus, thread.cpus_used) = (Some(vec![0]), Some(vec![0]));
        (thread.cpu_time, thread.wait_time) = (Some(0.5), Some(0.5));
    }
    (
        observed.hosts[0].cpus[1].idle_time,
        observed.hosts[0].own_time,
    ) = (Some(0.98), Some(1.0));
}

fn over_loopback(_round: u32, observed: &mut Observation, _time: &mut f64) {
    observed.traffic[0].tcp = Some([(LOOPBACK.to_owned(), 1100)].into());
}

#[test]
fn a_clean_run_has_no_findings() {
    assert_finds(&findings(&[], |_, _, _| {}), &[]);
}

#[test]
fn ranks_on_one_core_are_found_unless_they_were_packed_on_purpose() {
    let spin = (FindingKind::TooFewCores, "2 ranks on a had 1 CPU (0)");
    let shared = (FindingKind::SharedCore, "CPU 1 was idle for 98");
    assert_finds(
        &findings(&[], |_, observed, _| onto_cpu_0(observed)),
        &[shared, spin],
    );
    assert_finds(
        &findings(&[("affinity", "packed")], |_, observed, _| {
            onto_cpu_0(observed)
        }),
        &[spin],
    );
}

#[test]
fn packed_ranks_that_yield_do_not_spin() {
    let yielding = |_, observed: &mut Observation, _: &mut f64| {
        onto_cpu_0(observed);
        observed.ranks[1].yields = Some(3);
    };
    assert_finds(&findings(&[("affinity", "packed")], yielding), &[]);
}

#[test]
fn another_program_on_one_ranks_core_makes_shares_uneven_and_the_machine_busy() {
    let found = findings(&[], |_, observed, _| {
        let thread = &mut observed.ranks[1].threads[0];
        (
            thread.cpu_time,
            thread.wait_time,
            observed.hosts[0].own_time,
        ) = (Some(0.58), Some(0.42), Some(1.57));
    });
    assert_finds(
        &found,
        &[
            (FindingKind::UnevenShares, "(rank 1) to 99"),
            (FindingKind::BusyMachine, "kept 0.43 of the 2 CPUs"),
        ],
    );
}

#[test]
fn a_rank_that_sleeps_by_choice_has_no_uneven_share() {
    let found = findings(&[], |_, observed, _| {
        observed.ranks[0].threads[0].cpu_time = Some(0.6);
        (
            observed.hosts[0].cpus[0].idle_time,
            observed.hosts[0].own_time,
        ) = (Some(0.39), Some(1.59));
    });
    assert_finds(&found, &[]);
}

#[test]
fn a_master_that_only_wakes_to_look_has_no_uneven_share() {
    let found = findings(&[], |_, observed, _| {
        let master = &mut observed.ranks[0].threads[0];
        (master.cpu_time, master.wait_time, master.voluntary_switches) =
            (Some(0.01), Some(0.6), Some(900));
    });
    assert_finds(&found, &[]);
}

#[test]
fn a_core_that_other_programs_fill_is_not_free() {
    let found = findings(&[], |_, observed, _| {
        onto_cpu_0(observed);
        observed
            .ranks
            .iter_mut()
            .for_each(|rank| rank.threads[0].cpus = Some(vec![0, 1]));
        observed.hosts[0].cpus[1].idle_time = Some(0.0);
    });
    assert_finds(
        &found,
        &[(FindingKind::BusyMachine, "kept 1.00 of the 2 CPUs")],
    );
}

#[test]
fn frequent_migration_is_found() {
    let found = findings(&[], |_, observed, _| {
        observed.ranks[1].threads[0].migrations = Some(300)
    });
    assert_finds(&found, &[(FindingKind::Migration, "300 times")]);
}

#[test]
fn loopback_is_found_unless_it_was_asked_for() {
    assert_finds(
        &findings(&[("transport", "tcp")], over_loopback),
        &[(FindingKind::Loopback, "2 ranks were all on a")],
    );
    assert_finds(&findings(&[("transport", "tcp:lo")], over_loopback), &[]);
}

#[test]
fn more_than_a_gigabit_on_a_gigabit_link_is_found() {
    let expected = [
        (FindingKind::Loopback, "no network"),
        (FindingKind::AboveLinkSpeed, "125 MB/s that eth0 can carry"),
    ];
    assert_finds(
        &findings(&[("transport", "tcp:eth0")], over_loopback),
        &expected,
    );
}

#[test]
fn two_groups_need_more_than_one_stray_launch() {
    let slow_in = |rounds: &'static [u32]| {
        move |round, _: &mut Observation, time: &mut f64| {
            *time *= if rounds.contains(&round) { 3.0 } else { 1.0 }
        }
    };
    assert_finds(
        &findings(&[], slow_in(&[2, 7, 11])),
        &[(FindingKind::TwoGroups, "9 near")],
    );
    assert_finds(&findings(&[], slow_in(&[7])), &[]);
}

#[test]
fn two_groups_are_put_down_to_the_probe_that_tells_them_apart() {
    let with = |line: f64, work: f64| {
        let mut run = made_up(&[], |round, _, time| {
            *time *= if round % 4 == 0 { 3.0 } else { 1.0 }
        });
        for launch in &mut run.launches {
            let [line, work] = if launch.round % 4 == 0 {
                [line, work]
            } else {
                [1.0; 2]
            };
            launch.sizes[0].state =
                MachineState::new([Some(5e-8 * line), Some(2e-6 * work), None, None]);
        }
        of(&run)
    };
    assert_finds(
        &with(4.0, 1.0),
        &[(
            FindingKind::TwoGroups,
            "In 3 of 12 launches the two cores were 4 times farther apart",
        )],
    );
    assert_finds(
        &with(1.0, 2.0),
        &[(FindingKind::TwoGroups, "computed 2 times more slowly")],
    );
    // A probe that moves far less than the time explains nothing.
    for work in [1.0, 1.5] {
        assert!(
            with(1.0, work)[0]
                .next_step
                .starts_with("Something is settled at launch")
        );
    }
}

#[test]
fn a_steady_slowdown_is_drift() {
    let found = findings(&[], |round, _, time| *time *= 1.0 + 0.04 * f64::from(round));
    assert_finds(&found, &[(FindingKind::Drift, "worse than the first 6")]);
}

#[test]
fn separate_autogroups_cancel_nice_but_not_batch() {
    let apart = |_, observed: &mut Observation, _: &mut f64| {
        (observed.ranks[0].autogroup, observed.ranks[1].autogroup) = (Some(7), Some(8));
    };
    assert_finds(
        &findings(&[("scheduler", "nice:10")], apart),
        &[(FindingKind::Autogroup, "2 autogroups")],
    );
    assert_finds(&findings(&[("scheduler", "batch")], apart), &[]);
}

#[test]
fn a_barrier_start_is_a_finding_only_where_its_skew_matters_in_most_launches() {
    let with_skew = |skew: f64, rounds: usize| {
        let mut run = made_up(&[], |_, _, _| {});
        for (index, launch) in run.launches.iter_mut().enumerate() {
            launch.sizes[0].barrier_skew = Some(if index < rounds { skew } else { 0.0 });
        }
        of(&run)
    };
    assert_finds(
        &with_skew(1e-3, 12),
        &[(FindingKind::BarrierSkew, "left the barrier")],
    );
    assert_finds(&with_skew(1e-3, 2), &[]);
    assert_finds(&with_skew(1e-7, 12), &[]);
}

/// The findings for rank 0 on NUMA node 0 and rank 1 on node 1, after a change to rank 0.
fn findings_on_two_nodes(change: impl Fn(&mut RankUsage)) -> Vec<Finding> {
    let mut run = made_up(&[], |_, observed, _| {
        for rank in &mut observed.ranks {
            rank.memory_nodes = Some(vec![0, 1]);
        }
        change(&mut observed.ranks[0]);
    });
    for cpu in &mut run.header.hosts[0].topology.cpus {
        cpu.numa = Some(cpu.id);
    }
    of(&run)
}

#[test]
fn a_far_buffer_is_a_finding_unless_the_cell_put_it_there() {
    let on_node = |node| findings_on_two_nodes(|rank| rank.buffer_nodes = Some(vec![node]));
    assert_finds(&on_node(0), &[]);
    let text = "Rank 0 on a ran on NUMA node 0, but had buffers on NUMA node 1.";
    assert_finds(&on_node(1), &[(FindingKind::FarMemory, text)]);

    let of_kind = |kind| {
        findings_on_two_nodes(|rank| {
            rank.buffer_nodes = Some(vec![1]);
            rank.buffers = vec![BufferPlace {
                end: 0,
                kind: Some(kind),
                detail: "that place".into(),
                nodes: vec![1],
                gpu: None,
            }];
        })
    };
    assert_finds(&of_kind(MemoryKind::Numa(1)), &[]);
    assert_finds(
        &of_kind(MemoryKind::Huge),
        &[(FindingKind::FarMemory, "a buffer in that place")],
    );
}

#[test]
fn a_policy_or_cpuset_that_sends_a_programs_memory_away_is_a_finding() {
    let under = |policy: &str| {
        findings_on_two_nodes(|rank| rank.memory_policy = policy.to_owned().try_into().ok())
    };
    for policy in ["default", "local", "bind:0", "bind:0-1", "preferred:0"] {
        assert_finds(&under(policy), &[]);
    }
    for policy in ["bind:1", "preferred:1", "interleave:0-1"] {
        assert_finds(&under(policy), &[(FindingKind::FarMemory, policy)]);
    }
    let confined = findings_on_two_nodes(|rank| rank.memory_nodes = Some(vec![1]));
    assert_finds(
        &confined,
        &[(FindingKind::FarMemory, "its memory from NUMA node 1.")],
    );
}
