//! What can be wrong with the files that describe a fabric, and with the routing that they hold.

use thiserror::Error;

/// Why a line of a topology or of a forwarding table is refused.
#[derive(Debug, Error)]
pub(super) enum LineError {
    /// The line does not have the fields that its tool prints.
    #[error("{0}")]
    Malformed(String),
    /// The line describes a node, a port, a table or an entry that an earlier line has described.
    #[error("a second {0}")]
    Repeated(String),
    /// The other end of the line's cable is missing, or is connected to something else.
    #[error("{0}")]
    LooseCable(String),
}

/// Why a flow does not reach its destination.
#[derive(Debug, Error)]
pub(super) enum RouteError {
    #[error("a loop on the way to {destination}: {switches}")]
    Loop {
        destination: String,
        switches: String,
    },
    #[error("a wrong route: {sender:?} delivers {destination} to {receiver:?}")]
    WrongHost {
        sender: String,
        destination: String,
        receiver: String,
    },
    #[error("missing routes: switch {switch:?} ({guid:#018x}) has no table")]
    NoTable { switch: String, guid: u64 },
    #[error("a missing route: switch {switch:?} has none to {destination}")]
    NoEntry { switch: String, destination: String },
    #[error(
        "a missing route: switch {switch:?} sends {destination} to port {port}, which has no cable"
    )]
    NoCable {
        switch: String,
        destination: String,
        port: u8,
    },
}
