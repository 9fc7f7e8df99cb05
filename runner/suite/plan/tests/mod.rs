//! Tests of planning. They use made-up hosts and stand-ins for MPIs, so they start no MPI and need
//! none installed.

mod estimates;
mod expansion;
mod gates;
mod known_failures;
mod parallel;
mod programs;
mod selection;
mod skips;

use std::sync::Arc;

use miette::Result;

use super::Plan;
use crate::base::machine::{Cpu, HostInfo, Topology};
use crate::model::{SuiteSource, Unavailable};
use crate::site::hosts::{self, Hosts};
use crate::site::kit::{Mpi, fixtures};
use crate::suite::{Resolver, Suite};

/// The cores of each made-up host.
const CORES: u32 = 4;

/// A host without any network.
fn host(name: &str) -> HostInfo {
    let cpus = (0..CORES).map(|id| Cpu {
        id,
        core: id,
        ..Cpu::default()
    });
    HostInfo {
        name: name.to_owned(),
        topology: Topology {
            cpus: cpus.collect(),
            ..Topology::default()
        },
        interfaces: Vec::new(),
        rdma_devices: Vec::new(),
        verbs_devices: Vec::new(),
        facts: Default::default(),
    }
}

fn one_machine() -> Hosts {
    Hosts {
        seen: vec![host("here")],
        probed: true,
        ..Hosts::default()
    }
}

/// The hosts `n1`, `n2` and `n3`.
fn cluster() -> Hosts {
    let list = hosts::from_list(&["n[1-3]".to_owned()]).unwrap();
    Hosts {
        seen: list.iter().map(|listed| host(&listed.name)).collect(),
        list,
        probed: true,
        ..Hosts::default()
    }
}

/// The made-up hosts have Open MPI 4, which is the default, and MPICH 4. No real library has these
/// version texts, so no time that a real run has learned applies to them.
fn find_mpi(name: &str) -> Result<Mpi, Unavailable> {
    let version = match name {
        "default" => "Open MPI v4.1.4, a stand-in",
        "mpich" => "MPICH Version: 4.0.2, a stand-in",
        _ => return Err(Unavailable(format!("{name} is not installed"))),
    };
    let mut mpi = fixtures::mpi(version);
    mpi.name = name.to_owned();
    Ok(mpi)
}

/// A suite named `suite.toml`, without any flags.
fn source(text: &str) -> SuiteSource {
    SuiteSource {
        name: "suite.toml".to_owned(),
        text: text.to_owned(),
        ..SuiteSource::default()
    }
}

fn try_plan(source: &SuiteSource, hosts: Hosts) -> Result<Arc<Plan>> {
    let suite = Suite::parse(source)?;
    let resolver = Resolver::finding_mpis_by(suite, |name, _| Ok(find_mpi(name)))?;
    Plan::new(&resolver, hosts)
}

/// The plan of a suite on one machine.
fn plan(text: &str) -> Arc<Plan> {
    try_plan(&source(text), one_machine()).unwrap()
}

fn plan_on_cluster(text: &str) -> Arc<Plan> {
    try_plan(&source(text), cluster()).unwrap()
}

/// The plan of a suite on one machine, with one `--where` for each filter.
fn filtered_plan(text: &str, filters: &[&str]) -> Result<Arc<Plan>> {
    let mut source = source(text);
    source.filter = filters.iter().map(|filter| filter.to_string()).collect();
    try_plan(&source, one_machine())
}

#[track_caller]
fn assert_fails(planned: Result<Arc<Plan>>, message: &str) {
    let Err(error) = planned else {
        panic!("the suite was accepted");
    };
    assert!(error.to_string().contains(message), "{error}");
}

/// Asserts that a suite cannot be planned on one machine.
#[track_caller]
fn assert_refused(text: &str, message: &str) {
    assert_fails(try_plan(&source(text), one_machine()), message);
}

/// The names of the cells, as `mpitrial plan` lists them.
fn names(plan: &Plan) -> Vec<String> {
    let keys = plan.varying();
    plan.cells.iter().map(|cell| cell.describe(&keys)).collect()
}

/// The sizes of each cell.
fn sizes(plan: &Plan) -> Vec<&[u64]> {
    plan.cells.iter().map(|cell| &*cell.sizes).collect()
}
