//! The `transport` axis: what carries the messages. Each MPI translates it into its own options.
//!
//! This file reads a transport and checks that the hosts offer it, for RDMA through `rdma_faults`.
//! After a launch, `check` judges whether the transport was used, with the help of the other modules.

mod check;
mod lanes;
mod layer;
mod operation;
mod program;
mod rdma;
mod rdma_faults;
mod route;

use std::fmt;

use strum::{IntoStaticStr, VariantNames};

pub use layer::{Layer, LayerClaim, Layers};
pub use program::doubts_about_rdma;
pub use rdma_faults::{RdmaFault, likely_rdma_fault};
pub use route::Route;

use super::{AxisInfo, Claims, Evidence, Form, Machine, Meanings, Setting, split_detail, unknown};
use crate::base::machine::{HostInfo, Interface};
use crate::base::text::Problem;
use crate::model::{Observation, Unavailable, Value, with_detail};

/// What is to carry the messages of a cell.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Transport {
    /// Whatever the MPI chooses.
    #[default]
    Default,
    /// Shared memory.
    Shm,
    /// TCP, optionally on a named interface.
    Tcp(Option<String>),
    /// UCX, optionally with a value for `UCX_TLS`.
    Ucx(Option<String>),
    /// libfabric, optionally with a named provider.
    Ofi(Option<String>),
    /// RDMA verbs, optionally on a named device.
    Verbs(Option<String>),
    /// IP over InfiniBand, optionally on a named interface.
    Ipoib(Option<String>),
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name: &str = self.into();
        match self {
            Transport::Default | Transport::Shm => f.write_str(name),
            Transport::Tcp(detail)
            | Transport::Ucx(detail)
            | Transport::Ofi(detail)
            | Transport::Verbs(detail)
            | Transport::Ipoib(detail) => with_detail(f, name, detail),
        }
    }
}

const MEANINGS: &[(&str, &str)] = &[
    ("default", "the library's own choice"),
    ("shm", "shared memory"),
    (
        "tcp",
        "TCP sockets; within a host, over its loopback interface",
    ),
    ("ucx", "the UCX library"),
    ("ofi", "libfabric"),
    ("verbs", "RDMA, as over InfiniBand"),
    ("ipoib", "TCP over InfiniBand"),
];

impl Setting for Transport {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(Transport::VARIANTS),
            description: "What carries the messages, like \"tcp:eth0\".",
            meanings: Meanings::ByWord(MEANINGS),
            is_workload: false,
            moves_probes: false,
        }
    }

    fn parse(text: &str) -> Result<Transport, Problem> {
        let (name, detail) = split_detail(text)?;
        Ok(match (name.as_str(), detail.map(str::to_owned)) {
            ("default", None) => Transport::Default,
            ("shm", None) => Transport::Shm,
            ("tcp", interface) => Transport::Tcp(interface),
            ("ucx", layers) => Transport::Ucx(layers),
            ("ofi", provider) => Transport::Ofi(provider),
            ("verbs", device) => Transport::Verbs(device),
            ("ipoib", interface) => Transport::Ipoib(interface),
            (name, _) => return Err(unknown("transport", name, Transport::VARIANTS)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn is_set_by_variables(&self) -> bool {
        true
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        check::judge(claims, observed)
    }
}

impl Transport {
    /// The interface or the RDMA device that the transport names, without a port.
    pub fn card(&self) -> Option<&str> {
        match self {
            Transport::Tcp(card) | Transport::Ipoib(card) | Transport::Verbs(card) => {
                card.as_deref()?.split(':').next()
            }
            _ => None,
        }
    }

    /// Checks that the hosts have what the transport needs. Returns the transport with an interface
    /// or a port filled in where the choice cannot be left to the MPI.
    pub fn resolve_for(&self, machine: &Machine) -> Result<Transport, Unavailable> {
        let hosts = machine.hosts;
        let host_count = machine.ranks_by_host.len();
        match self {
            Transport::Shm if host_count > 1 => {
                return Err(Unavailable(format!(
                    "shared memory does not join {host_count} hosts; set ranks_per_host to keep the ranks on one"
                )));
            }
            // Open MPI leaves loopback out, and a machine may have nothing else.
            Transport::Tcp(None) if host_count == 1 => {
                let name = first_interface(hosts, |interface| interface.loopback).unwrap_or("lo");
                return Ok(Transport::Tcp(Some(name.to_owned())));
            }
            Transport::Ipoib(None) => {
                require(hosts, "IPoIB interface", |host| {
                    host.interfaces.iter().any(|interface| interface.infiniband)
                })?;
                let name =
                    first_interface(hosts, |interface| interface.infiniband).unwrap_or("ib0");
                return Ok(Transport::Ipoib(Some(name.to_owned())));
            }
            Transport::Tcp(Some(name)) | Transport::Ipoib(Some(name)) => {
                self.check_interface(name, machine)?
            }
            Transport::Verbs(Some(name)) => {
                let name = rdma_faults::require_device(hosts, name)?;
                return Ok(Transport::Verbs(Some(name)));
            }
            _ if self.needs_verbs(host_count) => rdma_faults::require_any_device(hosts)?,
            _ => {}
        }
        Ok(self.clone())
    }

    /// Checks that every host has the named interface, and that it can carry this transport.
    fn check_interface(&self, name: &str, machine: &Machine) -> Result<(), Unavailable> {
        let hosts = machine.hosts;
        require(hosts, &format!("interface {name} that is up"), |host| {
            interface_named(host, name).is_some()
        })?;
        if matches!(self, Transport::Ipoib(_)) {
            require(hosts, &format!("IPoIB on {name}"), |host| {
                interface_named(host, name).is_some_and(|interface| interface.infiniband)
            })?;
        }
        let host_count = machine.ranks_by_host.len();
        let mut interfaces = hosts.iter().filter_map(|host| interface_named(host, name));
        if host_count > 1 && interfaces.any(|interface| interface.loopback) {
            return Err(Unavailable(format!(
                "the loopback interface {name} does not join {host_count} hosts"
            )));
        }
        Ok(())
    }
}

/// Checks that every host has `what`. The error names the first host that does not.
fn require(
    hosts: &[HostInfo],
    what: &str,
    has_it: impl Fn(&HostInfo) -> bool,
) -> Result<(), Unavailable> {
    match hosts.iter().find(|host| !has_it(host)) {
        Some(host) => Err(Unavailable(format!("{} has no {what}", host.name))),
        None => Ok(()),
    }
}

/// The name of the first wanted interface of the first host.
fn first_interface(hosts: &[HostInfo], is_wanted: fn(&Interface) -> bool) -> Option<&str> {
    let interfaces = &hosts.first()?.interfaces;
    let interface = interfaces.iter().find(|interface| is_wanted(interface))?;
    Some(&interface.name)
}

fn interface_named<'a>(host: &'a HostInfo, name: &str) -> Option<&'a Interface> {
    host.interfaces
        .iter()
        .find(|interface| interface.name == name)
}
