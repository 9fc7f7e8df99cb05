//! Puts a question to a kit's worker, which is started here and without a launcher.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::Mpi;
use crate::base::process::capture;
use crate::model::protocol::{Record, Request};

const TIMEOUT: Duration = Duration::from_secs(30);

/// How a worker failed to answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum WorkerError {
    #[error("cannot start {}: {error}", worker.display())]
    CannotStart { worker: PathBuf, error: io::Error },
    /// The worker itself has said why it cannot answer.
    #[error("{reason}")]
    Refused { reason: String },
    #[error("the worker's answer cannot be read: {0}")]
    Unreadable(serde_json::Error),
    /// The worker ended without an answer. `account` says how, and quotes its last lines.
    #[error("the worker {account}")]
    Silent { account: String },
}

/// Has a worker answer a request that needs no launcher.
pub(super) fn ask_worker(mpi: &Mpi, request: &Request) -> Result<Record, WorkerError> {
    let worker = mpi.kit.worker();
    let mut command = mpi.env.command(&worker);
    command.args(request.to_args());
    let answer = capture(&mut command, TIMEOUT)
        .map_err(|error| WorkerError::CannotStart { worker, error })?;
    match answer.stdout.lines().rev().find_map(Record::from_line) {
        Some(Ok(Record::Failed { reason })) => Err(WorkerError::Refused { reason }),
        Some(Ok(record)) => Ok(record),
        Some(Err(error)) => Err(WorkerError::Unreadable(error)),
        None => {
            let account = format!("{}\n{}", answer.ending.describe(), answer.stderr.tail(8));
            Err(WorkerError::Silent {
                account: account.trim_end().to_owned(),
            })
        }
    }
}
