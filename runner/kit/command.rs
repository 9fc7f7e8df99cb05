//! The launcher's command for one MPI, with all that the suite adds to it.

use super::Mpi;
use crate::hosts::Hosts;
use crate::launcher::{Assignment, Invocation, Placement, Variables};
use crate::mpi::RELEVANT_ENV;
use crate::settings::Options;
use crate::suite::{Extras, LaunchTable};

/// The ranks of one launch.
#[derive(Default)]
pub struct Ranks<'a> {
    /// How many on each of the first hosts.
    pub layout: Vec<u32>,
    pub threads: u32,
    /// Whether the launcher may bind them as it usually does.
    pub bound: bool,
    pub options: Options,
    /// Those of the suite's own axes.
    pub extras: Vec<&'a Extras>,
}

impl Mpi {
    /// A launcher with all of its options; what it is to start comes after.
    /// An option that the suite sets replaces ours, and the evidence then shows whether the label held.
    pub fn launcher(&self, launch: &LaunchTable, hosts: &Hosts, ranks: &Ranks) -> Invocation {
        let about = self.flavour.about();
        let placement = Placement {
            hosts,
            layout: &ranks.layout,
            threads: ranks.threads.max(1),
            unbound: !ranks.bound,
            agent: launch.agent(hosts),
            resources: &launch.resources,
            mpiexec: (&self.mpiexec, self.major_version),
            pmi: about.pmi,
        };
        let launcher = launch.launcher.unwrap_or(about.launcher);
        let mut command = launcher.start(&placement);
        self.flavour.adjust(&mut command, &placement);
        for (name, value) in hosts.allocation.iter().flat_map(|allocation| allocation.env) {
            command.set(name, value);
        }

        let extras = [&launch.extras, &self.extras].into_iter().chain(ranks.extras.iter().copied());
        let args = Vec::from_iter(
            extras.clone().flat_map(|extras| extras.args(self.names())).map(|arg| arg.as_str()),
        );
        let users: Vec<Assignment> = extras
            .flat_map(|extras| extras.env(self.names()))
            .map(|set| Assignment {
                name: set.name.to_string(),
                value: set.value.clone(),
                secret: set.secret,
            })
            .collect();
        // As an argument, our MCA parameter would win over the suite's variable.
        let is_replaced = |variable: &str| {
            variable.split_once("_MCA_").is_some_and(|(_, parameter)| {
                args.windows(2).any(|pair| pair[0].ends_with("mca") && pair[1] == parameter)
                    || users.iter().any(|set| set.name == variable)
            })
        };
        let ours = ranks.options.iter().filter(|(name, _)| !is_replaced(name)).cloned().collect();
        let inherited = if hosts.is_local() {
            Vec::new()
        } else {
            RELEVANT_ENV.iter().map(|(name, _)| name.clone()).collect()
        };
        launcher.pass(&mut command, Variables { ours, users, inherited });
        command.args(args);
        command
    }
}
