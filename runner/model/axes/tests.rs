//! Spellings, and judging observations that one machine without RDMA cannot make for real.

mod rdma;

use super::*;
use crate::base::machine::{HostInfo, Interface, RdmaPort, Scheduler, VerbsDevice};
use crate::model::Standing::{Confirmed, Contradicted, Unchecked};
use crate::model::*;

const SENT: u64 = 1000;

/// An MPI that always uses the layer that it is asked for.
const BEHAVIOUR: Behaviour = Behaviour {
    judge_layer: |_| confirmed("it is the MPI's layer"),
    provider_parameter: Some("OWN_PROVIDER"),
    yields_at_once: true,
    treats_ranks_as_remote: |_, _| false,
};

fn counts(pairs: &[(&str, u64)]) -> std::collections::BTreeMap<String, u64> {
    pairs
        .iter()
        .map(|&(name, bytes)| (name.to_owned(), bytes))
        .collect()
}

fn between_hosts(tcp: &[(&str, u64)], interfaces: &[(&str, u64)]) -> Traffic {
    let (tcp, interfaces) = (Some(counts(tcp)), Some(counts(interfaces)));
    Traffic {
        between_hosts: true,
        sent: SENT,
        tcp,
        interfaces,
        ..Traffic::default()
    }
}

fn within_host(tcp: &[(&str, u64)], interfaces: &[(&str, u64)]) -> Traffic {
    Traffic {
        between_hosts: false,
        ..between_hosts(tcp, interfaces)
    }
}

fn two_ranks_on(hosts: [&str; 2]) -> Observation {
    let thread = ThreadUsage {
        cpus: Some(vec![0, 1]),
        policy: Some("other".into()),
        ..ThreadUsage::default()
    };
    let rank = |host: &str| RankUsage {
        host: host.into(),
        threads: vec![thread.clone()],
        ..RankUsage::default()
    };
    Observation {
        ranks: hosts.map(rank).into(),
        ..Observation::default()
    }
}

fn checks(transport: Transport, setting: Settings, observed: Option<&Observation>) -> Vec<Check> {
    let settings = Settings {
        transport,
        ..setting
    };
    let kernel = KernelInfo {
        min_ranks: 2,
        ..KernelInfo::default()
    };
    checks_of_kernel(&kernel, &settings, observed)
}

fn checks_of_kernel(
    kernel: &KernelInfo,
    settings: &Settings,
    observed: Option<&Observation>,
) -> Vec<Check> {
    let library = LibraryInfo {
        family: Family::OpenMpi,
        version: "v1\nmore".into(),
        path: "/a".into(),
        bytes: 9,
        variables: vec![],
        algorithms: [].into(),
    };
    let interface = |name: &str| Interface {
        name: name.into(),
        loopback: false,
        infiniband: name == "ib0",
        speed: None,
        rdma_port: None,
    };
    let active_port = |number| RdmaPort {
        number,
        state: "ACTIVE".into(),
    };
    let with_two_ports = VerbsDevice {
        name: "mlx4_0".into(),
        ports: vec![active_port(1), active_port(2)],
        obstacle: None,
    };
    let hosts = [HostInfo {
        name: "a".into(),
        topology: Default::default(),
        interfaces: vec![interface("eth0"), interface("ib0")],
        rdma_devices: vec![with_two_ports.name.clone()],
        verbs_devices: vec![with_two_ports],
        facts: [].into(),
    }];
    judge(
        &Claims {
            library: &library,
            behaviour: &BEHAVIOUR,
            settings,
            ranks_by_host: &[1, 1],
            hosts: &hosts,
            kernel,
        },
        observed,
    )
}

fn standing(
    label: &str,
    transport: Transport,
    setting: Settings,
    observed: &Observation,
) -> Standing {
    checks(transport, setting, Some(observed))
        .into_iter()
        .find(|check| check.label == label)
        .unwrap()
        .standing
}

fn of_transport(transport: Transport, traffic: &[Traffic]) -> Standing {
    let observed = Observation {
        traffic: traffic.to_vec(),
        ..two_ranks_on(["a", "b"])
    };
    standing("transport", transport, Settings::default(), &observed)
}

fn tcp(interface: &str) -> Transport {
    Transport::Tcp(Some(interface.into()))
}

#[test]
fn without_an_observation_every_label_is_unchecked() {
    let checks = checks(Transport::Shm, Settings::default(), None);
    assert!(
        checks.len() == BuiltIn::ALL.len() + 1
            && checks.iter().all(|check| check.standing == Unchecked)
    );
}

#[test]
fn an_interface_is_confirmed_only_if_addresses_and_counters_do_not_disagree() {
    let honest = [between_hosts(
        &[("eth0", 1010)],
        &[("eth0", 1050), ("ib0", 9000)],
    )];
    assert_eq!(of_transport(tcp("eth0"), &honest), Confirmed);
    assert_eq!(of_transport(tcp("eth1"), &honest), Contradicted);
    let routed_elsewhere = [between_hosts(&[("eth0", 1010)], &[("ib0", 1050)])];
    assert_eq!(of_transport(tcp("eth0"), &routed_elsewhere), Unchecked);
    assert_eq!(of_transport(tcp("ib0"), &routed_elsewhere), Unchecked);
    let observed = Observation {
        traffic: routed_elsewhere.into(),
        ..two_ranks_on(["a", "b"])
    };
    let checks = checks(tcp("eth0"), Settings::default(), Some(&observed));
    let gives_reason = |check: &Check| check.detail.contains("counters do not bear that out");
    assert!(checks.iter().any(gives_reason), "{checks:?}");
}

#[test]
fn loopback_contradicts_an_interface_only_if_no_traffic_left_the_host() {
    let local = within_host(&[("lo", 1010)], &[("lo", 1050), ("eth0", 5000)]);
    assert_eq!(
        of_transport(tcp("eth0"), std::slice::from_ref(&local)),
        Contradicted
    );
    assert_eq!(
        of_transport(
            tcp("eth0"),
            &[local, between_hosts(&[("eth0", 1010)], &[("eth0", 1050)])]
        ),
        Confirmed
    );
}

#[test]
fn ipoib_must_cross_an_infiniband_interface() {
    let over = |name| [between_hosts(&[(name, 1010)], &[(name, 1050)])];
    assert_eq!(
        of_transport(Transport::Ipoib(None), &over("ib0")),
        Confirmed
    );
    assert_eq!(
        of_transport(Transport::Ipoib(None), &over("eth0")),
        Contradicted
    );
}

#[test]
fn a_busy_interface_casts_doubt_on_shm_only_if_a_rank_could_have_used_it() {
    let flooded = within_host(&[], &[("lo", 90_000)]);
    assert_eq!(
        of_transport(Transport::Shm, std::slice::from_ref(&flooded)),
        Confirmed
    );
    assert_eq!(
        of_transport(
            Transport::Shm,
            &[Traffic {
                uncounted_sockets: true,
                ..flooded
            }]
        ),
        Unchecked
    );
}

#[test]
fn bytes_that_nothing_counted_between_hosts_are_shared_memory_only_on_one_kernel() {
    let uncounted = between_hosts(&[], &[]);
    assert_eq!(
        of_transport(Transport::Default, std::slice::from_ref(&uncounted)),
        Unchecked
    );
    assert_eq!(
        of_transport(
            Transport::Default,
            &[Traffic {
                one_kernel: true,
                ..uncounted
            }]
        ),
        Contradicted
    );
}

#[test]
fn an_operation_must_take_the_way_of_its_label_too() {
    let of = |transport, payload, written: &[(&str, u64)]| {
        let operations = vec![OperationTraffic {
            size: if payload == 0 { 1 << 20 } else { payload },
            payload,
            between_hosts: true,
            written: counts(written),
            ..OperationTraffic::default()
        }];
        let observed = Observation {
            traffic: vec![between_hosts(&[("eth0", 1010)], &[("eth0", 1050)])],
            operations,
            ..two_ranks_on(["a", "b"])
        };
        standing("transport", transport, Settings::default(), &observed)
    };
    assert_eq!(
        of(tcp("eth0"), 4096, &[("eth0", 4200), ("lo", 9000)]),
        Confirmed
    );
    assert_eq!(of(tcp("eth0"), 4096, &[("ib0", 4200)]), Contradicted);
    // An offloaded collective, which may still shake hands over TCP.
    assert_eq!(of(tcp("eth0"), 4096, &[("eth0", 60)]), Contradicted);
    // A kernel that names no bytes.
    assert_eq!(of(tcp("eth0"), 0, &[("eth0", 60)]), Unchecked);
    assert_eq!(of(tcp("eth0"), 0, &[("eth0", 1 << 20)]), Confirmed);
    assert_eq!(of(tcp("eth0"), 8, &[]), Unchecked);
    assert_eq!(of(Transport::Default, 4096, &[]), Confirmed);
}

/// The standing of a transport whose layer the MPI confirms.
fn of_layer(label: &str, layers: &str, traffic: Traffic) -> Standing {
    let library = LibraryInfo {
        family: Family::Mpich,
        version: String::new(),
        path: String::new(),
        bytes: 0,
        algorithms: [].into(),
        variables: vec![],
    };
    let settings = &Settings {
        transport: Transport::parse(label).unwrap(),
        ..Settings::default()
    };
    let claims = Claims {
        library: &library,
        behaviour: &BEHAVIOUR,
        settings,
        ranks_by_host: &[],
        hosts: &[],
        kernel: &KernelInfo::default(),
    };
    let layers = Some(layers.split(' ').map(String::from).collect());
    settings
        .transport
        .check(
            &claims,
            &Observation {
                layers,
                traffic: vec![traffic],
                ..two_ranks_on(["a", "b"])
            },
        )
        .standing
}

#[test]
fn a_provider_is_confirmed_only_if_the_ranks_were_held_to_it() {
    let of = |layers| of_layer("ofi:tcp", layers, between_hosts(&[("eth0", 1010)], &[]));
    assert_eq!(of("FI_PROVIDER=tcp"), Confirmed);
    assert_eq!(of("FI_PROVIDER=sockets"), Contradicted);
    assert_eq!(of("FI_PROVIDER=tcp OWN_PROVIDER=efa"), Contradicted);
    assert_eq!(of("FI_PROVIDER=tcp ANOTHER_MPIS_PROVIDER=efa"), Confirmed);
    assert_eq!(of(""), Unchecked);
}

#[test]
fn two_planned_hosts_that_are_one_are_contradicted() {
    for label in ["hosts", "ranks_per_host"] {
        let of = |hosts| {
            standing(
                label,
                Transport::Default,
                Settings::default(),
                &two_ranks_on(hosts),
            )
        };
        assert_eq!((of(["a", "b"]), of(["a", "a"])), (Confirmed, Contradicted));
    }
}

#[test]
fn another_build_of_the_library_is_contradicted() {
    let of = |version: &str, path: &str, bytes| {
        let libraries = vec![LoadedLibrary {
            version: version.into(),
            path: path.into(),
            bytes,
        }];
        standing(
            "mpi",
            Transport::Default,
            Settings::default(),
            &Observation {
                libraries,
                ..two_ranks_on(["a", "b"])
            },
        )
    };
    assert_eq!(
        [of("v1", "/a", 9), of("v1", "/b", 9)],
        [Confirmed, Unchecked]
    );
    assert_eq!([of("v2", "/a", 9), of("v1", "/b", 8)], [Contradicted; 2]);
}

#[test]
fn a_thread_that_left_its_cpu_or_policy_is_contradicted() {
    let mut observed = two_ranks_on(["a", "b"]);
    for thread in observed.ranks.iter_mut().flat_map(|rank| &mut rank.threads) {
        (thread.placed_on, thread.cpus, thread.cpus_used) = (Some(0), Some(vec![0]), Some(vec![0]));
    }
    let setting = Settings {
        affinity: Affinity::Core,
        scheduler: Scheduler::Batch,
        ..Settings::default()
    };
    let of = |label, observed: &Observation| {
        standing(label, Transport::Default, setting.clone(), observed)
    };
    assert_eq!(
        (of("affinity", &observed), of("scheduler", &observed)),
        (Confirmed, Contradicted)
    );
    observed.ranks[1].threads[0].cpus_used = Some(vec![0, 1]);
    assert_eq!(of("affinity", &observed), Contradicted);
}

#[test]
fn names_ignore_case_and_devices_keep_theirs() {
    assert_eq!(
        Transport::parse("TCP:enP1s0").unwrap().to_string(),
        "tcp:enP1s0"
    );
    assert_eq!(
        Affinity::parse("CPUS:4-6, 0").unwrap().to_string(),
        "cpus:4,5,6,0"
    );
    assert_eq!(
        Scheduler::parse("Slice:3000us").unwrap().to_string(),
        "slice:3ms"
    );
}

#[test]
fn values_that_the_kernel_would_clamp_are_refused() {
    for text in [
        "nice:50",
        "nice",
        "slice:1s",
        "slice:10us",
        "fifo:0",
        "rr:100",
        "batch:1",
    ] {
        assert!(Scheduler::parse(text).is_err(), "{text}");
    }
}

#[test]
fn each_axis_that_the_ranks_apply_reaches_their_setup() {
    let mut settings = Settings::default();
    for (axis, value) in [
        (BuiltIn::Ranks, "4"),
        (BuiltIn::Threads, "2"),
        (BuiltIn::ThreadLevel, "multiple"),
        (BuiltIn::Affinity, "packed"),
        (BuiltIn::Scheduler, "batch"),
        (BuiltIn::Load, "3"),
        (BuiltIn::Memory, "huge"),
    ] {
        settings.set(&axis.parse(value).unwrap());
    }
    let expected = RankSetup {
        ranks: 4,
        threads: 2,
        thread_level: ThreadLevel::Multiple,
        affinity: Affinity::Packed,
        scheduler: Scheduler::Batch,
        load: 3,
        memory: Some(MemoryEnds([MemoryKind::Huge; 2])),
        timeout: 9.0,
        read_back: ReadBack::default(),
    };
    assert_eq!(settings.rank_setup(9.0), expected);
}

#[test]
fn a_report_explains_exactly_the_words_that_an_axis_takes() {
    for axis in BuiltIn::ALL {
        let info = axis.info();
        let (Form::Word(words), Meanings::ByWord(meanings)) = (info.form, info.meanings) else {
            continue;
        };
        let mut words = words.to_vec();
        words.sort_unstable();
        let mut explained: Vec<&str> = meanings.iter().map(|(word, _)| *word).collect();
        explained.sort_unstable();
        assert_eq!(explained, words, "{}", axis.key());
    }
}
