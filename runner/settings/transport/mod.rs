//! `transport`: what carries the messages. Each MPI translates it into its own options.

mod check;
mod layer;
mod operation;
mod route;

use std::fmt;

pub use route::Route;

use super::{Claims, Evidence, Form, Machine, Setting, split, unknown};
use crate::model::{HostInfo, Interface, Observation, Unavailable, Value, with_detail};
use crate::text::Problem;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Transport {
    #[default]
    Default,
    Shm,
    /// With an interface.
    Tcp(Option<String>),
    /// With a value for `UCX_TLS`.
    Ucx(Option<String>),
    /// With a provider.
    Ofi(Option<String>),
    /// With a device.
    Verbs(Option<String>),
    /// With an interface.
    Ipoib(Option<String>),
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Transport::Default => f.write_str("default"),
            Transport::Shm => f.write_str("shm"),
            Transport::Tcp(interface) => with_detail(f, "tcp", interface),
            Transport::Ucx(layers) => with_detail(f, "ucx", layers),
            Transport::Ofi(provider) => with_detail(f, "ofi", provider),
            Transport::Verbs(device) => with_detail(f, "verbs", device),
            Transport::Ipoib(interface) => with_detail(f, "ipoib", interface),
        }
    }
}

const NAMES: [&str; 7] = ["default", "shm", "tcp", "ucx", "ofi", "verbs", "ipoib"];

impl Setting for Transport {
    fn form() -> (Form, &'static str) {
        (
            Form::Word(&NAMES),
            "What carries the messages, like \"tcp:eth0\".",
        )
    }

    fn parse(text: &str) -> Result<Transport, Problem> {
        let (name, detail) = split(text)?;
        Ok(match (name.as_str(), detail.map(str::to_owned)) {
            ("default", None) => Transport::Default,
            ("shm", None) => Transport::Shm,
            ("tcp", interface) => Transport::Tcp(interface),
            ("ucx", layers) => Transport::Ucx(layers),
            ("ofi", provider) => Transport::Ofi(provider),
            ("verbs", device) => Transport::Verbs(device),
            ("ipoib", interface) => Transport::Ipoib(interface),
            (name, _) => return Err(unknown("transport", name, &NAMES)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        check::judge(claims, observed)
    }
}

impl Transport {
    /// The interface or the RDMA device that it names.
    pub fn card(&self) -> Option<&str> {
        match self {
            Transport::Tcp(card) | Transport::Ipoib(card) | Transport::Verbs(card) => {
                card.as_deref()?.split(':').next()
            }
            _ => None,
        }
    }

    /// Checks that the hosts have what it needs, and names the interface where the MPI cannot be left to choose.
    pub fn on(&self, machine: &Machine) -> Result<Transport, Unavailable> {
        let (hosts, used) = (machine.hosts, machine.layout.len());
        let lacking = |has: &dyn Fn(&HostInfo) -> bool, what: String| match hosts
            .iter()
            .find(|host| !has(host))
        {
            Some(host) => Err(Unavailable(format!("{} has no {what}", host.name))),
            None => Ok(()),
        };
        let first = |wanted: fn(&Interface) -> bool| {
            Some(
                hosts
                    .first()?
                    .interfaces
                    .iter()
                    .find(|found| wanted(found))?
                    .name
                    .clone(),
            )
        };
        match self {
            Transport::Shm if used > 1 => {
                return Err(Unavailable(format!(
                    "shared memory does not join {used} hosts; set ranks_per_host to keep the ranks on one"
                )));
            }
            // Open MPI leaves loopback out, and a machine may have nothing else.
            Transport::Tcp(None) if used == 1 => {
                return Ok(Transport::Tcp(
                    first(|interface| interface.loopback).or(Some("lo".to_owned())),
                ));
            }
            Transport::Ipoib(None) => {
                lacking(
                    &|host| host.interfaces.iter().any(|interface| interface.infiniband),
                    "IPoIB interface".to_owned(),
                )?;
                return Ok(Transport::Ipoib(
                    first(|interface| interface.infiniband).or(Some("ib0".to_owned())),
                ));
            }
            Transport::Tcp(Some(name)) | Transport::Ipoib(Some(name)) => {
                let found = |host: &HostInfo| {
                    host.interfaces
                        .iter()
                        .find(|interface| interface.name == *name)
                        .cloned()
                };
                lacking(
                    &|host| found(host).is_some(),
                    format!("interface {name} that is up"),
                )?;
                if matches!(self, Transport::Ipoib(_)) {
                    lacking(
                        &|host| found(host).is_some_and(|interface| interface.infiniband),
                        format!("IPoIB on {name}"),
                    )?;
                }
                if used > 1
                    && hosts
                        .iter()
                        .filter_map(found)
                        .any(|interface| interface.loopback)
                {
                    return Err(Unavailable(format!(
                        "the loopback interface {name} does not join {used} hosts"
                    )));
                }
            }
            Transport::Verbs(None) => lacking(
                &|host| !host.rdma_devices.is_empty(),
                "RDMA device".to_owned(),
            )?,
            Transport::Verbs(Some(port)) => {
                let device = port.split(':').next().unwrap_or(port);
                lacking(
                    &|host| host.rdma_devices.iter().any(|found| found == device),
                    format!("RDMA device {device}"),
                )?;
            }
            _ => {}
        }
        Ok(self.clone())
    }
}
