//! Judging RDMA on cards that the emulated guests do not have: those that hide their queue pairs, and
//! those that count bytes.

use serde_json::{Value as Json, json};

use super::*;

/// The bytes of two ranks' test messages.
const SENT: u64 = 256 << 10;

/// Test messages that no TCP socket carried, with the JSON form of their [`RdmaTraffic`].
fn messages(is_between_hosts: bool, devices: Json) -> Traffic {
    Traffic {
        between_hosts: is_between_hosts,
        sent: SENT,
        devices: serde_json::from_value(devices).unwrap(),
        ..between_hosts(&[], &[])
    }
}

/// A card that shows nothing but its counter, with these multiples of [`SENT`].
fn counter(device: &str, counted: f64, at_rest: f64) -> Json {
    let bytes = |share: f64| json!({"bytes": {device: (share * SENT as f64) as u64}});
    json!({"open_devices": [device], "counted": bytes(counted), "at_rest": bytes(at_rest)})
}

/// Adds the lanes of UCX, like `rc_mlx5/mlx5_0:1`. The first is for short messages.
fn with_lanes(mut devices: Json, lanes: &[&str]) -> Json {
    let mut list = Vec::new();
    for (index, lane) in lanes.iter().enumerate() {
        let (transport, device) = lane.split_once('/').unwrap();
        list.push(
            json!({"transport": transport, "device": device, "for_short_messages": index == 0}),
        );
    }
    devices["lanes"] = list.into();
    devices["sent_on_lanes"] = SENT.into();
    devices
}

/// Adds queue pairs on the first port of `mlx5_0`, each with its service and the packets that it sent.
fn with_queue_pairs(mut devices: Json, queue_pairs: &[(&str, u64)]) -> Json {
    let mut list = Vec::new();
    for (service, sent) in queue_pairs {
        let path = json!({"device": "mlx5_0", "port": 1, "service": service});
        list.push(json!({"path": path, "sent": sent, "received": 0}));
    }
    devices["queue_pairs"] = list.into();
    devices
}

/// One iteration of a kernel that moved `payload` bytes, with the JSON form of its [`RdmaTraffic`].
fn operation(is_between_hosts: bool, payload: u64, devices: Json) -> OperationTraffic {
    OperationTraffic {
        size: payload,
        payload,
        between_hosts: is_between_hosts,
        devices: serde_json::from_value(devices).unwrap(),
        ..OperationTraffic::default()
    }
}

/// The standing of a label in a launch with these test messages and one operation. UCX was held to `rc`.
fn of_launch(label: &str, tests: &[Traffic], operation: OperationTraffic) -> Standing {
    let observed = Observation {
        layers: Some(vec!["UCX_TLS=rc".to_owned()]),
        traffic: tests.to_vec(),
        operations: vec![operation],
        ..two_ranks_on(["a", "b"])
    };
    let transport = Transport::parse(label).unwrap();
    standing("transport", transport, Settings::default(), &observed)
}

/// The standing of a label whose ranks were told what the label says.
fn of(label: &str, traffic: &Traffic) -> Standing {
    let detail = label.split_once(':').map_or("", |(_, detail)| detail);
    let layers = format!("UCX_TLS={detail} FI_PROVIDER={detail}");
    of_layer(label, &layers, traffic.clone())
}

#[test]
fn a_counter_alone_confirms_only_if_it_is_quiet_at_rest_and_counts_about_what_was_sent() {
    let verbs = |counted, at_rest| {
        of(
            "verbs",
            &messages(true, counter("mlx5_0", counted, at_rest)),
        )
    };
    assert_eq!(verbs(1.04, 0.0), Confirmed);
    assert_eq!(verbs(0.0, 0.0), Unchecked);
    assert_eq!(verbs(3.5, 0.0), Unchecked);
    assert_eq!(verbs(1.04, 1.0), Unchecked);
    assert_eq!(of("verbs", &messages(true, json!({}))), Contradicted);
}

#[test]
fn a_device_that_no_rank_has_open_counts_for_nothing() {
    let mut devices = counter("mlx5_0", 0.0, 0.0);
    devices["counted"]["bytes"]["mlx5_1"] = SENT.into();
    assert_eq!(of("verbs", &messages(true, devices.clone())), Unchecked);
    assert_eq!(of("shm", &messages(false, devices)), Confirmed);
}

#[test]
fn a_device_without_a_counter_is_not_taken_for_shared_memory() {
    let traffic = messages(false, json!({"open_devices": ["siw0"]}));
    assert_eq!(of("shm", &traffic), Unchecked);
    assert_eq!(of("verbs", &traffic), Unchecked);
}

#[test]
fn a_burst_of_the_right_size_does_not_vouch_for_ranks_whose_queue_pairs_were_idle() {
    let devices = with_queue_pairs(counter("mlx5_0", 1.04, 0.0), &[("ud", 0)]);
    let traffic = messages(false, devices);
    assert_eq!(of("verbs", &traffic), Unchecked);
    assert_eq!(of("shm", &traffic), Unchecked);
}

#[test]
fn queue_pairs_name_the_port_and_the_service_even_on_a_busy_device() {
    let devices = with_queue_pairs(counter("mlx5_0", 40.0, 39.0), &[("rc", 68), ("ud", 9)]);
    let traffic = messages(true, devices);
    for label in [
        "verbs",
        "verbs:mlx5_0",
        "verbs:mlx5_0:1",
        "ucx:rc",
        "ucx:dc,rc",
        "ofi:verbs",
    ] {
        assert_eq!(of(label, &traffic), Confirmed, "{label}");
    }
    for label in [
        "verbs:mlx5_1",
        "verbs:mlx5_0:2",
        "verbs:mlx5",
        "ucx:ud",
        "ucx:dc",
        "tcp",
    ] {
        assert_eq!(of(label, &traffic), Contradicted, "{label}");
    }
}

#[test]
fn lanes_stand_in_for_hidden_queue_pairs() {
    let over = |is_between_hosts, counted, lanes: &[&str]| {
        let devices = with_queue_pairs(counter("mlx5_0", counted, 39.0), &[("ud", 0)]);
        messages(is_between_hosts, with_lanes(devices, lanes))
    };
    let dynamic = over(true, 40.0, &["dc_mlx5/mlx5_0:1", "cuda_copy/cuda"]);
    assert_eq!(of("ucx:dc", &dynamic), Confirmed);
    assert_eq!(of("verbs:mlx5_0", &dynamic), Confirmed);
    assert_eq!(of("ucx:rc", &dynamic), Contradicted);
    assert_eq!(
        of("verbs", &over(true, 0.1, &["dc_mlx5/mlx5_0:1"])),
        Unchecked
    );

    let two_rails = over(true, 40.0, &["rc_mlx5/mlx5_0:1", "rc_mlx5/mlx5_1:1"]);
    assert_eq!(of("verbs:mlx5_0", &two_rails), Contradicted);
    assert_eq!(of("verbs", &two_rails), Confirmed);

    let memory = over(false, 40.0, &["sysv/memory", "cma/memory"]);
    assert_eq!(of("verbs", &memory), Contradicted);
    assert_eq!(of("shm", &memory), Confirmed);
    let both = over(false, 40.0, &["posix/memory", "rc_mlx5/mlx5_0:1"]);
    assert_eq!(of("verbs", &both), Contradicted);
    assert_eq!(of("shm", &both), Unchecked);
}

#[test]
fn the_providers_of_fast_fabrics_are_confirmed_by_their_devices() {
    for (label, device) in [
        ("ofi:efa", "rdmap0s6"),
        ("ofi:cxi", "cxi0"),
        ("ofi:psm2", "hfi1_0"),
        ("ofi:opx", "hfi1_0"),
        ("ofi:psm3", "irdma0"),
        ("ofi:mlx", "mlx5_0"),
    ] {
        let counted = messages(true, counter(device, 1.04, 0.0));
        assert_eq!(of(label, &counted), Confirmed, "{label}");
        let uncounted = messages(true, json!({"open_devices": [device]}));
        assert_eq!(of(label, &uncounted), Unchecked, "{label}");
    }
    let other_card = messages(true, counter("mlx5_0", 1.04, 0.0));
    assert_eq!(of("ofi:cxi", &other_card), Unchecked);
}

#[test]
fn an_operation_must_show_where_the_test_messages_did() {
    let of = |test: &Traffic, payload: u64, devices: Json| {
        let operation = operation(test.between_hosts, payload, devices);
        of_launch("verbs", std::slice::from_ref(test), operation)
    };
    let busy = || counter("mlx5_0", 40.0, 39.0);
    let shown = messages(false, with_queue_pairs(busy(), &[("rc", 68)]));
    assert_eq!(
        of(&shown, 8, with_queue_pairs(json!({}), &[("rc", 1)])),
        Confirmed
    );
    assert_eq!(
        of(&shown, 8, with_queue_pairs(json!({}), &[("rc", 0)])),
        Unchecked
    );
    assert_eq!(
        of(&shown, SENT, with_queue_pairs(busy(), &[("rc", 2)])),
        Unchecked
    );

    let hidden =
        |is_between_hosts| messages(is_between_hosts, with_lanes(busy(), &["rc_mlx5/mlx5_0:1"]));
    assert_eq!(of(&hidden(true), SENT, busy()), Confirmed);
    assert_eq!(
        of(&hidden(true), SENT, counter("mlx5_0", 0.0, 0.0)),
        Unchecked
    );
    assert_eq!(of(&hidden(false), SENT, busy()), Unchecked);
}

#[test]
fn the_transports_that_a_gpu_needs_do_not_loosen_a_list() {
    let traffic = messages(
        true,
        with_queue_pairs(counter("mlx5_0", 1.0, 0.0), &[("rc", 68)]),
    );
    assert_eq!(
        of_layer("ucx:rc", "UCX_TLS=rc,cuda", traffic.clone()),
        Confirmed
    );
    assert_eq!(of_layer("ucx:rc", "UCX_TLS=rc,tcp", traffic), Unchecked);
}

#[test]
fn rdma_between_hosts_does_not_vouch_for_a_kernel_that_stayed_within_one() {
    let of = |is_between_hosts, packets| {
        let quiet = || counter("mlx5_0", 0.0, 0.0);
        let tests = [
            messages(false, with_lanes(quiet(), &["sysv/memory"])),
            messages(true, with_queue_pairs(quiet(), &[("rc", 68)])),
        ];
        let devices = with_queue_pairs(quiet(), &[("rc", packets)]);
        of_launch("verbs", &tests, operation(is_between_hosts, 8, devices))
    };
    assert_eq!(of(true, 2), Confirmed);
    assert_eq!(of(false, 0), Contradicted);
}

#[test]
fn a_stray_datagram_does_not_contradict_connections_that_the_card_hides() {
    let devices = with_queue_pairs(counter("mlx5_0", 1.04, 0.0), &[("ud", 0)]);
    let test = messages(true, with_lanes(devices, &["rc_mlx5/mlx5_0:1"]));
    let with_datagrams = |packets| {
        let devices = with_queue_pairs(json!({}), &[("ud", packets)]);
        of_launch(
            "ucx:rc",
            std::slice::from_ref(&test),
            operation(true, 4096, devices),
        )
    };
    assert_eq!(with_datagrams(0), Confirmed);
    assert_eq!(with_datagrams(1), Unchecked);
}

#[test]
fn a_counter_confirms_a_port_only_if_the_device_has_no_other() {
    let verbs = |label: &str, device| {
        let traffic = messages(true, counter(device, 1.04, 0.0));
        of_transport(Transport::Verbs(Some(label.to_owned())), &[traffic])
    };
    assert_eq!(verbs("mlx4_0", "mlx4_0"), Confirmed);
    assert_eq!(verbs("mlx4_0:2", "mlx4_0"), Unchecked);
    assert_eq!(verbs("mlx5_0:1", "mlx5_0"), Confirmed);
}

#[test]
fn a_lane_on_another_interface_casts_doubt_on_tcp() {
    let over = |lanes: &[&str]| Traffic {
        devices: serde_json::from_value(with_lanes(json!({}), lanes)).unwrap(),
        ..between_hosts(&[("eth0", 1010)], &[("eth0", 1050)])
    };
    assert_eq!(of("tcp:eth0", &over(&["tcp/eth0"])), Confirmed);
    assert_eq!(of("tcp:eth0", &over(&["tcp/eth0", "tcp/eth1"])), Unchecked);
    assert_eq!(of("tcp", &over(&["tcp/eth0", "tcp/eth1"])), Confirmed);
}

#[test]
fn an_operation_on_another_device_or_on_tcp_does_not_confirm_a_device() {
    let tests = [messages(true, counter("mlx5_0", 1.04, 0.0))];
    let of = |operation| of_launch("verbs:mlx5_0", &tests, operation);
    let counted = |first: u64, second: u64| {
        let devices = json!({"counted": {"bytes": {"mlx5_0": first, "mlx5_1": second}}});
        operation(true, 1 << 20, devices)
    };
    assert_eq!(of(counted(1 << 20, 0)), Confirmed);
    assert_eq!(of(counted(0, 1 << 20)), Unchecked);
    let by_tcp = OperationTraffic {
        written: counts(&[("eth0", 4200)]),
        ..operation(true, 4096, json!({}))
    };
    assert_eq!(of(by_tcp), Contradicted);
}

/// The standing of `verbs` for a bundled kernel, in a launch whose ranks had UCX loaded.
fn of_kernel(name: &str, tests: &[Traffic], operation: OperationTraffic) -> Standing {
    let mut kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    let kernel = kernels.find(|kernel| kernel.name == name).unwrap();
    let observed = Observation {
        layers: Some(vec!["ucx".to_owned()]),
        traffic: tests.to_vec(),
        operations: vec![operation],
        ..two_ranks_on(["a", "b"])
    };
    let settings = Settings {
        transport: Transport::Verbs(None),
        ..Settings::default()
    };
    let checks = checks_of_kernel(kernel, &settings, Some(&observed));
    let transport = checks.iter().find(|check| check.label == "transport");
    transport.unwrap().standing
}

/// Test messages over a quiet card that hides its queue pairs, with UCX's lane.
fn over_hiding_card(is_between_hosts: bool) -> Traffic {
    let quiet = counter("mlx5_0", 1.04, 0.0);
    messages(is_between_hosts, with_lanes(quiet, &["rc_mlx5/mlx5_0:1"]))
}

#[test]
fn on_one_host_whose_card_hides_queue_pairs_only_a_counted_collective_is_confirmed() {
    let tests = [over_hiding_card(false)];
    let of =
        |kernel, payload, devices| of_kernel(kernel, &tests, operation(false, payload, devices));
    assert_eq!(of("allreduce", 8, json!({})), Unchecked);
    assert_eq!(of("barrier", 0, json!({})), Unchecked);
    let stray_datagram = with_queue_pairs(json!({}), &[("ud", 1)]);
    assert_eq!(of("allreduce", 8, stray_datagram), Unchecked);
    assert_eq!(
        of("allreduce", SENT, counter("mlx5_0", 1.0, 0.0)),
        Confirmed
    );
    assert_eq!(
        of("allreduce", SENT, counter("mlx5_0", 0.0, 0.0)),
        Unchecked
    );

    let of_third_party = of_launch("verbs", &tests, operation(false, 8, json!({})));
    assert_eq!(of_third_party, Unchecked);
}

#[test]
fn small_messages_on_one_host_follow_the_test_messages_only_if_the_lanes_are_known() {
    let of = |test| of_kernel("pingpong", &[test], operation(false, 8, json!({})));
    assert_eq!(of(over_hiding_card(false)), Confirmed);
    assert_eq!(of(messages(false, counter("mlx5_0", 1.04, 0.0))), Unchecked);
}

#[test]
fn across_hosts_a_collective_is_confirmed_unless_its_part_within_a_host_is_hidden() {
    let of = |kernel, tests: &[Traffic]| of_kernel(kernel, tests, operation(true, 8, json!({})));
    assert_eq!(of("allreduce", &[over_hiding_card(true)]), Confirmed);

    let by_memory = messages(false, with_lanes(json!({}), &["sysv/memory"]));
    assert_eq!(
        of("allreduce", &[by_memory, over_hiding_card(true)]),
        Confirmed
    );

    let all_by_rdma = [over_hiding_card(false), over_hiding_card(true)];
    assert_eq!(of("allreduce", &all_by_rdma), Unchecked);
    assert_eq!(of("halo", &all_by_rdma), Confirmed);
}
