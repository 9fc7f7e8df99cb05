//! Waits for a submitted job, passes on what it says, and cancels it if we are interrupted.
//!
//! Only the job's own record, a [`RunEnd`], makes a result of it. The batch system is asked so as to
//! notice a job that ends without one, and to learn why.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use itertools::Itertools;
use miette::{Report, Result, miette};

use super::Launched;
use super::job_files::{JobFiles, RunEnd};
use crate::base::process::interrupted;
use crate::base::text::escape::quote;
use crate::base::text::units::duration;
use crate::model::Exit;
use crate::modes::stored;
use crate::present::terminal::{print_error, say, warn};
use crate::site::batch::{Job, JobState};
use crate::store::{HEADER_FILE, Run};

/// How often the job's files are read.
const FILE_INTERVAL: Duration = Duration::from_millis(200);
/// The batch system serves a whole cluster, so the time between two questions grows from the first
/// of these to the second.
const MIN_QUESTION_INTERVAL: Duration = Duration::from_millis(500);
const MAX_QUESTION_INTERVAL: Duration = Duration::from_secs(30);
/// How long a job must be over, by the batch system's word, before its record is given up.
const TIME_FOR_RECORD: Duration = Duration::from_secs(2);
/// How long a batch system may take to list a new job, and a file system to show a job's launches.
const TIME_TO_APPEAR: Duration = Duration::from_secs(60);
/// How long a job that was told to stop is followed.
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// For how many seconds the batch system may give no answer, beyond the job's time limit.
const MAX_SILENT_SECONDS: f64 = 3600.0;

/// Waits for a job whose time limit is `seconds`, and returns the run that it has left in `folder`.
pub fn for_job(job: &dyn Job, seconds: f64, mut files: JobFiles, folder: &Path) -> Launched {
    let mut watch = Watch::new(job, seconds + MAX_SILENT_SECONDS);
    loop {
        if let Some(end) = files.follow() {
            if let RunEnd::Launched {
                stopped: Some(Exit::Interrupted(_)),
                ..
            } = end
                && let Some(JobState::Ended(cause)) = follow_until_over(job, &mut files)
            {
                say(format_args!("the job {} has ended: {cause}", job.id()));
            }
            return collect(end, folder);
        }
        if let Some(signal) = interrupted() {
            return stop(job, &mut files, folder, Exit::Interrupted(signal));
        }
        if let Err(failure) = watch.check() {
            // The job may have finished while the batch system was being asked.
            if let Some(end) = files.follow() {
                return collect(end, folder);
            }
            print_error(&failure);
            return without_run(folder, Exit::CellFailed);
        }
        sleep(FILE_INTERVAL);
    }
}

/// What the batch system has said about a job so far.
struct Watch<'a> {
    job: &'a dyn Job,
    began: Instant,
    next_question: Instant,
    /// The last state in which the job was active. It is `None` until the job has been listed.
    last_active: Option<String>,
    /// Whether the last answer was that the job is over.
    seemed_over: bool,
    silent_since: Option<Instant>,
    max_silent_seconds: f64,
}

impl<'a> Watch<'a> {
    fn new(job: &'a dyn Job, max_silent_seconds: f64) -> Watch<'a> {
        Watch {
            job,
            began: Instant::now(),
            next_question: Instant::now(),
            last_active: None,
            seemed_over: false,
            silent_since: None,
            max_silent_seconds,
        }
    }

    /// Asks for the job's state if that is due. Fails if there is no use in waiting any longer.
    fn check(&mut self) -> Result<()> {
        if Instant::now() < self.next_question {
            return Ok(());
        }
        let answer = self.job.state();
        let interval =
            (self.began.elapsed() / 4).clamp(MIN_QUESTION_INTERVAL, MAX_QUESTION_INTERVAL);
        self.next_question = Instant::now() + interval;
        match answer {
            Ok(state) => self.note_state(state),
            Err(error) => self.note_silence(&error),
        }
    }

    fn note_state(&mut self, state: JobState) -> Result<()> {
        let id = self.job.id();
        self.silent_since = None;
        let may_yet_appear = self.last_active.is_none() && self.began.elapsed() < TIME_TO_APPEAR;
        match state {
            JobState::Active(text) => {
                if self.last_active.as_ref() != Some(&text) {
                    say(format_args!("the job {id} is {text}"));
                }
                self.last_active = Some(text);
                self.seemed_over = false;
                Ok(())
            }
            JobState::Stuck(cause) => {
                cancel(self.job);
                Err(miette!("the job {id} cannot start: {cause}"))
            }
            JobState::Unlisted if may_yet_appear => Ok(()),
            _ if !self.seemed_over => {
                self.seemed_over = true;
                self.next_question = Instant::now() + TIME_FOR_RECORD;
                Ok(())
            }
            JobState::Ended(cause) => Err(ended_early(id, &cause)),
            JobState::Unlisted => {
                let unknown =
                    "it has left the queue, as a job does that is deleted, killed or lost";
                let cause = self.job.recorded_cause();
                Err(ended_early(id, cause.as_deref().unwrap_or(unknown)))
            }
        }
    }

    fn note_silence(&mut self, error: &Report) -> Result<()> {
        let id = self.job.id();
        let Some(since) = self.silent_since else {
            warn(format_args!(
                "cannot ask about the job {id}, and will keep trying: {error}"
            ));
            self.silent_since = Some(Instant::now());
            return Ok(());
        };
        let seconds = since.elapsed().as_secs_f64();
        if seconds < self.max_silent_seconds {
            return Ok(());
        }
        cancel(self.job);
        let time = duration(seconds);
        Err(miette!(
            "the job {id} is lost, since the batch system has not answered for {time}: {error}"
        ))
    }
}

fn ended_early(id: &str, cause: &str) -> Report {
    miette!(
        help = "the batch system's output is in the run's logs/, unless the job never started or its nodes lack that folder",
        "the job {id} ended before its run did: {cause}"
    )
}

/// Cancels the job, or else tells the user how to. Returns whether it is cancelled.
fn cancel(job: &dyn Job) -> bool {
    let id = job.id();
    let Err(error) = job.cancel() else {
        say(format_args!("cancelled the job {id}"));
        return true;
    };
    let command = job.cancel_command();
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).join(" ");
    warn(format_args!(
        "the job {id} may still run, so cancel it with `{line}`: {error}"
    ));
    false
}

/// Cancels the job because we were interrupted, and returns what it has measured.
fn stop(job: &dyn Job, files: &mut JobFiles, folder: &Path, exit: Exit) -> Launched {
    if cancel(job) {
        follow_until_over(job, files);
    }
    if let Some(end) = files.follow()
        && let Launched::Run(run, stopped) = collect(end, folder)
    {
        // The job got another signal than we did, and the exit code is to tell ours.
        return Launched::Run(run, stopped.and(Some(exit)));
    }
    without_run(folder, exit)
}

/// Passes on the last words of a job that is stopping, and returns its final state, if that is told in time.
fn follow_until_over(job: &dyn Job, files: &mut JobFiles) -> Option<JobState> {
    let began = Instant::now();
    while began.elapsed() < TIME_TO_STOP {
        files.follow();
        let state = job.state().ok()?;
        if !matches!(state, JobState::Active(_)) {
            return Some(state);
        }
        sleep(MIN_QUESTION_INTERVAL.max(began.elapsed() / 4));
    }
    None
}

/// The run that a job has recorded the end of.
fn collect(end: RunEnd, folder: &Path) -> Launched {
    let RunEnd::Launched { launches, stopped } = end else {
        return Launched::NoRun(Exit::BadInput);
    };
    let began = Instant::now();
    loop {
        match open_with_launches(folder, launches) {
            Ok(run) => return Launched::Run(Box::new(run), stopped),
            Err(error) if began.elapsed() > TIME_TO_APPEAR || interrupted().is_some() => {
                print_error(&error);
                return Launched::NoRun(Exit::CellFailed);
            }
            Err(_) => sleep(MIN_QUESTION_INTERVAL),
        }
    }
}

/// Opens a run, and fails if this host does not see all of its launches yet.
fn open_with_launches(folder: &Path, launches: usize) -> Result<Run> {
    // Listing the folder makes NFS forget which files it lacked before the job.
    let _ = std::fs::read_dir(folder);
    let run = stored::open_silently(folder)?;
    if run.launches.len() < launches {
        return Err(miette!(
            "the job stored {launches} launches in {}, but only {} can be read here",
            folder.display(),
            run.launches.len()
        ));
    }
    Ok(run)
}

/// The outcome of a job that has left no record. It may have left launches.
fn without_run(folder: &Path, exit: Exit) -> Launched {
    if folder.join(HEADER_FILE).exists() {
        let folder = folder.to_string_lossy();
        say(format_args!(
            "go on with `mpitrial run --resume {}`",
            quote(&folder)
        ));
    }
    Launched::NoRun(exit)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::process::Command;

    use super::*;

    /// A job that only notes whether it is cancelled. The tests pass its states in themselves.
    #[derive(Default)]
    struct NotedJob {
        is_cancelled: Cell<bool>,
    }

    impl Job for NotedJob {
        fn id(&self) -> &str {
            "7"
        }

        fn state(&self) -> Result<JobState> {
            Err(miette!("the controller is down"))
        }

        fn cancel_command(&self) -> Command {
            Command::new("true")
        }

        fn cancel(&self) -> Result<()> {
            self.is_cancelled.set(true);
            Ok(())
        }
    }

    fn running() -> JobState {
        JobState::Active("RUNNING".into())
    }

    #[test]
    fn a_job_is_given_up_only_when_two_answers_in_a_row_say_that_it_is_over() {
        let job = NotedJob::default();
        let mut watch = Watch::new(&job, 3600.0);
        // A new job may not be listed yet.
        for state in [JobState::Unlisted, JobState::Unlisted, running()] {
            watch.note_state(state).unwrap();
        }
        for state in [JobState::Unlisted, running(), JobState::Unlisted] {
            watch.note_state(state).unwrap();
        }
        let failure = watch.note_state(JobState::Unlisted).unwrap_err();
        assert!(failure.to_string().contains("has left the queue"));
        assert!(!job.is_cancelled.get());
    }

    #[test]
    fn a_silent_batch_system_is_waited_for_but_not_for_ever() {
        let job = NotedJob::default();
        let error = job.state().unwrap_err();
        let mut watch = Watch::new(&job, 3600.0);
        for _ in 0..3 {
            watch.note_silence(&error).unwrap();
        }
        assert!(!job.is_cancelled.get());
        watch.max_silent_seconds = 0.0;
        let failure = watch.note_silence(&error).unwrap_err();
        assert!(failure.to_string().contains("the controller is down"));
        assert!(job.is_cancelled.get());
    }
}
