//! Composes the launcher's command for one MPI from our own options, the site's variables, and all
//! that the suite adds.

use super::{Mpi, elf};
use crate::base::text::secrets::looks_secret;
use crate::model::axes::EnvOptions;
use crate::site::hosts::{Allocation, Hosts};
use crate::site::launcher::{
    self, Assignment, Invocation, Launcher, Placement, RankVariables, Srun,
};
use crate::site::mpi::{self, RELEVANT_ENV, Site};
use crate::site::tables::{Extras, LaunchTable};

/// Describes the ranks of one launch.
#[derive(Default)]
pub struct LaunchOptions<'a> {
    /// The number of ranks on each of the first hosts.
    pub ranks_by_host: Vec<u32>,
    pub threads: u32,
    /// Whether the launcher may bind the ranks as it usually does.
    pub bound: bool,
    /// Whether some of the ranks' hosts may lack our working folder.
    pub anywhere: bool,
    /// Whether the ranks must see all of a host's CPUs, so that not even the suite may bind them.
    pub probe: bool,
    pub options: EnvOptions,
    /// The variables that the cell's keys name.
    pub variables: Vec<(String, String)>,
    /// The arguments and variables of the suite's own axes.
    pub extras: Vec<&'a Extras>,
}

impl Mpi {
    /// Returns the launcher that the suite names, or else the one that the batch system requires,
    /// or else the MPI's own launcher.
    pub fn launcher_kind(&self, launch: &LaunchTable, hosts: &Hosts) -> &'static dyn Launcher {
        if let Some(named) = launch.launcher {
            return named;
        }
        if !launch.names_mpiexec
            && let Some(allocation) = &hosts.allocation
            && let Some(required) = launcher::nameable_launchers()
                .find(|kind| kind.is_required_under(allocation.system))
        {
            return required;
        }
        self.own_launcher
    }

    /// Whether the MPI has a component, or links a library, whose file name starts with `file`.
    fn has_library(&self, file: &str) -> bool {
        let libraries = self.libraries.get_or_init(|| self.list_libraries());
        libraries.iter().any(|name| name.starts_with(file))
    }

    /// Lists the file names of the libraries that the MPI links, and of its components.
    fn list_libraries(&self) -> Vec<String> {
        let mut names = Vec::new();
        if let Ok(bytes) = std::fs::read(&self.shared_library.path)
            && let Ok(dynamic) = elf::Dynamic::read(&bytes)
        {
            names.extend(dynamic.needed_libraries().map(String::from));
        }
        if let Some(folder) = self.flavour.components_folder()
            && let Ok(components) = self.shared_library.folder().join(folder).read_dir()
        {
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
            ranks_by_host: &ranks.ranks_by_host,
            threads: ranks.threads.max(1),
            unbound: !ranks.bound,
            agent: launch.agent(hosts),
            resources: &launch.resources,
            mpiexec: (&self.mpiexec, self.major_version),
            pmi: self.pmi,
        };
        let launcher = self.launcher_kind(launch, hosts);
        let mut command = launcher.base_command(&placement);
        let site_names = self.assign_site_variables(&mut command);
        self.flavour.adjust(&mut command, &placement);
        if let Some(allocation) = &hosts.allocation {
            adapt_to_job(&mut command, launcher, allocation, ranks.bound);
        }

        let suite = self.suite_additions(launch, ranks);
        let suite_args = resolve_clashes(&mut command, launcher, &suite, ranks.probe);
        let ours = self.fit_options(&ranks.options, &suite, hosts);
        let mut inherited = Vec::new();
        if !hosts.is_local() {
            inherited.extend(RELEVANT_ENV.iter().map(|(name, _)| name.clone()));
            // The batch system has listed this host's GPUs, and gives other hosts lists of their own.
            if hosts.allocation.is_some() {
                inherited.retain(|name| !mpi::lists_visible_gpus(name));
            }
            inherited.extend(site_names);
        }
        let variables = RankVariables {
            ours,
            users: suite.variables,
            inherited,
        };
        launcher.pass(&mut command, variables);
        command.args(suite_args);
        launcher.fit_site(&mut command, &placement, &|name| self.site_value(name));
        if ranks.anywhere {
            launcher.start_anywhere(&mut command);
        }
        command
    }

    /// The first argument or variable that the suite adds to a launch, and that has a say in its hosts.
    pub fn suites_choice_of_hosts(
        &self,
        launch: &LaunchTable,
        hosts: &Hosts,
        ranks: &LaunchOptions,
    ) -> Option<String> {
        let launcher = self.launcher_kind(launch, hosts);
        let suite = self.suite_additions(launch, ranks);
        let names = suite.variables.iter().map(|set| set.name.as_str());
        let mut words = suite.args.iter().copied().chain(names);
        words
            .find(|word| launcher.chooses_hosts(word))
            .map(str::to_owned)
    }

    /// Returns the `srun` that starts one task on each host, in a Slurm job whose ranks are started by
    /// `mpiexec`. The suite's arguments are not meant for it.
    pub fn slurm_step(&self, launch: &LaunchTable, hosts: &Hosts) -> Invocation {
        let mut srun = Srun.base_command(&Placement {
            hosts,
            ranks_by_host: &vec![1; hosts.list.len()],
            threads: 1,
            unbound: true,
            agent: None,
            resources: &launch.resources,
            mpiexec: (&self.mpiexec, self.major_version),
            pmi: &["none"],
        });
        if let Some(allocation) = &hosts.allocation {
            adapt_to_job(&mut srun, &Srun, allocation, false);
        }
        srun
    }

    /// Assigns the variables of the MPI's environment, and returns the names of those assigned.
    ///
    /// Variables from the MPI's modules have the same low priority as the shell's variables, so they
    /// give way to all others.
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
    fn fit_options(
        &self,
        options: &EnvOptions,
        suite: &SuiteAdditions,
        hosts: &Hosts,
    ) -> EnvOptions {
        let mut ours = options.clone();
        let site = Site {
            files: &self.configuration,
            variable: &|name| Some(self.env.get(name)?.to_string_lossy().into_owned()),
            suite_sets: &|variable| suite.sets(variable),
            has_library: &|file| self.has_library(file),
            hosts: &hosts.seen,
        };
        self.flavour.fit_site(&mut ours, &site);
        mpi::override_layers(self.flavour.about(), &mut ours, &site);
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

/// Sets and unsets the variables that a batch job requires. `is_bound` tells whether the launcher may
/// bind the ranks as it usually does.
fn adapt_to_job(
    command: &mut Invocation,
    launcher: &dyn Launcher,
    allocation: &Allocation,
    is_bound: bool,
) {
    for (name, value) in &allocation.env {
        command.set(name, value);
    }
    command.unset.extend(&allocation.unset);
    // A suite's own command may be the batch system's launcher too.
    if launcher.asks_for_hosts() || command.program.ends_with("srun") {
        for (name, value) in &allocation.rank_env {
            command.set(name, value);
        }
    }
    // The variables that shape tasks are meant for job steps that are the ranks themselves, and that
    // are bound as the site binds them.
    if !(is_bound && launcher.asks_for_hosts()) {
        command.unset.extend(&allocation.task_shape);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::hosts;
    use crate::site::kit::fixtures::{INTEL, MPICH, OPEN_MPI, extras, mpi};

    fn one_rank() -> LaunchOptions<'static> {
        LaunchOptions {
            ranks_by_host: vec![1],
            ..LaunchOptions::default()
        }
    }

    /// The command that starts ranks on this machine under Open MPI, with `[launch]` adding `extras`.
    fn under_open_mpi(extras: Extras, ranks: &LaunchOptions) -> Invocation {
        let launch = LaunchTable {
            extras,
            ..LaunchTable::default()
        };
        mpi(OPEN_MPI).launcher(&launch, &Hosts::default(), ranks)
    }

    /// The command that starts so many ranks on the hosts `a` and `b`.
    fn on_two_hosts(version: &str, ranks_by_host: [u32; 2]) -> Invocation {
        let hosts = Hosts {
            list: hosts::from_list(&["a,b".to_owned()]).unwrap(),
            ..Hosts::default()
        };
        let ranks = LaunchOptions {
            ranks_by_host: ranks_by_host.into(),
            ..LaunchOptions::default()
        };
        mpi(version).launcher(&LaunchTable::default(), &hosts, &ranks)
    }

    fn value<'a>(command: &'a Invocation, variable: &str) -> Option<&'a str> {
        let assignment = command.env.iter().find(|set| set.name == variable)?;
        Some(&assignment.value)
    }

    #[test]
    fn open_mpi_gets_parameters_as_arguments_and_other_variables_by_name() {
        let mut ranks = one_rank();
        ranks.options = vec![("OMPI_MCA_pml", "ucx".into()), ("UCX_TLS", "sm".into())];
        let command = under_open_mpi(Extras::default(), &ranks);
        assert_eq!(
            command.args.join(" "),
            "-n 1 --bind-to none --mca pml ucx -x UCX_TLS"
        );
        assert_eq!(value(&command, "UCX_TLS"), Some("sm"));
    }

    #[test]
    fn the_suites_binding_replaces_ours_except_in_a_probe() {
        let mut ranks = one_rank();
        let command = under_open_mpi(extras(&[], "--bind-to core"), &ranks);
        assert_eq!(command.args.join(" "), "-n 1 --bind-to core");
        ranks.probe = true;
        let command = under_open_mpi(extras(&[], "--bind-to core"), &ranks);
        assert_eq!(command.args.join(" "), "-n 1 --bind-to none");
    }

    #[test]
    fn the_suites_parameter_replaces_ours_as_a_variable_or_as_an_argument() {
        let mut ranks = one_rank();
        ranks.options = vec![("OMPI_MCA_pml", "ucx".into())];
        let command = under_open_mpi(extras(&[("OMPI_MCA_pml", "ob1")], ""), &ranks);
        assert_eq!(command.args.join(" "), "-n 1 --bind-to none");
        assert_eq!(value(&command, "OMPI_MCA_pml"), Some("ob1"));
        let command = under_open_mpi(extras(&[], "--mca pml ob1"), &ranks);
        assert_eq!(command.args.join(" "), "-n 1 --bind-to none --mca pml ob1");
    }

    #[test]
    fn an_axiss_variable_wins_over_that_of_the_launch_table() {
        let of_axis = extras(&[("COLOUR", "red")], "");
        let mut ranks = one_rank();
        ranks.extras = vec![&of_axis];
        let command = under_open_mpi(extras(&[("COLOUR", "blue")], ""), &ranks);
        assert_eq!(value(&command, "COLOUR"), Some("red"));
    }

    #[test]
    fn each_variant_of_hydra_is_told_the_hosts_in_its_own_way() {
        let mpich = on_two_hosts(MPICH, [2, 1]);
        assert_eq!(mpich.args.join(" "), "-n 3 -hosts a:2,b:1 --bind-to none");
        let intel = on_two_hosts(INTEL, [2, 1]);
        assert_eq!(intel.args.join(" "), "-n 3 -hosts a,b -ppn 2");
        assert_eq!(value(&intel, "I_MPI_PIN"), Some("0"));
    }

    #[test]
    fn a_sites_provider_is_overridden_by_that_of_the_transport() {
        let mut intel = mpi(INTEL);
        intel.env.set("I_MPI_OFI_PROVIDER", "mlx");
        let mut ranks = one_rank();
        ranks.options = vec![("FI_PROVIDER", "tcp".into())];
        let command = intel.launcher(&LaunchTable::default(), &Hosts::default(), &ranks);
        assert_eq!(value(&command, "I_MPI_OFI_PROVIDER"), Some("tcp"));
    }

    #[test]
    fn a_flux_job_uses_flux_unless_the_suite_asks_for_mpiexec() {
        let allocation = Allocation {
            system: "Flux",
            ..Allocation::default()
        };
        let hosts = Hosts {
            allocation: Some(allocation),
            ..Hosts::default()
        };
        let mut launch = LaunchTable::default();
        let mpich = mpi(MPICH);
        assert_eq!(
            mpich.launcher_kind(&launch, &hosts).program(),
            Some("flux".as_ref())
        );
        launch.names_mpiexec = true;
        assert_eq!(mpich.launcher_kind(&launch, &hosts).program(), None);
    }
}
