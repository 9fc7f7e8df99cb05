use miette::Result;

use super::{BatchSystem, Environment, node_file};
use crate::hosts::Allocation;

#[derive(Debug)]
pub struct Pbs;

impl BatchSystem for Pbs {
    fn name(&self) -> &'static str {
        "pbs"
    }

    fn title(&self) -> &'static str {
        "PBS"
    }

    fn host_variables(&self) -> &'static [&'static str] {
        &["PBS_NODEFILE"]
    }

    fn allocation(&self, _: &str, path: &str, _: Environment) -> Result<Allocation> {
        node_file(path)
    }
}
