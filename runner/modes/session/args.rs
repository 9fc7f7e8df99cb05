//! The arguments that every mode takes, and the run folder that follows from them.

use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::Selection;
use super::job_flags::JobFlags;
use crate::base::files::{FOLDER_MODE, cannot, create_folders};
use crate::model::Sections;
use crate::suite;
use crate::suite::plan::Plan;

/// The most characters of a suite's name that go into the name of a run folder.
const MAX_NAME_CHARS: usize = 60;
/// The most folders that runs of one suite may get within one second.
const MAX_FOLDERS_PER_SECOND: u32 = 999;

#[derive(Debug, Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub new: NewRun,
    /// Do the launches that the run in this folder lacks; --rounds adds rounds, and --where picks cells
    #[arg(long, value_name = "DIR", conflicts_with_all = ["suite", "site", "set", "ranks", "program", "out", "seed", "label"])]
    pub resume: Option<PathBuf>,
    /// With --resume: launch the cells that were given up again
    #[arg(long, requires = "resume")]
    pub(super) retry: bool,
    /// Give rounds to undecided points until all are decided or launches have taken this long, like 60s
    #[arg(long, value_name = "TIME", value_parser = crate::base::text::quantity::duration, conflicts_with = "resume")]
    pub budget: Option<f64>,
    /// Exit 4 unless every gate is decided, no cell is skipped and every setting is confirmed
    #[arg(long)]
    pub(super) strict: bool,
    /// The file in which a batch job records how its run ended, for the command that waits for it
    #[arg(long, hide = true)]
    pub(super) record_end: Option<PathBuf>,
}

impl From<NewRun> for Args {
    fn from(new: NewRun) -> Args {
        Args {
            new,
            resume: None,
            retry: false,
            budget: None,
            strict: false,
            record_end: None,
        }
    }
}

impl Args {
    /// Fails if `--rounds`, `--where` or `--retry` is given. They do not apply to the resume of a
    /// run that chooses its own launches.
    pub fn refuse_extension(&self) -> Result<()> {
        let selection = &self.new.selection;
        if self.retry || selection.rounds.is_some() || !selection.filter.is_empty() {
            bail!(
                help = "leave out --rounds, --where and --retry",
                "this run chooses its own launches"
            );
        }
        Ok(())
    }
}

// The arguments that describe a new run. A doc comment here would become help text.
#[derive(Debug, Clone, clap::Args)]
pub struct NewRun {
    #[command(flatten)]
    pub selection: Selection,
    /// The folder to store the run in [default: mpitrial-runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// What the order of launches follows from [default: a random one]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// Record something that cannot be switched within a run, such as the kernel that was booted
    #[arg(long, value_name = "KEY=VALUE", value_parser = suite::parse_label)]
    pub(super) label: Vec<(String, String)>,
    #[command(flatten)]
    pub job: JobFlags,
    /// What a batch job is to run, as --submit saved it
    #[arg(long, hide = true)]
    pub(super) submitted: Option<PathBuf>,
    /// What a mode asks of the run, which becomes its section of the header.
    #[arg(skip)]
    pub request: Sections,
}

impl NewRun {
    /// Whether a flag is given that means something only if launches are made.
    pub fn describes_launches(&self) -> bool {
        let selection = &self.selection;
        !selection.set.is_empty()
            || selection.site.is_some()
            || selection.ranks.is_some()
            || selection.rounds.is_some()
            || selection.parallel
            || self.out.is_some()
            || self.seed.is_some()
            || !self.label.is_empty()
            || self.job.any()
    }

    /// The folder that `--out` names, or else a newly made one.
    pub(super) fn folder(&self, plan: &Plan) -> Result<PathBuf> {
        match &self.out {
            Some(folder) => Ok(folder.clone()),
            None => fresh_folder(&plan.suite.name),
        }
    }
}

/// Makes the folder `mpitrial-runs/NAME-TIME`, with a number added if another run has that name.
fn fresh_folder(suite_name: &str) -> Result<PathBuf> {
    let mut name = String::new();
    for character in suite_name.chars().take(MAX_NAME_CHARS) {
        let is_safe = character.is_alphanumeric() || character == '_';
        name.push(if is_safe { character } else { '-' });
    }
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let stem = format!("{name}-{time}");
    let parent = Path::new("mpitrial-runs");
    create_folders(parent).map_err(cannot("create", parent))?;
    for count in 1..=MAX_FOLDERS_PER_SECOND {
        let folder = if count == 1 {
            parent.join(&stem)
        } else {
            parent.join(format!("{stem}-{count}"))
        };
        match std::fs::DirBuilder::new().mode(FOLDER_MODE).create(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(cannot("create", &folder)(error)),
        }
    }
    bail!(
        help = "name one with --out",
        "cannot find a free folder in {}",
        parent.display()
    )
}
