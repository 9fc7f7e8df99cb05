//! The ways in which a launch fails on the runner's side, as opposed to those that a worker reports.
//!
//! Each error here fails one launch, and its text is stored as that launch's reason. A cell that
//! cannot run here is skipped with an [`Unavailable`](crate::model::Unavailable) instead, and what
//! concerns the whole run is a [`Stop`](crate::engine::execute::Stop).

use std::io;
use std::path::PathBuf;

use miette::Report;

/// Why a launch could not be set up, started or judged.
#[derive(Debug, thiserror::Error)]
pub enum SetupFailure {
    /// The cell's program could not be built.
    #[error("{0}")]
    Build(Report),
    /// The MPI's kit could not be prepared.
    #[error("{0}")]
    Kit(Report),
    #[error("cannot make a folder for the program: {0}")]
    MakeFolder(io::Error),
    #[error("cannot write {}: {error}", path.display())]
    WriteTemplate { path: PathBuf, error: io::Error },
    /// A filled-in template could not be sent to the hosts.
    #[error("{0}")]
    SendTemplate(Report),
    /// A host that does not see the launch's folder could not make its own. The text says why.
    #[error("{0}")]
    MakeOwnFolder(String),
    /// The job in which hosts make their own folders died. The text says how.
    #[error("{0}")]
    CopyingJob(String),
    #[error("cannot copy {} to {}: {error}", from.display(), to.display())]
    CopyInput {
        from: PathBuf,
        to: PathBuf,
        error: io::Error,
    },
    #[error("the program's standard input {} is not a regular file", path.display())]
    IrregularStdin { path: PathBuf },
    #[error("cannot read {}: {error}", path.display())]
    ReadStdin { path: PathBuf, error: io::Error },
    #[error("cannot start {}: {error}", launcher.display())]
    Start { launcher: PathBuf, error: io::Error },
}

/// Why an existing program that was started has no results.
#[derive(Debug, thiserror::Error)]
pub enum ProgramFailure {
    /// The program or its launcher died. The text says how.
    #[error("{0}")]
    Died(String),
    #[error(
        "the launcher could not pass on the standard input, as MPICH's cannot if over 64 KiB are \
         waiting or the program ends first; in place of `stdin`, let the program read the file \
         itself, as with command = [\"sh\", \"-c\", \"exec ./app < {}\"]",
        input.display()
    )]
    InputNotPassed { input: PathBuf },
    /// The output has one of the texts of the key `failure`, on this line.
    #[error("the program's output has {text:?}: {line}")]
    HasFailureText { text: String, line: String },
    /// The output lacks the text of the key `success`. The cause is empty or ready to be appended.
    #[error("the program's output lacks {text:?}{cause}")]
    LacksSuccessText { text: String, cause: String },
    #[error(transparent)]
    OutputFile(#[from] OutputFileFailure),
    #[error(transparent)]
    Reading(#[from] ReadingFailure),
}

impl ProgramFailure {
    /// Whether the program's own check of its data has failed.
    pub fn is_wrong_data(&self) -> bool {
        matches!(
            self,
            ProgramFailure::HasFailureText { .. } | ProgramFailure::LacksSuccessText { .. }
        )
    }
}

/// Why the file that a program was to write its results to cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OutputFileFailure {
    #[error("the program did not write {wanted}")]
    NotWritten { wanted: String },
    #[error(
        "the program did not write {wanted} here, and what it wrote on {hosts} is not fetched; put the \
         suite on a file system that all hosts share, or run mpitrial on the host that writes the file"
    )]
    NotFetched { wanted: String, hosts: String },
    #[error("the program's output {file} is not a regular file")]
    Irregular { file: String },
    #[error(
        "the program wrote {count} files that match {wanted}, such as {first} and {second}; `output` must match one"
    )]
    Ambiguous {
        count: usize,
        wanted: String,
        first: String,
        second: String,
    },
    #[error("{0}")]
    Unreadable(Report),
}

/// Why no measurements can be read from a program's output.
#[derive(Debug, thiserror::Error)]
pub enum ReadingFailure {
    /// The output is not in the format that the suite names. The text says where it departs.
    #[error("cannot read the program's output: {0}")]
    Malformed(String),
    #[error("the output must hold one table of {wanted}, and holds: {found}")]
    NoSingleTable { wanted: String, found: String },
    /// The table itself shows that the benchmark gave no results, for this reason.
    #[error("{0}")]
    TableWithoutResults(String),
    #[error("the output's format has a metric {metric} already; rename the suite's")]
    DuplicateMetric { metric: String },
    #[error("the program's output does not match {pattern}")]
    NoMatch { pattern: String },
    #[error("the matches of {pattern} give no finite number")]
    NoFiniteValue { pattern: String },
    #[error("the pattern found {word:?}, which is not a finite number")]
    NotANumber { word: String },
    #[error(
        "the pattern found {word:?}, which is only part of {whole:?}; if a comma or a blank there parts two \
         numbers, put it in the pattern"
    )]
    PartOfNumber { word: String, whole: String },
    /// The pattern's group `size` found no number of bytes. The text says what is wrong with it.
    #[error("{0}")]
    NotASize(String),
}
