//! Hosts that are reached through an agent.

use super::*;
use crate::support::noise::{in_some_attempt, require};

const BOTH: &str = "[matrix]\nmpi = ['openmpi', 'mpich']\n";

#[test]
#[ignore = "makes many launches"]
pub fn ranks_are_dealt_over_three_hosts_as_the_suite_says() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let matrix = |keys: &str| format!("[[matrix]]\nmpi = ['openmpi', 'mpich']\n{keys}\n");
    let cells = [
        "kernel = 'pingpong'",
        "kernel = 'bcast'\nranks_per_host = 1",
        "kernel = 'barrier'\nranks = 3\nranks_per_host = 2",
    ];
    cluster
        .suite(&cells.map(matrix).concat())
        .run("--set launch.hosts=n3,n1,n2")
        .exits(0);
    assert_eq!(
        cluster.layouts(),
        [
            "n3 n1", "n3 n1", "n3 n1 n2", "n3 n1 n2", "n3 n3 n1", "n3 n3 n1"
        ]
    );
    assert_eq!(
        Vec::from_iter(cluster.stored().header.hosts.iter().map(|host| &*host.name)),
        ["n3", "n1", "n2"]
    );
}

#[test]
#[ignore = "makes many launches"]
fn a_collective_that_may_take_shared_memory_within_each_host_does_not_confirm_tcp() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let matrix = "[matrix]\nkernel = 'bcast'\nmpi = 'openmpi'\nranks = 4\nranks_per_host = 2\nwait = 'yield'\n\
                  mca.coll_han_priority = 90\nmca.coll_sm_priority = [0, 80]\n";
    cluster
        .suite(matrix)
        .run("--set launch.hosts=n1,n2")
        .exits(0);
    let rows = cluster.sandbox.export("point");
    for (priority, standing) in [(0, "confirmed"), (80, "unchecked")] {
        let row = only(
            &rows,
            json!({"mca.coll_sm_priority": priority, "metric": "time"}),
        );
        assert_eq!(row["standing.transport"], standing, "{row}");
    }
}

#[test]
fn a_node_file_with_repeats_gives_two_hosts_and_the_shaped_links_speed() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.shape("n2", "1gbit");
    cluster.sandbox.write("nodes", "n1\nn1\nn2\nn2\n");
    cluster.suite(&format!(
        "{BOTH}kernel = 'pingpong'\nsizes = '4MiB'\n[launch]\nagent = 'rig/agent'\n"
    ));
    // As in a job, the command starts on the first of its hosts.
    let variables = "OAR_NODEFILE=$PWD/nodes MPITRIAL_CACHE=$MPITRIAL_CACHE";
    cluster
        .shell(&format!(
            "$AGENT n1 \"cd $PWD && {variables} $(which mpitrial) run suite.toml --out out\""
        ))
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2", "n1 n2"]);
    let rows = cluster.sandbox.export("point");
    for mpi in MPIS {
        let row = only(
            &rows,
            json!({"mpi": mpi, "metric": "bandwidth", "standing.transport": "confirmed"}),
        );
        // The bucket lets its first 64 KiB through at once, and the headers take more than that back.
        assert!(row["median"].as_f64().unwrap() <= 125e6, "{row}");
    }
}

#[test]
#[ignore = "makes many launches"]
fn a_slower_host_stands_out_among_all_pairs() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.shape("n3", "20mbit");
    cluster.suite(&format!(
        "{BOTH}kernel = 'all-pairs'\nranks_per_host = 1\nsizes = '256KiB'\nparams.window = 1\n"
    ));
    for mpi in MPIS {
        in_some_attempt(|| {
            cluster
                .run(&format!("--set launch.hosts=n1,n2,n3 --set mpi={mpi}"))
                .exits(0);
            let rows = cluster.sandbox.export("pair");
            let received = |from: &str, to: &str| {
                let pair = json!({"metric": "receive_bandwidth", "from_host": from, "to_host": to});
                only(&rows, pair)["value"].as_f64().unwrap()
            };
            let slow = [("n1", "n3"), ("n2", "n3"), ("n3", "n1"), ("n3", "n2")]
                .map(|(from, to)| received(from, to));
            let fast = received("n1", "n2").min(received("n2", "n1"));
            require(slow.iter().all(|slow| 2.0 * slow < fast), (mpi, slow, fast))
        });
    }
    assert!(cluster.sandbox.read("out/report.html").contains("n3"));
}

#[test]
fn shared_memory_between_supposed_hosts_is_contradicted() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.suite("[matrix]\nkernel = 'pingpong'\nmpi = 'mpich'\ntransport = 'default'\n");
    cluster
        .run("--set launch.hosts=n1,n2")
        .exits(3)
        .says("shared memory");
    let checks = &cluster.stored().launches[0].evidence;
    assert!(
        checks
            .iter()
            .any(|check| check.label == "hosts" && check.standing == Standing::Contradicted)
    );
}

/// A program that writes down what reached it, for `[plugin.env]`.
pub fn witness(cluster: &Cluster) -> &'static str {
    let table = "printf '# OSU MPI Latency Test v5.0\\n# Size Latency (us)\\n8 1.00\\n'";
    let body = format!(
        "echo \"$(uname -n) $OWN|$OF_AXIS|$UCX_LOG_LEVEL\" >>\"$(dirname \"$0\")/seen\"\n[ $(uname -n) != n1 ] || {table}"
    );
    cluster.sandbox.script("witness", &body);
    "[matrix]\nmpi = ['openmpi', 'mpich']\nkernel = 'env/pingpong'\nranks = 2\naxis.a = 'b'\n\
     [plugin.env]\ncommand = ['./witness']\nformat = 'osu'\n\
     [axis.a.b]\nenv.OF_AXIS = \"it's; `a` b\"\n[launch]\nenv.OWN = '1'\n"
}

pub fn assert_witnessed(cluster: &Cluster) {
    let seen = cluster.shell("sort seen && rm seen").stdout;
    assert_eq!(
        seen,
        ["n1", "n1", "n2", "n2"]
            .map(|host| format!("{host} 1|it's; `a` b|error\n"))
            .concat()
    );
}

#[test]
pub fn the_environment_reaches_every_rank() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.suite(witness(&cluster));
    let run =
        "mpitrial run suite.toml --out out --set launch.agent=$AGENT --set launch.hosts=n1,n2";
    cluster
        .shell(&format!("UCX_LOG_LEVEL=error {run}"))
        .exits(0);
    assert_witnessed(&cluster);
}

#[test]
#[ignore = "makes many launches"]
fn a_moved_kit_needs_no_rust() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    for mpi in MPIS {
        cluster
            .shell(&format!(
                "mpitrial prepare --mpi {mpi} --out made && mv made {mpi}"
            ))
            .exits(0);
        cluster
            .shell(&format!(
                "mkdir -p plugins && cp $(find {mpi} -name '*p2p.so') plugins/p2p.so"
            ))
            .exits(0);
        cluster.suite(&format!(
            "[matrix]\nkernel = 'own/pingpong'\nmpi = 'moved'\n[mpi.moved]\nkit = '{mpi}'\n\
             [plugin.own]\nlibrary = 'plugins/p2p.so'\n[launch]\nhosts = ['n1', '10.77.0.2']\nagent = 'rig/agent'\n"
        ));
        cluster.shell("rm -rf out && env -i PATH=/usr/bin:/bin HOME=/run/tmp TMPDIR=/run/tmp $(which mpitrial) run suite.toml --out out").exits(0);
        assert_eq!(cluster.layouts(), ["n1 n2"]);
    }
}

/// Shell text that waits until the run in `out` has a launch.
pub const UNDER_WAY: &str = "until [ -s out/launches.jsonl ]; do sleep 0.05; done";

#[test]
#[ignore = "waits for time-outs"]
fn a_dead_host_is_named_and_the_run_goes_on_once_it_is_back() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    for mpi in MPIS {
        // The host goes down as the second cell comes into force.
        let down = "if [ -s out/launches.jsonl ] && mkdir died; then mv rig/n2.pid died; fi";
        cluster.suite(&format!(
            "[matrix]\nkernel = 'pingpong'\nmpi = '{mpi}'\naxis.a = ['x', 'y']\nmeasure.timeout = '5s'\n\
             [axis.a]\nx.before = '{down}'\ny.before = '{down}'\n\
             [launch]\nhosts = ['n1', 'n2']\noutage_timeout = '1s'\n"
        ));
        cluster.shell("rm -rf died");
        let outcome = cluster
            .run("")
            .exits(3)
            .says("cannot reach n2")
            .says("No route to host")
            .says("--resume");
        assert!(!outcome.stderr.contains("reach n1"));
        let first = cluster.stored().launches;
        assert!(first[0].no_result.is_none() && first.len() > 1);
        assert!(
            first[1..]
                .iter()
                .all(|launch| launch.fault == Some(mpitrial::model::Fault::Machine))
        );
        cluster
            .shell("mpitrial run --resume out")
            .exits(2)
            .says("cannot reach n2");
        cluster
            .shell("mv died/n2.pid rig && mpitrial run --resume out")
            .exits(0);
        let all = cluster.stored().launches;
        assert_eq!(
            (all.len(), &all[..first.len()]),
            (first.len() + 1, &first[..])
        );
        assert!(all[first.len()].no_result.is_none() && !all[first.len()].is_contradicted());
    }
}

#[test]
#[ignore = "waits for time-outs"]
fn a_runner_that_is_ended_leaves_no_rank_and_no_file_on_other_hosts() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let ranks = "pgrep -c -f '^[^ ]*mpitrial-worker.*measure'";
    for (mpi, signal) in [
        ("openmpi", "TERM"),
        ("mpich", "TERM"),
        ("openmpi", "KILL"),
        ("mpich", "KILL"),
    ] {
        cluster.suite(&format!(
            "[matrix]\nkernel = 'barrier'\nmpi = '{mpi}'\ntransport = 'default'\nranks = 3\nranks_per_host = 2\n\
             measure.warmup = '50s'\n[launch]\nhosts = ['n1', 'n2']\nagent = 'rig/agent'\n"
        ));
        let start = "rm -rf out; mpitrial run suite.toml --out out &";
        let ended = cluster.shell(&format!("{start} until [ $({ranks}) = 3 ]; do kill -0 $! || exit; sleep 0.05; done; sleep 0.5; kill -{signal} $!; wait $!"));
        ended.exits(if signal == "TERM" { 143 } else { 137 });
        cluster.until(&format!("[ $({ranks}) = 0 ]"));
        cluster.until("[ -z \"$($AGENT n1 ls /dev/shm; $AGENT n2 ls /dev/shm)\" ]");
    }
}
