//! What it takes to launch a cell here, or why it cannot be had.

use std::sync::Arc;

use super::command::Invocation;
use super::flags::{self, Options};
use super::launcher::Placement;
use super::toolbox::Payload;
use super::{Cell, Plan};
use crate::kit::{Flavour, Mpi};
use crate::model;
use crate::model::{Affinity, HostInfo, Transport};
use crate::protocol::{Job, Program, Request, Sizes};
use crate::suite::Launcher;
use crate::text::units::plural;

pub struct Recipe<'p> {
    plan: &'p Plan<'p>,
    pub cell: &'p Cell,
    pub mpi: &'p Arc<Mpi>,
    pub payload: Payload,
    /// Ranks on each of the site's first hosts.
    pub layout: Vec<u32>,
    options: Options,
}

impl<'p> Recipe<'p> {
    /// The error is the reason to skip the cell.
    pub fn new(plan: &'p Plan<'p>, cell: &'p Cell) -> Result<Recipe<'p>, String> {
        let mpi = plan.toolbox.mpi(&cell.mpi)?;
        let payload = plan.toolbox.payload(&cell.kernel, mpi)?;
        check_kernel(cell)?;
        let layout = plan.site.layout(cell.ranks, cell.ranks_per_host)?;
        // What a host lacks is known only once it has been seen.
        let hosts = if plan.site.probed { &plan.site.seen[..layout.len()] } else { &[] };
        let transport = settle_transport(&cell.transport, hosts, layout.len())?;
        // Intel's provider for UCX does not start without an RDMA device.
        if mpi.flavour == Flavour::Intel && matches!(transport, Transport::Ucx(_)) {
            settle_transport(&Transport::Verbs(None), hosts, layout.len())?;
        }
        let options = flags::options(mpi, &transport, cell.wait)?;
        for (host, ranks) in hosts.iter().zip(&layout) {
            model::place(&host.topology, &cell.affinity, *ranks as usize * cell.threads as usize)?;
        }
        if plan.suite.launch.launcher == Launcher::Srun
            && plan.site.allocation.is_none()
            && which::which("srun").is_err()
        {
            return Err("there is no srun on PATH".to_owned());
        }
        Ok(Recipe { plan, cell, mpi, payload, layout, options })
    }

    /// What the worker is asked for, to measure the cell once.
    pub fn request(&self) -> Request {
        let cell = self.cell;
        match &self.payload {
            Payload::Library(plugin) => Request::Measure(Job {
                plugin: plugin.clone(),
                kernel: cell.kernel.info.name.clone(),
                params: cell.params.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
                work: cell.measure.work.filter(|_| cell.kernel.info.calibrates),
                setting: cell.setting(),
                sizes: Sizes::new(&cell.sizes),
                sampling: cell.measure.sampling,
                observe: cell.measure.observe,
            }),
            Payload::Program(line) => {
                let known = [
                    ("{ranks}", Some(cell.ranks.into())),
                    ("{threads}", Some(cell.threads.into())),
                    ("{min_size}", cell.sizes.first().copied()),
                    ("{max_size}", cell.sizes.last().copied()),
                ];
                let fill = |arg: &String| {
                    known.iter().fold(arg.clone(), |arg, (name, value)| {
                        value.map_or(arg.clone(), |value| arg.replace(name, &value.to_string()))
                    })
                };
                let program = which::which(&*line.program).unwrap_or(line.program.value.clone());
                let command = [program.display().to_string()].into_iter().chain(line.args.iter().map(fill));
                Request::Exec(Program { command: command.collect(), setting: cell.setting() })
            }
        }
    }

    pub fn invocation(&self, request: &Request) -> Result<Invocation, String> {
        let (cell, plan) = (self.cell, self.plan);
        let placement = Placement {
            layout: &self.layout,
            threads: cell.threads,
            unbound: cell.affinity != Affinity::Default,
        };
        let own = cell.axes.iter().map(|value| &value.extras);
        let mut command =
            Invocation::launcher(self.mpi, &plan.suite.launch, &plan.site, &placement, &self.options, own);
        command.args([self.mpi.kit.worker().display().to_string()]);
        command.args(request.to_args().map_err(|error| error.to_string())?);
        Ok(command)
    }

    pub fn shell(&self) -> Result<String, String> {
        Ok(self.invocation(&self.request())?.shell())
    }
}

fn check_kernel(cell: &Cell) -> Result<(), String> {
    let (name, info) = (&cell.kernel.name, &cell.kernel.info);
    let needed = cell.needed_level();
    if cell.ranks < info.min_ranks {
        Err(format!("{name} needs at least {}", plural(info.min_ranks as usize, "rank")))
    } else if let Some(most) = info.max_ranks.filter(|most| cell.ranks > *most) {
        Err(format!("{name} takes at most {}", plural(most as usize, "rank")))
    } else if cell.threads > 1 && info.threaded.is_none() {
        Err(format!("{name} does not support threads"))
    } else if cell.thread_level < needed {
        Err(format!(
            "{name} with {} needs the thread level {needed}",
            plural(cell.threads as usize, "thread")
        ))
    } else {
        Ok(())
    }
}

/// Checks that the hosts have what a transport needs, and names the interface where the MPI cannot be left to choose.
fn settle_transport(transport: &Transport, hosts: &[HostInfo], used: usize) -> Result<Transport, String> {
    let lacking = |has: &dyn Fn(&HostInfo) -> bool, what: String| match hosts.iter().find(|host| !has(host)) {
        Some(host) => Err(format!("{} has no {what}", host.name)),
        None => Ok(()),
    };
    let first = |wanted: fn(&crate::model::Interface) -> bool| {
        Some(hosts.first()?.interfaces.iter().find(|found| wanted(found))?.name.clone())
    };
    match transport {
        Transport::Shm if used > 1 => {
            return Err(format!(
                "shared memory does not join {used} hosts; set ranks_per_host to keep the ranks on one"
            ));
        }
        // Open MPI leaves loopback out, and a machine may have nothing else.
        Transport::Tcp(None) if used == 1 => {
            return Ok(Transport::Tcp(first(|interface| interface.loopback).or(Some("lo".to_owned()))));
        }
        Transport::Ipoib(None) => {
            lacking(
                &|host| host.interfaces.iter().any(|interface| interface.infiniband),
                "IPoIB interface".to_owned(),
            )?;
            return Ok(Transport::Ipoib(first(|interface| interface.infiniband).or(Some("ib0".to_owned()))));
        }
        Transport::Tcp(Some(name)) | Transport::Ipoib(Some(name)) => {
            let found =
                |host: &HostInfo| host.interfaces.iter().find(|interface| interface.name == *name).cloned();
            lacking(&|host| found(host).is_some(), format!("interface {name} that is up"))?;
            if matches!(transport, Transport::Ipoib(_)) {
                lacking(
                    &|host| found(host).is_some_and(|interface| interface.infiniband),
                    format!("IPoIB on {name}"),
                )?;
            }
            if used > 1 && hosts.iter().filter_map(found).any(|interface| interface.loopback) {
                return Err(format!("the loopback interface {name} does not join {used} hosts"));
            }
        }
        Transport::Verbs(None) => lacking(&|host| !host.rdma_devices.is_empty(), "RDMA device".to_owned())?,
        Transport::Verbs(Some(port)) => {
            let device = port.split(':').next().unwrap_or(port);
            lacking(
                &|host| host.rdma_devices.iter().any(|found| found == device),
                format!("RDMA device {device}"),
            )?;
        }
        _ => {}
    }
    Ok(transport.clone())
}
