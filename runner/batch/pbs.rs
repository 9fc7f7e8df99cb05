use miette::Result;

use super::{About, BatchSystem, Environment, node_file};
use crate::hosts::Allocation;

#[derive(Debug)]
pub struct Pbs;

impl BatchSystem for Pbs {
    fn about(&self) -> About {
        About { name: "pbs", title: "PBS", host_variables: &["PBS_NODEFILE"] }
    }

    fn allocation(&self, _: &str, path: &str, _: Environment) -> Result<Allocation> {
        node_file(path)
    }
}
