//! What it takes to launch a cell on this machine, or why the cell cannot run here.
//!
//! The plan uses this to mark skips and show commands, and a run uses it to start each launch.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Plan, PlannedCell};
use crate::base::machine::HostInfo;
use crate::model::axes::Machine;
use crate::model::protocol::{self, Job, Request, Sizes};
use crate::model::{Affinity, TrafficKind, Unavailable};
use crate::site::hosts::Hosts;
use crate::site::kit::{LaunchOptions, Mpi};
use crate::site::launcher::Invocation;
use crate::site::mpi::{self, Windows};
use crate::suite::{Kernel, Origin, Payload};

/// The hosts, the MPI, the code and the layout of ranks for launches of one cell.
pub struct LaunchSpec<'p> {
    plan: &'p Plan,
    pub cell: &'p PlannedCell,
    /// The cell's hosts: all of the run's, those that its key `hosts` names, or those that it is placed on.
    pub hosts: Cow<'p, Hosts>,
    pub mpi: &'p Arc<Mpi>,
    pub payload: Payload,
    pub ranks: LaunchOptions<'p>,
}

impl<'p> LaunchSpec<'p> {
    /// Works out a cell's launch, or returns the first reason why the cell cannot run.
    pub fn new(plan: &'p Plan, cell: &'p PlannedCell) -> Result<LaunchSpec<'p>, Unavailable> {
        if let Some(reason) = &cell.skip {
            return Err(reason.clone());
        }
        let settings = &cell.settings;
        let kernel = &cell.kernel;
        let mpi = plan.resolver.mpi(&settings.mpi.0)?;
        let payload = plan.resolver.payload(kernel, mpi)?;
        if let Some(program) = plan.program(cell) {
            program.is_available()?;
        }
        for setting in settings.each() {
            setting
                .suits(settings, &kernel.info)
                .map_err(|why| Unavailable(format!("{} {why}", kernel.name)))?;
        }
        cell.check_options(mpi)?;
        let hosts = match (&cell.placed_on, &cell.hosts) {
            (Some(names), _) => Cow::Owned(plan.hosts.only(names.iter().map(String::as_str))?),
            (_, Some(names)) => Cow::Owned(plan.hosts.only(names.to_string().split(','))?),
            (None, None) => Cow::Borrowed(&plan.hosts),
        };
        let ranks = launch_options(plan, cell, mpi, &hosts)?;
        Ok(LaunchSpec {
            plan,
            cell,
            hosts,
            mpi,
            payload,
            ranks,
        })
    }

    /// What is known of the hosts that get ranks. They are the first of the cell's hosts.
    pub fn hosts_with_ranks(&self) -> &[HostInfo] {
        let count = self.hosts.seen.len().min(self.ranks.ranks_by_host.len());
        &self.hosts.seen[..count]
    }

    /// What the worker is asked for, to measure the cell once.
    pub fn request(&self) -> Request {
        let cell = self.cell;
        let mut setting = cell.settings.rank_setup(cell.measure.timeout);
        if cell.measure.observe.evidence {
            let asked = cell.asked(self.mpi);
            let question = mpi::tuning::question(self.mpi.flavour.about(), &asked);
            setting.read_back.merge(question);
        }
        match &self.payload {
            Payload::Library(plugin) => Request::Measure(Job {
                plugin: self.mpi.kit.path_on_hosts(plugin),
                kernel: cell.kernel.info.name.clone(),
                params: cell
                    .params
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.clone()))
                    .collect(),
                work: cell.pinned_work(),
                own_calibration: cell.own_calibration,
                setting,
                sizes: Sizes::new(&cell.sizes),
                sampling: cell.measure.sampling,
                observe: cell.measure.observe,
            }),
            Payload::Program => {
                let program = self
                    .plan
                    .program(cell)
                    .expect("a launch of a program has a command");
                Request::Exec(protocol::Program {
                    setting,
                    ..program.request(&self.launcher())
                })
            }
        }
    }

    /// The launcher's command, up to the program that it starts.
    fn launcher(&self) -> Invocation {
        self.mpi
            .launcher(&self.plan.suite.launch, &self.hosts, &self.ranks)
    }

    /// The whole command: the launcher, the worker, and the request as the worker's arguments.
    pub fn invocation(&self, request: &Request) -> Invocation {
        let mut command = self.launcher();
        let worker = self.mpi.kit.path_on_hosts(&self.mpi.kit.worker());
        command
            .args([worker.display().to_string()])
            .args(request.to_args());
        command
    }
}

/// Lays a cell's ranks out on its hosts, and checks that the MPI, the hosts and the launcher can
/// provide its settings.
fn launch_options<'p>(
    plan: &Plan,
    cell: &'p PlannedCell,
    mpi: &Mpi,
    hosts: &Hosts,
) -> Result<LaunchOptions<'p>, Unavailable> {
    let settings = &cell.settings;
    let ranks_by_host = hosts.distribute_ranks(settings.ranks.0, settings.ranks_per_host.0)?;
    // What a host lacks is known only once it has been probed.
    let seen = if hosts.probed {
        &hosts.seen[..ranks_by_host.len()]
    } else {
        &[]
    };
    let machine = Machine {
        ranks_by_host: &ranks_by_host,
        hosts: seen,
        is_local: hosts.is_local(),
    };
    let options = mpi::options(
        mpi.flavour,
        (&mpi.shared_library.version, mpi.major_version),
        settings,
        windows_of(&cell.kernel),
        &machine,
    )?;
    for setting in settings.each() {
        setting.is_available(settings, &machine)?;
    }
    let launcher = mpi.launcher_kind(&plan.suite.launch, hosts);
    launcher.is_available(hosts, &ranks_by_host)?;
    Ok(LaunchOptions {
        ranks_by_host,
        threads: settings.threads.0,
        bound: settings.affinity == Affinity::Default,
        anywhere: plan.hosts.unshared,
        probe: false,
        options,
        variables: cell.variables(mpi),
        extras: cell.axes.iter().map(|value| &value.extras).collect(),
    })
}

/// The windows that a kernel may create. Only the bundled kernels are known well enough to rule any out.
fn windows_of(kernel: &Kernel) -> Windows {
    match (&kernel.origin, kernel.info.traffic) {
        (Origin::Bundled(_), TrafficKind::OneSided) => Windows::Unshared,
        (Origin::Bundled(_), _) => Windows::None,
        _ => Windows::Any,
    }
}
