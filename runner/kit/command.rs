//! The launcher's command for one MPI, with all that the suite adds to it.

use super::{Mpi, elf};
use crate::hosts::Hosts;
use crate::launcher::{Assignment, Flux, Invocation, Launcher, Placement, Variables};
use crate::mpi::{self, RELEVANT_ENV, Site};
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
    /// Whether they are there to see all of a host's CPUs, so that not even the suite may bind them.
    pub probe: bool,
    pub options: Options,
    /// Those that the cell's keys name.
    pub variables: Vec<(String, String)>,
    /// Those of the suite's own axes.
    pub extras: Vec<&'a Extras>,
}

impl Mpi {
    /// The suite's, or else its own, except in a job of Flux, which lets no `mpiexec` reach other hosts.
    pub fn launcher_kind(&self, launch: &LaunchTable, hosts: &Hosts) -> &'static dyn Launcher {
        let in_flux = hosts
            .allocation
            .as_ref()
            .is_some_and(|allocation| allocation.system == "Flux");
        match launch.launcher {
            Some(named) => named,
            None if in_flux && !launch.names_mpiexec => &Flux,
            None => self.own_launcher,
        }
    }

    /// Whether it has a component in a file of this name, or is linked against such a library.
    fn has_library(&self, file: &str) -> bool {
        let libraries = self.libraries.get_or_init(|| {
            let dynamic = std::fs::read(&self.found.path)
                .ok()
                .and_then(|bytes| elf::Dynamic::read(&bytes).ok());
            let linked = dynamic
                .iter()
                .flat_map(|dynamic| dynamic.needed())
                .map(String::from);
            let components = self
                .found
                .folder()
                .join("openmpi")
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            linked
                .chain(components.map(|entry| entry.file_name().to_string_lossy().into_owned()))
                .collect()
        });
        libraries.iter().any(|name| name.starts_with(file))
    }

    /// A launcher with all of its options; what it is to start comes after.
    /// An option that the suite sets replaces ours, and the evidence then shows whether the label held.
    pub fn launcher(
        &self,
        launch: &LaunchTable,
        hosts: &Hosts,
        ranks: &LaunchOptions,
    ) -> Invocation {
        let placement = Placement {
            hosts,
            layout: &ranks.layout,
            threads: ranks.threads.max(1),
            unbound: !ranks.bound,
            agent: launch.agent(hosts),
            resources: &launch.resources,
            mpiexec: (&self.mpiexec, self.major_version),
            pmi: self.pmi,
        };
        let launcher = self.launcher_kind(launch, hosts);
        let mut command = launcher.start(&placement);
        // What its modules set is like the shell's own variables, and gives way to all else.
        let is_new = |name: &str| {
            command.env.iter().all(|set| set.name != name)
                && self.extras.env(self.names()).all(|set| *set.name != name)
        };
        let site = Vec::from_iter(self.env.changes().filter(|(name, _)| is_new(name)));
        for &(name, value) in &site {
            command.assign(Assignment {
                name: name.into(),
                value: value.into(),
                secret: looks_secret(name),
            });
        }
        self.flavour.adjust(&mut command, &placement);
        if let Some(allocation) = &hosts.allocation {
            for (name, value) in &allocation.env {
                command.set(name, value);
            }
            // They are meant for steps that are the ranks themselves, and are bound as the site binds them.
            if !(ranks.bound && launcher.asks_for_hosts()) {
                command.unset.extend(&allocation.task_shape);
            }
        }

        let extras = [&launch.extras, &self.extras]
            .into_iter()
            .chain(ranks.extras.iter().copied());
        let args = Vec::from_iter(
            extras
                .clone()
                .flat_map(|extras| extras.args(self.names()))
                .map(|arg| arg.as_str()),
        );
        let mut users = Vec::new();
        for extras in extras {
            for set in extras.env(self.names()) {
                // A search path of the table's may have lost another MPI's folder.
                let revised = self
                    .env
                    .get(&set.name)
                    .filter(|_| std::ptr::eq(extras, &self.extras));
                let value = revised.map_or(set.value.clone(), |value| {
                    value.to_string_lossy().into_owned()
                });
                users.push(Assignment {
                    name: set.name.to_string(),
                    value,
                    secret: set.secret,
                });
            }
        }
        users.extend(
            ranks
                .variables
                .iter()
                .cloned()
                .map(|(name, value)| Assignment {
                    name,
                    value,
                    secret: false,
                }),
        );
        let is_kept = |names: &&[&str]| {
            ranks.probe
                && ["bind-to", "cpu-bind", "map-by"]
                    .iter()
                    .any(|name| names.contains(name))
        };
        let (kept, replaceable): (Vec<_>, Vec<_>) =
            launcher.synonyms().iter().copied().partition(is_kept);
        command.give_way(&replaceable, &args, &users);
        let mut theirs = Invocation::new(&command.program);
        theirs.args(args.iter().copied()).give_way(
            &kept,
            &Vec::from_iter(command.args.iter().map(String::as_str)),
            &[],
        );
        let is_parameter = |variable: &str| {
            let parameter = variable.split_once("_MCA_").map(|(_, parameter)| parameter);
            args.windows(2)
                .any(|pair| pair[0].ends_with("mca") && Some(pair[1]) == parameter)
        };
        let suite_sets =
            |variable: &str| is_parameter(variable) || users.iter().any(|set| set.name == variable);
        let mut ours = ranks.options.clone();
        let setup = Site {
            files: &self.configuration,
            variable: &|name| Some(self.env.get(name)?.to_string_lossy().into_owned()),
            suite_sets: &suite_sets,
            has_library: &|file| self.has_library(file),
            hosts: &hosts.seen,
        };
        self.flavour.fit_site(&mut ours, &setup);
        mpi::override_layers(&mut ours, &setup);
        // As an argument, our MCA parameter would win over the suite's variable.
        ours.retain(|(name, _)| !(name.contains("_MCA_") && suite_sets(name)));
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
        launcher.pass(
            &mut command,
            Variables {
                ours,
                users,
                inherited,
            },
        );
        command.args(theirs.args);
        if ranks.anywhere {
            launcher.start_anywhere(&mut command);
        }
        command
    }
}
