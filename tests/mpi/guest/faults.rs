//! The usual faults of an RDMA site, made for real, are named by `doctor` and by a run.

use serde_json::json;

use super::rig::{Guests, Layout};
use crate::support::*;

const SUITE: &str = r#"
[matrix]
kernel = "pingpong"
mpi = "mpich"
sizes = [8]
transport = ["default", "verbs", "verbs:rxe0", "verbs:rxe0:1", "verbs:rxe1", "ucx:rc", "ucx:ud", "ucx:dc", "ofi:verbs"]
[launch]
hosts = ["n1", "n2"]
[measure]
rounds = 1
warmup = 1
min_samples = 3
max_samples = 3
state = false
"#;

/// Starts a command with the limit of an ordinary user on an older system.
const LIMITED: &str = "prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock";

#[test]
#[ignore = "boots two guests"]
fn locked_memory_a_port_that_is_down_and_a_missing_provider_are_named() {
    let Some(guests) = Guests::boot(Layout::Pair) else {
        return;
    };
    the_limit_of_another_hosts_ranks_is_named(&guests);
    cells_that_need_rdma_are_skipped_and_a_fallback_on_tcp_is_told(&guests);
    doctor_names_the_faults_of_this_host(&guests);
}

/// Only logins to n2 are limited, and not the shell. UCX would try to register memory for ever.
fn the_limit_of_another_hosts_ranks_is_named(guests: &Guests) {
    let login_shell = format!("exec {LIMITED} /bin/sh \"$@\"");
    guests.sandbox.script("limited", &login_shell);
    let script = "
        ssh n2 'cat >/run/limited && chmod +x /run/limited && sed -i s,/bin/sh,/run/limited, /etc/passwd' <limited
        ssh -O exit n2
        mpitrial doctor --launch --set mpi=mpich --set transport=verbs --set launch.hosts=n1,n2 --set measure.timeout=10min";
    guests
        .shell(script)
        .exits(3)
        .says("unlimited in this shell")
        .says("ok      ulimit -l    on n1, unlimited")
        .says("lacks   ulimit -l    on n2, locked memory is limited to 64 KiB")
        .says("UCX could not register memory; on n2, locked memory is limited to 64 KiB");
}

/// On n2, rxe0 loses its link and rxe1 its device file.
fn cells_that_need_rdma_are_skipped_and_a_fallback_on_tcp_is_told(guests: &Guests) {
    const DOWN: &str = "on n2, port 1 of rxe0 is down";
    const NO_FILE: &str = "rxe1 has no file in /dev/infiniband";
    guests.sandbox.write("suite.toml", SUITE);
    // Left to itself, UCX might choose that link for TCP too, and fail.
    let script = "
        export UCX_NET_DEVICES=eth0,rxe0:1,rxe1:1
        ssh n2 'ip link set eth1 down && rm /dev/infiniband/uverbs1'
        mpitrial run suite.toml --out out";
    guests
        .shell(script)
        .exits(0)
        .says("library chose TCP over eth")
        .says(&format!("The likely cause: {DOWN}, {NO_FILE}"));

    let rows = guests.sandbox.export("point");
    let needing_rxe0 = "verbs verbs:rxe0 verbs:rxe0:1 ucx:rc ucx:ud ucx:dc ofi:verbs".split(' ');
    let expected = needing_rxe0.map(|transport| (transport, DOWN));
    for (transport, fault) in expected.chain([("verbs:rxe1", NO_FILE)]) {
        let row = only(&rows, json!({"transport": transport, "metric": "time"}));
        assert_eq!(row["status"], "skipped", "{row}");
        assert!(row["reason"].as_str().unwrap().contains(fault), "{row}");
    }
}

/// Soft-RoCE's provider is uninstalled, and then rxe1 is closed to a root without capabilities.
fn doctor_names_the_faults_of_this_host(guests: &Guests) {
    let script = format!(
        "rm /etc/libibverbs.d/rxe.driver
        chmod 0 /dev/infiniband/uverbs1
        {LIMITED},-dac_override mpitrial doctor"
    );
    guests
        .shell(&script)
        .exits(0)
        .says("lacks   rxe0         rdma-core has no provider for rxe0")
        .says("lacks   rxe1         the file of rxe1 in /dev/infiniband may not be opened")
        .says("lacks   ulimit -l    locked memory is limited to 64 KiB");
}
