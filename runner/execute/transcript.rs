//! Starting a launcher once, and what came of it.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::cause::{cause, cause_of_hang};
use crate::launcher::Invocation;
use crate::model::{Fault, NoResult};
use crate::process::{Ending, Guard, Log, Stream, Supervised, signal_group};
use crate::protocol::{FRAME, Reader, Record};
use crate::system;
use crate::text::units::{duration, plural};

/// The most of a program's output that is read for results.
const MAX_OUTPUT: usize = 64 << 20;

/// Runs a launcher to its end.
pub struct Start<'a> {
    pub guard: &'a Guard,
    /// In seconds.
    pub timeout: f64,
    /// How long the launcher may take to end, once the worker has had its last word.
    pub grace: Duration,
    /// For an existing program: where it runs. All that it prints is then kept.
    pub program_folder: Option<&'a Path>,
}

pub struct Transcript {
    pub records: Vec<Record>,
    /// Everything that is not a record.
    pub log: Log,
    /// A program's standard output and standard error, each whole.
    pub output: [String; 2],
    pub ending: Ending,
    pub seconds: f64,
    /// The seconds until the record `Started` arrived.
    pub started_after: Option<f64>,
    timeout: f64,
    /// Standard output and standard error until the deadline. What follows only answers our own signal.
    before_deadline: [Log; 2],
}

impl Start<'_> {
    pub fn run(&self, invocation: &Invocation) -> io::Result<Transcript> {
        self.run_with_input(invocation, Stdio::null())
    }

    /// `input` is the launcher's standard input, which it passes on to the job.
    pub fn run_with_input(&self, invocation: &Invocation, input: Stdio) -> io::Result<Transcript> {
        let mut command = invocation.command();
        if let Some(folder) = self.program_folder {
            command.current_dir(folder);
        }
        let (mut records, mut log, mut output) =
            (Vec::new(), Log::default(), [String::new(), String::new()]);
        let mut before_deadline = [Log::default(), Log::default()];
        let began = Instant::now();
        let reaper = system::Reaper::start();
        let launcher = Supervised::job(
            &mut command,
            input,
            Duration::from_secs_f64(self.timeout),
            self.guard,
        )?;
        let group = launcher.id();
        let (mut reader, mut is_over) = (Reader::default(), false);
        let mut started_after = None;
        let ending = launcher.wait(|stream, bytes| {
            let line = String::from_utf8_lossy(bytes);
            let is_ours = stream == Stream::Out && line.contains(FRAME);
            if is_ours && output[0].ends_with('\n') {
                // A record begins with a newline of its own, which may have cut one of a program's lines.
                output[0].pop();
            }
            let record = match reader.line(&line).filter(|_| is_ours) {
                None if is_ours => return None,
                Some(Ok(record)) => record,
                Some(Err(error)) => Record::Failed {
                    reason: format!("a record from the worker was garbled: {error}"),
                },
                None => {
                    if stream == Stream::Err || !line.trim().is_empty() {
                        log.push(bytes);
                    }
                    if began.elapsed().as_secs_f64() < self.timeout {
                        before_deadline[usize::from(stream == Stream::Err)].push(bytes);
                    }
                    let kept = &mut output[usize::from(stream == Stream::Err)];
                    if self.program_folder.is_some() && kept.len() <= MAX_OUTPUT {
                        *kept += &line;
                    }
                    return None;
                }
            };
            if matches!(record, Record::Started { .. }) {
                started_after.get_or_insert(began.elapsed().as_secs_f64());
            }
            let is_last = matches!(
                record,
                Record::Done | Record::Failed { .. } | Record::Skipped { .. }
            );
            records.push(record);
            (is_last && !std::mem::replace(&mut is_over, true)).then_some(self.grace)
        });
        let seconds = began.elapsed().as_secs_f64();
        // A wrapper script may have left something behind that would disturb the next launch.
        signal_group(group, libc::SIGKILL);
        drop(reaper);
        self.guard.watch(None);
        self.guard.sweep();
        if output.iter().any(|kept| kept.len() > MAX_OUTPUT) {
            records.push(Record::Failed {
                reason: "the program printed over 64 MiB".to_owned(),
            });
        }
        Ok(Transcript {
            records,
            log,
            output,
            ending: ending?,
            seconds,
            started_after,
            timeout: self.timeout,
            before_deadline,
        })
    }
}

impl Transcript {
    /// What the worker itself said against the launch.
    pub fn objection(&self) -> Option<NoResult> {
        let mut objection = None;
        for record in &self.records {
            match record {
                Record::Failed { reason } => return Some(NoResult::Failed(reason.clone())),
                Record::Skipped { reason } => {
                    objection = objection.or(Some(NoResult::Skipped(reason.clone())))
                }
                _ => {}
            }
        }
        objection
    }

    /// Why a job of this many ranks did not complete. A launcher's exit status proves nothing:
    /// one exits 0 after SIGTERM, and another MPI's exits 0 after starting unconnected ranks.
    pub fn no_result(&self, ranks: u32) -> Option<NoResult> {
        let worlds: Vec<u32> = self
            .records
            .iter()
            .filter_map(|record| {
                if let Record::Started { ranks } = record {
                    Some(*ranks)
                } else {
                    None
                }
            })
            .collect();
        self.objection().or_else(|| self.failed_trial()).or_else(|| match worlds[..] {
            [world] if world == ranks && self.records.contains(&Record::Done) => None,
            [] => Some(NoResult::Failed(self.death("before MPI had started"))),
            [world] if world == ranks => Some(NoResult::Failed(self.death("before the work was done"))),
            [world, ..] => Some(NoResult::Failed(format!(
                "the launcher started {} of {}, not one of {ranks}: it belongs to another MPI than the kit",
                plural(worlds.len(), "job"),
                plural(world as usize, "rank")
            ))),
        })
    }

    /// What kind of failure it is, if it is one.
    pub fn fault(&self) -> Fault {
        if self.records.contains(&Record::WrongData) {
            Fault::WrongData
        } else if self.ending == Ending::Overdue && self.objection().is_none() {
            Fault::Timeout
        } else {
            Fault::Crash
        }
    }

    /// The skip of a launch that died while it tried out whether the MPI can do what it asks.
    pub fn failed_trial(&self) -> Option<NoResult> {
        match self
            .records
            .iter()
            .rfind(|record| matches!(record, Record::Trial { .. }))?
        {
            Record::Trial {
                reason: Some(reason),
            } => Some(NoResult::Skipped(format!(
                "{reason}: {}",
                self.death("during it")
            ))),
            _ => None,
        }
    }

    /// How the launcher ended, and the line of its output that is most likely to say why.
    pub fn death(&self, when: &str) -> String {
        if self.ending == Ending::Overdue {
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

    /// That line after a colon, if there is one.
    pub fn quoted_cause(&self) -> String {
        cause(&self.log.text(), &self.output)
            .map(|line| format!(": {line}"))
            .unwrap_or_default()
    }

    /// What was odd about a launch that did complete.
    pub fn warnings(&self) -> Vec<String> {
        let ending = match self.ending {
            Ending::Overdue => Some(
                "the job hung in MPI_Finalize, after all work was done, and was ended".to_owned(),
            ),
            Ending::Exited(status) if !status.success() => Some(format!(
                "the launcher {}, after all work was done",
                self.ending.describe()
            )),
            _ => None,
        };
        let flood = (self.log.dropped() > 0).then(|| {
            "the job flooded its output, which takes time; the log keeps the start and the end"
                .to_owned()
        });
        ending.into_iter().chain(flood).collect()
    }
}
