//! On namespace hosts, whose links are shaped to 400 Mbit/s.

use serde_json::json;

use crate::cluster::rig::Cluster;
use crate::support::noise::{in_some_attempt, require};
use crate::support::*;

fn shaped(hosts: usize) -> Option<Cluster> {
    let cluster = Cluster::of(hosts, 300)?;
    (1..=hosts).for_each(|host| cluster.shape(&format!("n{host}"), "400mbit"));
    Some(cluster)
}

/// Only the test between hosts, in which the faults are planted. It has far less noise than the others.
const LINKS: &str = "--where kernel=links --where ranks_per_host=1";

fn health(cluster: &Cluster, hosts: usize, args: &str) -> Outcome {
    let launch = format!("--set 'launch.hosts=\"n[1-{hosts}]\"' --set launch.agent=$AGENT");
    cluster.shell(&format!(
        "rm -rf out; mpitrial health --out out --format json {launch} {args}"
    ))
}

/// Asserts what is not healthy, like `n3 slow`, and returns the rows. On a busy machine any other host
/// or link may be undecided, but none may be blamed.
#[track_caller]
fn names(cluster: &Cluster, hosts: usize, args: &str, expected: &[&str]) -> Vec<Json> {
    let outcome = health(cluster, hosts, args);
    let rows = outcome.rows();
    let mut named = Vec::new();
    for row in &rows {
        let verdict = row["verdict"].as_str().unwrap();
        let name = format!("{} {verdict}", row["host"].as_str().unwrap());
        if expected.contains(&name.as_str()) || !["healthy", "undecided"].contains(&verdict) {
            named.push(name);
        }
    }
    assert_eq!(named, expected, "{}", outcome.stderr);
    let is_undecided = expected.iter().all(|name| name.ends_with("undecided"));
    outcome.exits(if is_undecided { 4 } else { 1 });
    rows
}

fn ratio(row: &Json) -> f64 {
    row["value"].as_f64().unwrap() / row["reference"].as_f64().unwrap()
}

#[test]
#[ignore = "measures 4 hosts"]
fn a_host_that_sends_slowly_and_one_that_is_down_are_named() {
    let Some(cluster) = shaped(4) else { return };
    cluster
        .shell("$AGENT n2 tc qdisc replace dev eth0 root tbf rate 40mbit burst 64kb latency 50ms")
        .exits(0);
    // Nothing else can be named under this margin, however busy the machine is.
    let args =
        format!("{LINKS} --margin 300% --set mpi=openmpi --set wait=yield --set sizes=128KiB");
    let rows = names(&cluster, 5, &args, &["n2 slow", "n5 unreachable"]);
    assert!(only(&rows, json!({"host": "n2", "direction": "send"}))["value"].as_f64() < Some(6e6));
    assert!(
        only(&rows, json!({"host": "n5"}))["cause"]
            .as_str()
            .unwrap()
            .contains("No route to host")
    );
}

#[test]
fn a_launching_host_that_reaches_no_other_blames_none() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let args = "--set launch.hosts=head,n1,n2 --set launch.agent=/bin/false --format exclude";
    let outcome = cluster.shell(&format!("mpitrial health --out out {args}"));
    assert_eq!(
        outcome.exits(2).says("no other host answers; n1: ").stdout,
        ""
    );
}

#[test]
#[ignore = "measures 8 hosts"]
fn a_host_with_half_the_bandwidth_is_named() {
    let Some(cluster) = shaped(8) else { return };
    cluster.shape("n3", "200mbit");
    // All tests run. Those within a host see the machine's own noise, which stays under this margin.
    in_some_attempt(|| {
        let rows = names(&cluster, 8, "--margin 30%", &["n3 slow"]);
        let row = only(&rows, json!({"host": "n3", "direction": "both"}));
        // On a busy machine, the good hosts may not fill their links.
        require((0.45..0.55).contains(&ratio(row)), row)
    });
}

#[test]
#[ignore = "measures 8 hosts"]
fn a_host_that_is_slow_in_one_direction_is_named() {
    let Some(cluster) = shaped(8) else { return };
    cluster
        .shell("tc qdisc replace dev to-n6 root tbf rate 200mbit burst 64kb latency 50ms")
        .exits(0);
    only(
        &names(&cluster, 8, LINKS, &["n6 slow"]),
        json!({"host": "n6", "direction": "receive"}),
    );
}

#[test]
#[ignore = "measures 8 hosts"]
fn a_slow_link_between_good_hosts_is_named() {
    let Some(cluster) = shaped(8) else { return };
    cluster
        .shell("ip link add side netns $(cat rig/n2.pid) type veth peer name side netns $(cat rig/n7.pid)")
        .exits(0);
    for (own, other) in [(2, 7), (7, 2)] {
        let route = format!("ip route add 10.77.0.{other} dev side src 10.77.0.{own}");
        let bucket = "tc qdisc add dev side root tbf rate 200mbit burst 64kb latency 50ms";
        cluster
            .shell(&format!(
                "$AGENT n{own} 'ip link set side up && {route} && {bucket}'"
            ))
            .exits(0);
    }
    only(
        &names(&cluster, 8, LINKS, &["n2,n7 slow"]),
        json!({"kind": "link", "host": "n2,n7", "direction": "both"}),
    );
}

#[test]
#[ignore = "measures 8 hosts"]
fn two_bad_hosts_at_once_are_named_under_mpich() {
    let Some(cluster) = shaped(8) else { return };
    cluster.shape("n1", "200mbit");
    cluster.shape("n8", "300mbit");
    names(
        &cluster,
        8,
        &format!("{LINKS} --set mpi=mpich --set transport=tcp:eth0"),
        &["n1 slow", "n8 slow"],
    );
}

#[test]
#[ignore = "measures 6 hosts twice"]
fn four_hosts_in_six_with_a_quarter_of_the_bandwidth_are_undecided() {
    let Some(cluster) = shaped(6) else { return };
    for host in ["n1", "n2", "n4", "n6"] {
        cluster.shape(host, "100mbit");
    }
    let expected = [
        "n1 undecided",
        "n2 undecided",
        "n4 undecided",
        "n6 undecided",
    ];
    for mpi in ["openmpi", "mpich"] {
        let args = format!("{LINKS} --set mpi={mpi} --set transport=tcp:eth0");
        in_some_attempt(|| {
            let rows = names(&cluster, 6, &args, &expected);
            let row = only(
                &rows,
                json!({"host": "n4", "metric": "bandwidth", "direction": "both"}),
            );
            require((0.2..0.35).contains(&ratio(row)), row)
        });
    }
}

#[test]
#[ignore = "waits for time-outs"]
fn a_host_that_hangs_is_named_whether_its_agent_its_network_or_only_its_messages_do() {
    let Some(cluster) = shaped(8) else { return };
    // No speed matters here, so the launches can be short, and so can their time-out.
    let brief = format!("{LINKS} --margin 300% --set sizes=128KiB --set measure.timeout=10s");
    let agent = cluster.sandbox.script(
        "hanging",
        "case \" $* \" in *' n4 '*) exec sleep 100;; esac\nexec \"$AGENT\" \"$@\"",
    );
    names(
        &cluster,
        8,
        &format!("{brief} --set launch.agent={}", agent.display()),
        &["n4 unreachable"],
    );
    // What is sent to a card that does not exist is lost without a word.
    let lose = |to: &str| {
        let each = format!(
            "for n in {to}; do ip neighbour replace 10.77.0.$n lladdr 02:00:00:00:00:01 dev eth0; done"
        );
        cluster.shell(&format!("$AGENT n4 '{each}'")).exits(0);
    };
    lose("1 2 3 5 6 7 8");
    let rows = names(&cluster, 8, &brief, &["n4 unreachable"]);
    assert!(
        only(&rows, json!({"host": "n4"}))["cause"]
            .as_str()
            .unwrap()
            .contains("timed out")
    );
    lose("254");
    names(&cluster, 8, &brief, &["n4 unreachable"]);
}

#[test]
#[ignore = "starts Slurm"]
fn with_two_hosts_of_slurm_blame_cannot_be_placed() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    cluster.shape("n2", "200mbit");
    cluster
        .shell("mpitrial health --out out --set launch.launcher=srun --submit slurm --nodes 2")
        .exits(0);
    cluster.until("[ -s out/report.md ]");
    let rows = cluster
        .shell("mpitrial health --resume out --format json")
        .exits(4)
        .rows();
    let undecided = select(
        &rows,
        json!({"verdict": "undecided", "cause": "with two hosts, blame cannot be placed"}),
    );
    assert!(
        undecided.len() == 2
            && undecided
                .iter()
                .all(|row| row["send_bandwidth"].is_number()),
        "{rows:#?}"
    );
}
