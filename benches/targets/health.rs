//! Time and memory for the verdicts and the report of a large health run.

#[path = "../../tests/health/fake.rs"]
mod fake;

use crate::sides::{Side, at_most, print_median, race};
use crate::workbench::{Cost, Workbench};

pub fn measure(workbench: &Workbench) {
    let (cluster, folder) =
        (fake::Cluster { cores: 64, ..fake::Cluster::of(4096) }, workbench.path("health"));
    cluster.plan(&folder);
    cluster.drive(&folder).1.unwrap();
    let costs = race(6, &[Box::new(|| workbench.mpitrial("report health --out health.html")) as Side<Cost>]);
    let of = |figure: fn(&Cost) -> f64| costs[0].iter().map(figure).collect::<Vec<_>>();
    let what = "verdicts and `report` of 4,096 hosts with 64 cores";
    print_median(&format!("{what}: time"), at_most(10.0), "s", &of(|cost| cost.seconds));
    print_median(&format!("{what}: memory"), at_most(1000.0), "MB", &of(|cost| cost.megabytes));
}
