//! Which hosts are of one kind, and what keeps launches from going side by side.

use super::{cluster, plan, plan_on_cluster, source, try_plan};
use crate::base::machine::Interface;
use crate::suite::plan::Obstacle;

/// Further keys of `[launch]` may be appended.
const SUITE: &str = "matrix = { kernel = 'barrier', ranks = 1, mpi = ['default', 'mpich'] }
    [launch]
    parallel = true
";

/// In what each host differs from the first, if the three have these values of these facts.
fn differences(facts: [(&str, &str); 3]) -> Vec<String> {
    let mut hosts = cluster();
    for (host, (name, value)) in hosts.seen.iter_mut().zip(facts) {
        host.facts.insert(name.to_owned(), value.to_owned());
    }
    let plan = try_plan(&source(SUITE), hosts).unwrap();
    let all = plan.differences_from_first_host();
    all.iter().map(|names| names.join(" ")).collect()
}

#[test]
fn hosts_differ_in_their_make_and_not_in_what_is_unique_to_each() {
    assert_eq!(
        differences(["a", "b", "c"].map(|id| ("boot_id", id))),
        ["", "", ""]
    );
    for name in ["memory", "memory_limit", "shm_size", "locked_memory"] {
        let amounts = ["1000000", "999000", "500000"].map(|bytes| (name, bytes));
        assert_eq!(differences(amounts), ["", "", name]);
    }
    let cards = [
        ("nic.enx0a", "usb"),
        ("nic.enx0b", "usb"),
        ("nic.enx0c", "ice"),
    ];
    assert_eq!(differences(cards), ["", "", "nic.enx*"]);
    let gpus = ["10de:20b0", "10de:2330", "10de:20b0"].map(|ids| ("gpus", ids));
    assert_eq!(differences(gpus), ["", "gpus", ""]);
}

#[test]
fn a_host_that_lacks_a_cells_interface_gets_no_launch() {
    let mut hosts = cluster();
    for host in &mut hosts.seen[..2] {
        host.interfaces.push(Interface {
            name: "vlan7".to_owned(),
            loopback: false,
            infiniband: false,
            speed: None,
            rdma_port: None,
        });
    }
    let suite = source("matrix = { kernel = 'pingpong', transport = 'tcp:vlan7' }");
    assert_eq!(try_plan(&suite, hosts).unwrap().host_pool().alike, [0, 1]);
}

#[test]
fn launches_go_in_a_row_unless_we_alone_name_their_hosts() {
    assert_eq!(plan(SUITE).obstacle(), Some(Obstacle::OneHost));
    let obstacle = |keys: &str| plan_on_cluster(&format!("{SUITE}{keys}")).obstacle();
    let chosen = |word: &str| Some(Obstacle::HostsChosen(word.to_owned()));
    for (keys, expected) in [
        ("launcher_args.default = ['-x', 'A']", None),
        ("launcher_args.default = ['-H', 'n1']", chosen("-H")),
        ("launcher_args.mpich = ['-f', 'hosts']", chosen("-f")),
        (
            "env.OMPI_MCA_orte_rankfile = 'f'",
            chosen("OMPI_MCA_orte_rankfile"),
        ),
        ("launcher = ['env', 'ON={host_slots}']", None),
        (
            "launcher = ['env', 'N={ranks}']",
            Some(Obstacle::LauncherWithoutHosts),
        ),
        (
            "launcher = ['env', 'ON=$${hosts}']",
            Some(Obstacle::LauncherWithoutHosts),
        ),
    ] {
        assert_eq!(obstacle(keys), expected, "{keys}");
    }
}

#[test]
fn a_budget_pays_for_more_rounds_side_by_side() {
    let plan = plan_on_cluster(&SUITE.replace(", 'mpich'", ""));
    let mut header = plan.header();
    plan.spend(10.1 * plan.modelled_seconds(&plan.cells[0]), &mut header);
    assert_eq!(header.cells[0].max_rounds, Some(30));
}

#[test]
fn sides_that_take_different_numbers_of_hosts_run_in_a_row() {
    let suite = "matrix = { kernel = 'barrier', ranks = [1, 2] }\n";
    assert_eq!(plan_on_cluster(suite).obstacle(), None);
    let compared = plan_on_cluster(&format!("{suite}compare.axis = 'ranks'"));
    assert_eq!(compared.obstacle(), Some(Obstacle::SidesOfDifferentWidths));
}
