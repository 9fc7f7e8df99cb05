//! Composes the launcher's command for one MPI from our own options, the site's variables, and all
//! that the suite adds.

use super::{Mpi, elf};
use crate::base::text::secrets::looks_secret;
use crate::model::axes::Options;
use crate::site::hosts::Hosts;
use crate::site::launcher::{Assignment, Flux, Invocation, Launcher, Placement, Variables};
use crate::site::mpi::{self, RELEVANT_ENV, Site};
use crate::site::tables::{Extras, LaunchTable};

/// Describes the ranks of one launch.
#[derive(Default)]
pub struct LaunchOptions<'a> {
    /// The number of ranks on each of the first hosts.
    pub layout: Vec<u32>,
    pub threads: u32,
    /// Whether the launcher may bind the ranks as it usually does.
    pub bound: bool,
    /// Whether some of the ranks' hosts may lack our working folder.
    pub anywhere: bool,
    /// Whether the ranks must see all of a host's CPUs, so that not even the suite may bind them.
    pub probe: bool,
    pub options: Options,
    /// The variables that the cell's keys name.
    pub variables: Vec<(String, String)>,
    /// The arguments and variables of the suite's own axes.
    pub extras: Vec<&'a Extras>,
}

impl Mpi {
    /// Returns the launcher that the suite names, or else the MPI's own. A Flux job uses Flux
    /// instead, since it lets no `mpiexec` reach other hosts.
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

    /// Whether the MPI has a component, or links a library, whose file name starts with `file`.
    fn has_library(&self, file: &str) -> bool {
        let libraries = self.libraries.get_or_init(|| self.list_libraries());
        libraries.iter().any(|name| name.starts_with(file))
    }

    /// Lists the file names of the libraries that the MPI links, and of its components.
    fn list_libraries(&self) -> Vec<String> {
        let mut names = Vec::new();
        if let Ok(bytes) = std::fs::read(&self.found.path)
            && let Ok(dynamic) = elf::Dynamic::read(&bytes)
        {
            names.extend(dynamic.needed().map(String::from));
        }
        if let Ok(components) = self.found.folder().join("openmpi").read_dir() {
            for entry in components.flatten() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        names
    }

    /// Returns the launcher's command with all of its options. The caller appends the program.
    ///
    /// An option that the suite sets replaces ours. The evidence then shows whether the label held.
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
        let site_names = self.assign_site_variables(&mut command);
        self.flavour.adjust(&mut command, &placement);
        if let Some(allocation) = &hosts.allocation {
            for (name, value) in &allocation.env {
                command.set(name, value);
            }
            // The variables that shape tasks are meant for job steps that are the ranks themselves,
            // and that are bound as the site binds them.
            if !(ranks.bound && launcher.asks_for_hosts()) {
                command.unset.extend(&allocation.task_shape);
            }
        }

        let suite = self.suite_additions(launch, ranks);
        let suite_args = resolve_clashes(&mut command, launcher, &suite, ranks.probe);
        let ours = self.fit_options(&ranks.options, &suite, hosts);
        let mut inherited = Vec::new();
        if !hosts.is_local() {
            inherited.extend(RELEVANT_ENV.iter().map(|(name, _)| name.clone()));
            inherited.extend(site_names);
        }
        let variables = Variables {
            ours,
            users: suite.variables,
            inherited,
        };
        launcher.pass(&mut command, variables);
        command.args(suite_args);
        if ranks.anywhere {
            launcher.start_anywhere(&mut command);
        }
        command
    }

    /// Assigns the variables of the MPI's environment, and returns the names of those assigned.
    ///
    /// Variables from the MPI's modules have the same low priority as the shell's own, so they give
    /// way to all others.
    fn assign_site_variables(&self, command: &mut Invocation) -> Vec<String> {
        let mut names = Vec::new();
        for (name, value) in self.env.changes() {
            let is_taken = command.env.iter().any(|set| set.name == name)
                || self.extras.env(self.names()).any(|set| *set.name == name);
            if is_taken {
                continue;
            }
            command.assign(Assignment {
                name: name.into(),
                value: value.into(),
                secret: looks_secret(name),
            });
            names.push(name.to_owned());
        }
        names
    }

    /// Gathers what the suite adds in `[launch]`, the MPI's table and the cell's axes, in that
    /// order.
    fn suite_additions<'a>(
        &'a self,
        launch: &'a LaunchTable,
        ranks: &'a LaunchOptions,
    ) -> SuiteAdditions<'a> {
        let mut tables = vec![&launch.extras, &self.extras];
        tables.extend(ranks.extras.iter().copied());
        let mut args = Vec::new();
        let mut variables = Vec::new();
        for extras in tables {
            args.extend(extras.args(self.names()).iter().map(|arg| arg.as_str()));
            let is_mpi_table = std::ptr::eq(extras, &self.extras);
            for set in extras.env(self.names()) {
                // Another MPI's folder may have been removed from a search path that the table
                // sets.
                let value = match self.env.get(&set.name) {
                    Some(revised) if is_mpi_table => revised.to_string_lossy().into_owned(),
                    _ => set.value.clone(),
                };
                variables.push(Assignment {
                    name: set.name.to_string(),
                    value,
                    secret: set.secret,
                });
            }
        }
        for (name, value) in &ranks.variables {
            variables.push(Assignment {
                name: name.clone(),
                value: value.clone(),
                secret: false,
            });
        }
        SuiteAdditions { args, variables }
    }

    /// Restates our options so that they work with what the site and the suite have set.
    fn fit_options(&self, options: &Options, suite: &SuiteAdditions, hosts: &Hosts) -> Options {
        let mut ours = options.clone();
        let site = Site {
            files: &self.configuration,
            variable: &|name| Some(self.env.get(name)?.to_string_lossy().into_owned()),
            suite_sets: &|variable| suite.sets(variable),
            has_library: &|file| self.has_library(file),
            hosts: &hosts.seen,
        };
        self.flavour.fit_site(&mut ours, &site);
        mpi::override_layers(&mut ours, &site);
        // Our MCA parameter is passed as an argument, and so would win over the suite's variable.
        ours.retain(|(name, _)| !(name.contains("_MCA_") && suite.sets(name)));
        ours
    }
}

/// The launcher's arguments and the variables that the suite adds to one launch.
struct SuiteAdditions<'a> {
    args: Vec<&'a str>,
    variables: Vec<Assignment>,
}

impl SuiteAdditions<'_> {
    /// Whether the suite sets a variable, or the MCA parameter that the variable stands for.
    fn sets(&self, variable: &str) -> bool {
        if let Some((_, parameter)) = variable.split_once("_MCA_") {
            let mut pairs = self.args.windows(2);
            if pairs.any(|pair| pair[0].ends_with("mca") && pair[1] == parameter) {
                return true;
            }
        }
        self.variables.iter().any(|set| set.name == variable)
    }
}

/// Removes from `command` each option that the suite sets too, and returns the suite's arguments.
///
/// A probe keeps our binding options, and the suite's are left out instead.
fn resolve_clashes(
    command: &mut Invocation,
    launcher: &dyn Launcher,
    suite: &SuiteAdditions,
    is_probe: bool,
) -> Vec<String> {
    const BINDING_OPTIONS: [&str; 3] = ["bind-to", "cpu-bind", "map-by"];
    let mut kept = Vec::new();
    let mut replaceable = Vec::new();
    for &synonyms in launcher.synonyms() {
        if is_probe && BINDING_OPTIONS.iter().any(|name| synonyms.contains(name)) {
            kept.push(synonyms);
        } else {
            replaceable.push(synonyms);
        }
    }
    command.give_way(&replaceable, &suite.args, &suite.variables);

    let our_args: Vec<&str> = command.args.iter().map(String::as_str).collect();
    let mut suite_command = Invocation::new(&command.program);
    suite_command.args(suite.args.iter().copied());
    suite_command.give_way(&kept, &our_args, &[]);
    suite_command.args
}
