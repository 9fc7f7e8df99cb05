//! The launcher's command for one MPI, with all that the suite adds to it.

use super::Mpi;
use crate::hosts::Hosts;
use crate::launcher::{Assignment, Invocation, Placement, Variables};
use crate::mpi::RELEVANT_ENV;
use crate::settings::Options;
use crate::suite::{Extras, LaunchTable, looks_secret};

/// The ranks of one launch.
#[derive(Default)]
pub struct LaunchOptions<'a> {
    /// How many on each of the first hosts.
    pub layout: Vec<u32>,
    pub threads: u32,
    /// Whether the launcher may bind them as it usually does.
    pub bound: bool,
    /// Whether some of their hosts may lack our working folder.
    pub anywhere: bool,
    pub options: Options,
    /// Those of the suite's own axes.
    pub extras: Vec<&'a Extras>,
}

impl Mpi {
    /// A launcher with all of its options; what it is to start comes after.
    /// An option that the suite sets replaces ours, and the evidence then shows whether the label held.
    pub fn launcher(&self, launch: &LaunchTable, hosts: &Hosts, ranks: &LaunchOptions) -> Invocation {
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
        // What its modules set is like the shell's own variables, and gives way to all else.
        let is_new = |name: &str| {
            command.env.iter().all(|set| set.name != name)
                && self.extras.env(self.names()).all(|set| *set.name != name)
        };
        let site = Vec::from_iter(self.env.changes().filter(|(name, _)| is_new(name)));
        for &(name, value) in &site {
            command.assign(Assignment { name: name.into(), value: value.into(), secret: looks_secret(name) });
        }
        self.flavour.adjust(&mut command, &placement);
        for (name, value) in hosts.allocation.iter().flat_map(|allocation| allocation.env) {
            command.set(name, value);
        }

        let extras = [&launch.extras, &self.extras].into_iter().chain(ranks.extras.iter().copied());
        let args = Vec::from_iter(
            extras.clone().flat_map(|extras| extras.args(self.names())).map(|arg| arg.as_str()),
        );
        let mut users = Vec::new();
        for extras in extras {
            for set in extras.env(self.names()) {
                // A search path of the table's may have lost another MPI's folder.
                let revised = self.env.get(&set.name).filter(|_| std::ptr::eq(extras, &self.extras));
                let value = revised.map_or(set.value.clone(), |value| value.to_string_lossy().into_owned());
                users.push(Assignment { name: set.name.to_string(), value, secret: set.secret });
            }
        }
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
            RELEVANT_ENV
                .iter()
                .map(|(name, _)| name.as_str())
                .chain(site.iter().map(|set| set.0))
                .map(String::from)
                .collect()
        };
        launcher.pass(&mut command, Variables { ours, users, inherited });
        command.args(args);
        if ranks.anywhere {
            launcher.start_anywhere(&mut command);
        }
        command
    }
}
