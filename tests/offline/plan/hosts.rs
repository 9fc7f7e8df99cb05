//! The key `hosts`.

use super::*;

fn suite(matrix: &str) -> String {
    format!("[launch]\nhosts = 'n[1-3]'\n[matrix]\nmpi = 'mpich'\n{matrix}")
}

#[test]
fn each_pairs_and_lists_give_cells_whose_terms_count_their_own_hosts() {
    let cells = |matrix: &str| columns(&planned(&suite(matrix), ""), &["hosts", "ranks"]);
    assert_eq!(
        cells("kernel = 'stream'\nhosts = 'each'\nranks_per_host = 2"),
        ["n1 2", "n2 2", "n3 2"]
    );
    assert_eq!(
        cells("kernel = 'pingpong'\nhosts = 'pairs'"),
        ["n1,n2 2", "n1,n3 2", "n2,n3 2"]
    );
    assert_eq!(
        cells("kernel = 'barrier'\nhosts = ['n[1-3]', ['N3', 'n1'], 'n2']\nranks = '3*hosts'"),
        ["n2 3", "n3,n1 6", "n1,n2,n3 9"]
    );
}

#[test]
fn a_cell_is_launched_on_its_hosts_alone_and_can_be_selected_by_them() {
    let pairs = suite("kernel = 'pingpong'\nhosts = 'pairs'\nexclude = { hosts = 'n1,n2' }");
    let rows = planned(&pairs, "--where \"hosts='n2,n3'\"");
    assert!(
        rows.len() == 1
            && rows[0]["command"]
                .as_str()
                .unwrap()
                .contains("-hosts n2:1,n3:1 "),
        "{rows:?}"
    );
    assert_eq!(planned(&pairs, "").len(), 2);
}

#[test]
fn hosts_that_the_run_lacks_are_refused() {
    for (hosts, message) in [
        ("'n1,gpu7'", "\"gpu7\" is not among the run's hosts"),
        ("'pair'", "did you mean \"pairs\"?"),
        ("'n1,n1'", "n1 is named twice"),
        ("'n[2-1]'", "bad range"),
        ("','", "names no host"),
    ] {
        let sandbox = Sandbox::with_suite(&suite(&format!("kernel = 'barrier'\nhosts = {hosts}")));
        sandbox
            .mpitrial("plan suite.toml")
            .exits(2)
            .says(message)
            .says("suite.toml:6");
    }
    Sandbox::new()
        .mpitrial("plan --set hosts=pairs")
        .exits(2)
        .says("there is only one host");
}

#[test]
fn a_host_with_zero_slots_gets_no_rank() {
    let sandbox = Sandbox::with_suite("[matrix]\nkernel = 'barrier'\nmpi = 'mpich'\nranks = 4");
    sandbox.write(
        "hosts",
        "front slots=0 max-slots=0\na slots=2\nio 0\nb:2\nspare:0\n",
    );
    for hosts in ["hostfile=hosts", "hosts=front:0,a:2,b:2"] {
        let rows = sandbox
            .mpitrial(&format!(
                "plan suite.toml --format json --set launch.{hosts}"
            ))
            .exits(0)
            .rows();
        assert!(
            rows[0]["command"]
                .as_str()
                .unwrap()
                .contains(" -hosts a:2,b:2 "),
            "{rows:?}"
        );
    }
    // With no host left, the ranks must not start on this machine.
    sandbox.write("hosts", "front slots=0\n");
    for hosts in ["hostfile=hosts", "hosts=front:0"] {
        sandbox
            .mpitrial(&format!("plan suite.toml --set launch.{hosts}"))
            .exits(2)
            .says("has a slot");
    }
}
