//! The skips and the likely causes that made-up hosts with one fault each give.

use super::*;
use crate::base::machine::Topology;
use crate::model::axes::{Machine, Setting};
use crate::model::{RankUsage, Traffic};

/// A host with the devices `mlx5_0`, `mlx5_1` and so on, whose ports have these states.
fn host(name: &str, states: &[&[&str]]) -> HostInfo {
    let mut devices = Vec::new();
    for (index, states) in states.iter().enumerate() {
        let mut ports = Vec::new();
        for (number, state) in (1..).zip(*states) {
            let state = (*state).to_owned();
            ports.push(RdmaPort { number, state });
        }
        devices.push(VerbsDevice {
            name: format!("mlx5_{index}"),
            ports,
            obstacle: None,
        });
    }
    HostInfo {
        name: name.to_owned(),
        topology: Topology::default(),
        interfaces: Vec::new(),
        rdma_devices: devices.iter().map(|device| device.name.clone()).collect(),
        verbs_devices: devices,
        facts: [("locked_memory".to_owned(), "unlimited".to_owned())].into(),
    }
}

/// A sound host `n1` with one device, and a host `n2` like it but for a change.
fn pair(change: impl FnOnce(&mut HostInfo)) -> [HostInfo; 2] {
    let mut second = host("n2", &[&["ACTIVE"]]);
    change(&mut second);
    [host("n1", &[&["ACTIVE"]]), second]
}

fn with_obstacle(obstacle: VerbsObstacle) -> [HostInfo; 2] {
    pair(|host| host.verbs_devices[0].obstacle = Some(obstacle))
}

/// The transport that a cell gets on these hosts, or the reason for its skip.
fn resolved(transport: &str, hosts: &[HostInfo]) -> String {
    let machine = Machine {
        ranks_by_host: &vec![1; hosts.len()],
        hosts,
        is_local: false,
    };
    match Transport::parse(transport).unwrap().resolve_for(&machine) {
        Ok(transport) => transport.to_string(),
        Err(skip) => skip.to_string(),
    }
}

#[track_caller]
fn assert_starts(text: &str, start: &str) {
    assert!(text.starts_with(start), "{text}");
}

#[test]
fn a_port_that_is_down_skips_each_transport_that_needs_it_and_no_other() {
    let hosts = [host("n1", &[&["ACTIVE"]]), host("n2", &[&["DOWN"]])];
    let needing = "verbs verbs:mlx5_0 verbs:mlx5_0:1 ucx:rc ucx:ud ucx:dc ucx:rc_x,sm,self,cuda_copy \
                   ofi:verbs ofi:Verbs;ofi_rxm";
    for transport in needing.split(' ') {
        let skip = resolved(transport, &hosts);
        assert_starts(&skip, "on n2, port 1 of mlx5_0 is down: ");
    }
    for transport in "default ucx ucx:rc,tcp ucx:^rc ucx:self ofi ofi:tcp ofi:psm3".split(' ') {
        assert_eq!(resolved(transport, &hosts), transport);
    }
    assert_eq!(resolved("ucx:rc,sm", &hosts[1..]), "ucx:rc,sm");
}

#[test]
fn a_spare_device_or_port_that_is_down_matters_only_if_it_is_named() {
    let hosts = ["n1", "n2"].map(|name| host(name, &[&["DOWN", "ACTIVE"], &["INIT"]]));
    assert_eq!(resolved("verbs", &hosts), "verbs");
    assert_eq!(resolved("verbs:mlx5_0", &hosts), "verbs:mlx5_0:2");
    assert_starts(&resolved("verbs:mlx5_0:1", &hosts), "on n1, port 1 of");
    assert_starts(
        &resolved("verbs:mlx5_0:3", &hosts),
        "on n1, mlx5_0 has no port 3",
    );
    assert_eq!(
        resolved("verbs:mlx5_1", &hosts),
        "on n1, port 1 of mlx5_1 is in state INIT, not ACTIVE: check that a subnet manager is running"
    );
    assert_eq!(likely_rdma_fault(&hosts.each_ref()), None);
}

#[test]
fn a_device_file_that_is_missing_or_forbidden_skips_a_cell() {
    for transport in ["verbs", "verbs:mlx5_0", "ofi:verbs"] {
        assert_starts(
            &resolved(transport, &with_obstacle(VerbsObstacle::NoDeviceFile)),
            "on n2, mlx5_0 has no file in /dev/infiniband",
        );
        assert_starts(
            &resolved(transport, &with_obstacle(VerbsObstacle::NotPermitted)),
            "on n2, the file of mlx5_0 in /dev/infiniband may not be opened",
        );
    }
}

#[test]
fn a_missing_provider_and_a_low_limit_skip_nothing_but_are_likely_causes() {
    let no_provider = with_obstacle(VerbsObstacle::NoProvider);
    let low_limit = pair(|host| {
        host.facts.insert("locked_memory".into(), "8388608".into());
    });
    for (hosts, cause) in [
        (no_provider, "on n2, rdma-core has no provider for mlx5_0"),
        (low_limit, "on n2, locked memory is limited to 8 MiB"),
    ] {
        assert_eq!(resolved("verbs", &hosts), "verbs");
        assert_starts(&likely_rdma_fault(&hosts.each_ref()).unwrap(), cause);
    }
}

#[test]
fn a_device_that_is_down_on_one_host_only_is_a_likely_cause() {
    let sound = host("n1", &[&["ACTIVE"], &["ACTIVE"]]);
    let odd = host("n2", &[&["ACTIVE"], &["DOWN"]]);
    let cause = likely_rdma_fault(&[&sound, &odd]).unwrap();
    assert_starts(&cause, "on n2, port 1 of mlx5_1 is down");
}

#[test]
fn tcp_between_hosts_is_a_fallback_only_if_it_was_not_asked_for_and_they_have_devices() {
    let rank_on = |host: &str| RankUsage {
        host: host.to_owned(),
        ..RankUsage::default()
    };
    let observed = Observation {
        ranks: vec![rank_on("n1"), rank_on("n2")],
        traffic: vec![Traffic {
            between_hosts: true,
            sent: 1000,
            tcp: Some([("eth0".to_owned(), 1010)].into()),
            ..Traffic::default()
        }],
        ..Observation::default()
    };
    let hosts = with_obstacle(VerbsObstacle::NoProvider);
    let text = Transport::Default.fallback_on_tcp(&observed, &hosts);
    assert_starts(
        &text.unwrap(),
        "the library chose TCP over eth0 between hosts, although n1 has the RDMA device mlx5_0. \
         The likely cause: on n2, rdma-core has no provider",
    );
    assert_eq!(
        Transport::Tcp(None).fallback_on_tcp(&observed, &hosts),
        None
    );
    let plain = [host("n1", &[]), host("n2", &[]), host("n3", &[&["ACTIVE"]])];
    assert_eq!(Transport::Default.fallback_on_tcp(&observed, &plain), None);
}
