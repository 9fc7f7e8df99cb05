//! The kinds of damage for which a reader leaves a row or a table out.

use std::io;

use thiserror::Error;

use super::table::MAX_ROWS;
use super::text::quoted;

/// Why a part of a file cannot be imported. [`super::Contents`] notes it with its line.
#[derive(Debug, Error)]
pub enum Damage {
    /// A heading names a column whose meaning the reader does not know.
    #[error("the column {} is not known", quoted(.0))]
    UnknownColumn(String),
    /// A heading is missing, is incomplete, or is not that of the format.
    #[error("{0}")]
    Heading(String),
    /// A row ends before all its fields are there.
    #[error("the row is cut off")]
    CutOff,
    /// A row does not have the fields that its table calls for.
    #[error("{0}")]
    Row(String),
    /// A field does not hold the kind of value that its column calls for.
    #[error("{0}")]
    Field(String),
    /// A row can be read, but contradicts itself or an earlier row.
    #[error("{0}")]
    Conflict(String),
    /// Several jobs wrote to the table at once.
    #[error(
        "the rows of several jobs are mixed here, and cannot be told apart; was the benchmark \
         started by another MPI's launcher, or built without MPI?"
    )]
    MixedJobs,
    #[error("the table has over {MAX_ROWS} rows")]
    TooManyRows,
    /// The file cannot be read to its end, as when a gzipped one was cut off.
    #[error("cannot read the file from here on: {0}")]
    Unreadable(io::Error),
}
