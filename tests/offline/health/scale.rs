//! Many hosts.

use super::fake::launches;
use super::*;

#[test]
#[ignore = "simulates many hosts"]
fn a_thousand_hosts_take_the_sweep_of_64_and_each_has_a_square_in_the_report() {
    let (sandbox, speed) = (
        Sandbox::new(),
        slow_in("bandwidth", 0.8, |from, to| from == 777 || to == 777),
    );
    let cluster = Cluster {
        speed: &speed,
        ..Cluster::of(1000)
    };
    cluster.plan(&sandbox.path("out"));
    let run = cluster.drive(&sandbox.path("out")).0;
    assert_eq!(
        launches(&run, "sweep"),
        launches(&Cluster::of(64).run(), "sweep")
    );
    assert_eq!(named(&run), ["n777 slow"]);
    let page = sandbox.mpitrial("report out").exits(0).stdout;
    assert_eq!(page.matches("<title>n777: ").count(), 7);
}
