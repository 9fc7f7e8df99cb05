//! OAR. A job's hosts are in a node file. mpitrial cannot submit to it.

use miette::Result;

use super::{About, BatchSystem, Environment, node_file};
use crate::site::hosts::Allocation;

#[derive(Debug)]
pub struct Oar;

impl BatchSystem for Oar {
    fn about(&self) -> About {
        About {
            name: "oar",
            title: "OAR",
            host_variables: &["OAR_NODEFILE", "OAR_NODE_FILE", "OAR_FILE_NODES"],
            partition_flags: &[],
        }
    }

    fn can_submit(&self) -> bool {
        false
    }

    fn allocation(&self, _variable: &str, path: &str, _: Environment) -> Result<Allocation> {
        // OAR lets only its own replacement for ssh reach the job's hosts.
        Ok(Allocation {
            agent: which::which("oarsh").ok(),
            ..node_file(path)?
        })
    }
}
