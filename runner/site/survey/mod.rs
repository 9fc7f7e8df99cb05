//! Finds out what a new site file should say about the cluster that we run on.
//!
//! A survey only asks and looks. It launches nothing, and it goes on when a question fails.

mod modules;
mod mpis;
mod names;
mod network;

pub use mpis::{FoundMpi, Location};
pub use names::Recognition;
pub use network::Network;

use super::batch::{self, BatchSystem, Cluster};
use crate::base::system;

/// What was found here.
pub struct Survey {
    pub host: String,
    pub recognition: Recognition,
    /// The MPI that suites should get by default is first.
    pub mpis: Vec<FoundMpi>,
    pub batch_system: Option<&'static dyn BatchSystem>,
    pub cluster: Cluster,
    pub network: Network,
    /// What could not be found out, and why.
    pub faults: Vec<String>,
}

impl Survey {
    /// Surveys this host and its cluster.
    pub fn take() -> Survey {
        let mut faults = Vec::new();
        let host = system::host_name();
        let found = batch::find_cluster(&mut faults);
        let batch_system = found.as_ref().map(|(system, _)| *system);
        let cluster = found.map(|(_, cluster)| cluster);
        let mpis = mpis::find(&mut faults);
        let network = match system::host_info() {
            Ok(info) => Network::of(&info.interfaces, &info.verbs_devices),
            Err(fault) => {
                faults.push(format!("the interfaces are unknown: {fault}"));
                Network::default()
            }
        };
        Survey {
            recognition: Recognition::of(&host, cluster.as_ref()),
            host,
            mpis,
            batch_system,
            cluster: cluster.unwrap_or_default(),
            network,
            faults,
        }
    }
}
