use miette::Result;

use super::{BatchSystem, Environment, node_file};
use crate::hosts::Allocation;

#[derive(Debug)]
pub struct Oar;

impl BatchSystem for Oar {
    fn name(&self) -> &'static str {
        "oar"
    }

    fn title(&self) -> &'static str {
        "OAR"
    }

    fn host_variables(&self) -> &'static [&'static str] {
        &["OAR_NODEFILE", "OAR_NODE_FILE", "OAR_FILE_NODES"]
    }

    fn allocation(&self, _: &str, path: &str, _: Environment) -> Result<Allocation> {
        // OAR lets no agent in but its own.
        Ok(Allocation { agent: which::which("oarsh").ok(), ..node_file(path)? })
    }
}
