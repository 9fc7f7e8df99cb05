//! What it takes to launch a cell here, or why it is not available.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Cell, CellProgram, Plan};
use crate::hosts::Hosts;
use crate::kit::{LaunchOptions, Mpi, Payload};
use crate::launcher::Invocation;
use crate::model::{Affinity, Unavailable};
use crate::mpi;
use crate::protocol::{Job, Request, Sizes};
use crate::settings::Machine;

pub struct LaunchSpec<'p> {
    plan: &'p Plan,
    pub cell: &'p Cell,
    /// Those of the run that the cell has.
    pub hosts: Cow<'p, Hosts>,
    pub mpi: &'p Arc<Mpi>,
    pub payload: Payload,
    pub ranks: LaunchOptions<'p>,
}

impl<'p> LaunchSpec<'p> {
    pub fn new(plan: &'p Plan, cell: &'p Cell) -> Result<LaunchSpec<'p>, Unavailable> {
        if let Some(reason) = &cell.skip {
            return Err(reason.clone());
        }
        let Cell {
            settings, kernel, ..
        } = cell;
        let mpi = plan.resolver.mpi(&settings.mpi.0)?;
        let payload = plan.resolver.payload(kernel, mpi)?;
        plan.program(cell)
            .map_or(Ok(()), CellProgram::is_available)?;
        for setting in settings.each() {
            setting
                .suits(settings, &kernel.info)
                .map_err(|why| Unavailable(format!("{} {why}", kernel.name)))?;
        }
        cell.check_options(mpi)?;
        let hosts = match &cell.hosts {
            Some(names) => Cow::Owned(plan.hosts.only(names.to_string().split(','))?),
            None => Cow::Borrowed(&plan.hosts),
        };
        let layout = hosts.layout(settings.ranks.0, settings.ranks_per_host.0)?;
        // What a host lacks is known only once it has been seen.
        let seen = if hosts.probed {
            &hosts.seen[..layout.len()]
        } else {
            &[]
        };
        let machine = Machine {
            layout: &layout,
            hosts: seen,
            is_local: hosts.is_local(),
        };
        let options = mpi::options(
            mpi.flavour,
            (&mpi.found.version, mpi.major_version),
            settings,
            &machine,
        )?;
        for setting in settings.each() {
            setting.is_available(settings, &machine)?;
        }
        mpi.launcher_kind(&plan.suite.launch, &hosts)
            .is_available(&hosts, &layout)?;
        let (threads, bound) = (settings.threads.0, settings.affinity == Affinity::Default);
        let extras = cell.axes.iter().map(|value| &value.extras).collect();
        let anywhere = plan.hosts.unshared;
        Ok(LaunchSpec {
            plan,
            cell,
            hosts,
            mpi,
            payload,
            ranks: LaunchOptions {
                layout,
                threads,
                bound,
                anywhere,
                probe: false,
                options,
                variables: cell.variables(mpi),
                extras,
            },
        })
    }

    /// What the worker is asked for, to measure the cell once.
    pub fn request(&self) -> Request {
        let cell = self.cell;
        let mut setting = cell.settings.for_ranks(cell.measure.timeout);
        if cell.measure.observe.evidence {
            setting.read_back =
                mpi::tuning::question(self.mpi.flavour.about(), &cell.asked(self.mpi));
        }
        match &self.payload {
            Payload::Library(plugin) => Request::Measure(Job {
                plugin: self.mpi.kit.on_hosts(plugin),
                kernel: cell.kernel.info.name.clone(),
                params: cell
                    .params
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.clone()))
                    .collect(),
                work: cell.measure.work.filter(|_| cell.kernel.info.calibrates),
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
                Request::Exec(crate::protocol::Program {
                    setting,
                    ..program.request(&self.launcher())
                })
            }
        }
    }

    fn launcher(&self) -> Invocation {
        self.mpi
            .launcher(&self.plan.suite.launch, &self.hosts, &self.ranks)
    }

    pub fn invocation(&self, request: &Request) -> Invocation {
        let mut command = self.launcher();
        let worker = self.mpi.kit.on_hosts(&self.mpi.kit.worker());
        command
            .args([worker.display().to_string()])
            .args(request.to_args());
        command
    }
}
