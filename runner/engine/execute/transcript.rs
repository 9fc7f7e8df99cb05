//! Runs a launcher once, sorts its output into the worker's records and a log, and says how it ended.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::cause::{cause, cause_of_hang};
use super::rdma_advice::LockWatch;
use crate::base::process::{Ending, Guard, JobReaper, Log, Stream, Supervised, signal_group};
use crate::base::text::units::{duration, plural};
use crate::model::protocol::{FRAME, Reader, Record};
use crate::model::{Fault, NoResult};
use crate::site::launcher::Invocation;

/// The most bytes of each of a program's streams that are read for results.
const MAX_OUTPUT: usize = 64 << 20;

/// How a launcher is to be run.
pub struct Start<'a> {
    pub guard: &'a Guard,
    /// The seconds after which the job is ended.
    pub timeout: f64,
    /// How long the launcher may take to end after the worker's last record.
    pub grace: Duration,
    /// For an existing program: where it runs. All that it prints is then kept.
    pub program_folder: Option<&'a Path>,
}

/// What a launcher printed, and how it ended.
pub struct Transcript {
    pub records: Vec<Record>,
    /// Everything that is not a record.
    pub log: Log,
    /// A program's standard output and standard error, each whole.
    pub output: [String; 2],
    pub ending: Ending,
    /// How long the launcher ran.
    pub seconds: f64,
    /// The seconds until the record `Started` arrived.
    pub started_after: Option<f64>,
    timeout: f64,
    /// Standard output and standard error until the deadline. What follows is only the job's
    /// reaction to being ended.
    before_deadline: [Log; 2],
}

/// Sorts the lines of a running launcher into the parts of a [`Transcript`].
#[derive(Default)]
struct Collector {
    reader: Reader,
    records: Vec<Record>,
    log: Log,
    output: [String; 2],
    before_deadline: [Log; 2],
    started_after: Option<f64>,
    lock_watch: LockWatch,
    /// Whether a record has arrived that ends the worker's work.
    is_over: bool,
}

impl Collector {
    /// Takes one line of a launcher that was started at `began`. At the record that ends the work,
    /// it returns how long the launcher may still take.
    fn take_line(
        &mut self,
        start: &Start,
        began: Instant,
        stream: Stream,
        bytes: &[u8],
    ) -> Option<Duration> {
        let line = String::from_utf8_lossy(bytes);
        let is_from_worker = stream == Stream::Out && line.contains(FRAME);
        let [stdout, _] = &mut self.output;
        if is_from_worker && stdout.ends_with('\n') {
            // A record begins with a newline of its own, which may have cut one of a program's lines.
            stdout.pop();
        }
        let parsed = self.reader.line(&line);
        if is_from_worker {
            let record = match parsed? {
                Ok(record) => record,
                Err(error) => Record::Failed {
                    reason: format!("a record from the worker was garbled: {error}"),
                },
            };
            return self.take_record(start, began, record);
        }
        if stream == Stream::Err || !line.trim().is_empty() {
            self.log.push(bytes);
        }
        let index = usize::from(stream == Stream::Err);
        if began.elapsed().as_secs_f64() < start.timeout {
            self.before_deadline[index].push(bytes);
        }
        if start.program_folder.is_some() && self.output[index].len() <= MAX_OUTPUT {
            self.output[index] += &line;
        }
        let reason = self.lock_watch.take_line(&line)?;
        self.take_record(start, began, Record::Failed { reason })
    }

    /// Keeps a record. Returns the launcher's grace at the first record that ends the work.
    fn take_record(&mut self, start: &Start, began: Instant, record: Record) -> Option<Duration> {
        if matches!(record, Record::Started { .. }) {
            self.started_after
                .get_or_insert(began.elapsed().as_secs_f64());
        }
        let ends_work = matches!(
            record,
            Record::Done | Record::Failed { .. } | Record::Skipped { .. }
        );
        self.records.push(record);
        if !ends_work || self.is_over {
            return None;
        }
        self.is_over = true;
        Some(start.grace)
    }
}

impl Start<'_> {
    /// Runs a launcher to its end, without standard input.
    pub fn run(&self, invocation: &Invocation) -> io::Result<Transcript> {
        self.run_with_input(invocation, Stdio::null())
    }

    /// Runs a launcher to its end. `input` is its standard input, which it passes on to the job.
    pub fn run_with_input(&self, invocation: &Invocation, input: Stdio) -> io::Result<Transcript> {
        let mut command = invocation.command();
        if let Some(folder) = self.program_folder {
            command.current_dir(folder);
        }
        let mut collector = Collector::default();
        self.guard.mark(&mut command);
        let reaper = JobReaper::of(&mut command);
        let launcher = Supervised::job(&mut command, input, Duration::from_secs_f64(self.timeout))?;
        let began = launcher.began();
        let group = launcher.id();
        let watch = self.guard.watch_job(group);
        let ending = launcher.wait(|stream, bytes| collector.take_line(self, began, stream, bytes));
        let seconds = began.elapsed().as_secs_f64();
        // A wrapper script may have left something behind that would disturb the next launch.
        signal_group(group, Signal::SIGKILL);
        // Dropping the reaper kills the orphans that left the process group.
        drop(reaper);
        drop(watch);
        self.guard.sweep();
        if collector.output.iter().any(|kept| kept.len() > MAX_OUTPUT) {
            collector.records.push(Record::Failed {
                reason: "the program printed over 64 MiB".to_owned(),
            });
        }
        let ending = ending?;
        super::steps::count(ending, &collector.log);
        Ok(Transcript {
            records: collector.records,
            log: collector.log,
            output: collector.output,
            ending,
            seconds,
            started_after: collector.started_after,
            timeout: self.timeout,
            before_deadline: collector.before_deadline,
        })
    }
}

impl Transcript {
    /// What the worker itself said against the launch: its first failure, or else its first skip.
    pub fn objection(&self) -> Option<NoResult> {
        let mut first_skip = None;
        for record in &self.records {
            match record {
                Record::Failed { reason } => return Some(NoResult::Failed(reason.clone())),
                Record::Skipped { reason } if first_skip.is_none() => {
                    first_skip = Some(NoResult::Skipped(reason.clone()));
                }
                _ => {}
            }
        }
        first_skip
    }

    /// Why a job of this many ranks did not complete. A launcher's exit status proves nothing:
    /// one exits 0 after SIGTERM, and another MPI's exits 0 after starting unconnected ranks.
    pub fn no_result(&self, ranks: u32) -> Option<NoResult> {
        if let Some(objection) = self.objection() {
            return Some(objection);
        }
        if let Some(skip) = self.failed_trial() {
            return Some(skip);
        }
        let mut world_sizes: Vec<u32> = Vec::new();
        for record in &self.records {
            if let Record::Started { ranks } = record {
                world_sizes.push(*ranks);
            }
        }
        let reason = match world_sizes[..] {
            [] => self.death("before MPI had started"),
            [size] if size == ranks => {
                if self.records.contains(&Record::Done) {
                    return None;
                }
                self.death("before the work was done")
            }
            [size, ..] => format!(
                "the launcher started {} of {}, not one of {ranks}: it belongs to another MPI than the kit",
                plural(world_sizes.len(), "job"),
                plural(size as usize, "rank")
            ),
        };
        Some(NoResult::Failed(reason))
    }

    /// The kind of the launch's failure. It has no meaning for a launch that did not fail.
    pub fn fault(&self) -> Fault {
        if self.records.contains(&Record::WrongData) {
            Fault::WrongData
        } else if self.ending == Ending::TimedOut && self.objection().is_none() {
            Fault::Timeout
        } else {
            Fault::Crash
        }
    }

    /// The skip of a launch that died while it tried out whether the MPI can do what it asks.
    pub fn failed_trial(&self) -> Option<NoResult> {
        let last_trial = self
            .records
            .iter()
            .rfind(|record| matches!(record, Record::Trial { .. }))?;
        let Record::Trial {
            reason: Some(reason),
        } = last_trial
        else {
            return None;
        };
        let death = self.death("during it");
        Some(NoResult::Skipped(format!("{reason}: {death}")))
    }

    /// How the launcher ended, and the line of its output that is most likely to say why.
    pub fn death(&self, when: &str) -> String {
        if self.ending == Ending::TimedOut {
            let mut reason = format!("timed out after {}, {when}", duration(self.timeout));
            let [out, err] = &self.before_deadline;
            if let Some(cause) = cause_of_hang(&out.text(), &err.text()) {
                reason += &format!("; its log says: {cause}");
            }
            return reason;
        }
        format!(
            "the launcher {} {when}{}",
            self.ending.describe(),
            self.quoted_cause()
        )
    }

    /// A colon and the line of output that is most likely to say why the launch failed, or nothing.
    pub fn quoted_cause(&self) -> String {
        match cause(&self.log.text(), &self.output) {
            Some(line) => format!(": {line}"),
            None => String::new(),
        }
    }

    /// What was odd about a launch that did complete.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        match self.ending {
            Ending::TimedOut => warnings.push(
                "the job hung in MPI_Finalize, after all work was done, and was ended".to_owned(),
            ),
            Ending::Exited(status) if !status.success() => {
                let ending = self.ending.describe();
                warnings.push(format!("the launcher {ending}, after all work was done"));
            }
            _ => {}
        }
        if self.log.dropped() > 0 {
            warnings.push(
                "the job flooded its output, which takes time; the log keeps the start and the end"
                    .to_owned(),
            );
        }
        warnings
    }
}
