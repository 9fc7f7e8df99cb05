//! `mpitrial kernels --check`: has a worker try a kernel against the plugin contract, and says what
//! came of each rule.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use miette::{Result, miette};

use crate::base::files::cannot;
use crate::base::process::Guard;
use crate::base::text::units::{one_line, plural};
use crate::engine::execute::{self, Start, Transcript};
use crate::model::protocol::{Job, Observe, RankSetup, Record, Request, Sampling, Sizes};
use crate::model::{Exit, KernelInfo, NoResult};
use crate::present::terminal::{print, say};
use crate::site::hosts::Hosts;
use crate::site::kit::{LaunchOptions, Mpi};
use crate::site::tables::LaunchTable;
use crate::suite::sizes;

/// The timeout of one launch, in seconds.
const TIMEOUT: f64 = 60.0;

/// What came of one rule of the contract.
struct Ruling {
    rule: String,
    /// Why the kernel did not pass the rule, or `None` if it did.
    no_result: Option<NoResult>,
}

impl Ruling {
    fn has_passed(&self) -> bool {
        self.no_result.is_none()
    }

    fn has_failed(&self) -> bool {
        matches!(self.no_result, Some(NoResult::Failed(_)))
    }
}

/// Checks kernels one by one, and counts how many pass and fail.
pub struct Checker {
    guard: Guard,
    launch: LaunchTable,
    hosts: Hosts,
    passed: usize,
    failed: usize,
}

impl Checker {
    pub fn new(launch: &LaunchTable) -> Result<Checker> {
        Ok(Checker {
            guard: execute::guard()?,
            launch: launch.clone(),
            hosts: launch.hosts()?,
            passed: 0,
            failed: 0,
        })
    }

    /// Checks a kernel of the plugin in `library`, and prints a line for each rule.
    pub fn check(&mut self, kernel: &KernelInfo, library: &Path, mpi: &Mpi) -> Result<()> {
        mpi.prepare()?;
        let mut job = job(kernel, library)?;
        let transcript = self.launch(mpi, &job, Request::Check)?;
        let mut rulings = rulings(&transcript, job.setting.ranks);
        if let Some(level) = kernel.threaded
            && rulings.iter().all(Ruling::has_passed)
        {
            job.setting.threads = 2;
            job.setting.thread_level = level.max(kernel.thread_level);
            let first_size = Vec::from_iter(job.sizes.iter().take(1));
            job.sizes = Sizes::new(&first_size);
            job.work = self.calibrate(mpi, kernel, &job)?;
            let transcript = self.launch(mpi, &job, Request::Measure)?;
            rulings.push(Ruling {
                rule: "runs in two threads".to_owned(),
                no_result: transcript.no_result(job.setting.ranks),
            });
        }
        if rulings.iter().all(Ruling::has_passed) {
            self.passed += 1;
        } else if rulings.iter().any(Ruling::has_failed) {
            self.failed += 1;
        }
        print(|out| {
            let ranks = plural(job.setting.ranks as usize, "rank");
            let mpi_name = mpi.flavour.about().name;
            writeln!(out, "{}, on {ranks} under {mpi_name}", kernel.name)?;
            write_rulings(out, &rulings)
        })
    }

    /// Says how many kernels passed and failed. The outcome is good if some passed and none failed.
    pub fn conclude(self) -> Exit {
        let passed = plural(self.passed, "kernel");
        say(format_args!("{passed} passed, {} failed", self.failed));
        if self.failed == 0 && self.passed > 0 {
            Exit::Ok
        } else {
            Exit::CellFailed
        }
    }

    /// The amount of work for a job, if its kernel calibrates.
    fn calibrate(&self, mpi: &Mpi, kernel: &KernelInfo, job: &Job) -> Result<Option<u64>> {
        if !kernel.calibrates {
            return Ok(None);
        }
        let transcript = self.launch(mpi, job, Request::Calibrate)?;
        for record in &transcript.records {
            if let Record::Calibrated { work } = record {
                return Ok(Some(*work));
            }
        }
        Ok(None)
    }

    /// Launches workers that do `job` as the kind of request that `request` makes of it.
    fn launch(&self, mpi: &Mpi, job: &Job, request: fn(Job) -> Request) -> Result<Transcript> {
        let ranks_by_host = self
            .hosts
            .distribute_ranks(job.setting.ranks, None)
            .map_err(|reason| miette!("{reason}"))?;
        let ranks = LaunchOptions {
            ranks_by_host,
            threads: job.setting.threads,
            ..LaunchOptions::default()
        };
        let mut invocation = mpi.launcher(&self.launch, &self.hosts, &ranks);
        invocation.args([mpi.kit.worker().display().to_string()]);
        invocation.args(request(job.clone()).to_args());
        let grace = Duration::from_secs(2);
        let start = Start {
            guard: &self.guard,
            timeout: TIMEOUT,
            grace,
            program_folder: None,
        };
        start
            .run(&invocation)
            .map_err(cannot("start", &invocation.program))
    }
}

fn write_rulings(out: &mut dyn Write, rulings: &[Ruling]) -> io::Result<()> {
    for Ruling { rule, no_result } in rulings {
        match no_result {
            None => writeln!(out, "  ok       {rule}")?,
            Some(NoResult::Skipped(reason)) => {
                writeln!(out, "  skipped  {rule}: {}", one_line(reason))?
            }
            Some(NoResult::Failed(reason)) => {
                writeln!(out, "  FAILED   {rule}: {}", one_line(reason))?
            }
        }
    }
    Ok(())
}

/// The job that a kernel is checked with: its default parameters, two ranks unless it asks for
/// another number, and three sizes across its own sweep.
fn job(kernel: &KernelInfo, library: &Path) -> Result<Job> {
    let default_sizes = kernel.default_sizes.as_deref().unwrap_or("0");
    let sweep = sizes::sweep(default_sizes).map_err(|fault| {
        miette!(
            "{}: the default sizes of {}: {fault}",
            library.display(),
            kernel.name
        )
    })?;
    let picks = [sweep.first(), sweep.get(sweep.len() / 2), sweep.last()];
    let mut sizes: Vec<u64> = picks.into_iter().flatten().copied().collect();
    sizes.dedup();
    let ranks = kernel
        .default_ranks
        .unwrap_or(0)
        .max(kernel.min_ranks)
        .max(2)
        .min(kernel.max_ranks.unwrap_or(u32::MAX));
    Ok(Job {
        plugin: library.to_owned(),
        kernel: kernel.name.clone(),
        setting: RankSetup {
            ranks,
            threads: 1,
            thread_level: kernel.thread_level,
            timeout: TIMEOUT,
            ..RankSetup::default()
        },
        sizes: Sizes::new(&sizes),
        sampling: Sampling {
            min_samples: 3,
            max_samples: 3,
            ..Sampling::default()
        },
        observe: Observe {
            evidence: false,
            ..Observe::default()
        },
        ..Job::default()
    })
}

/// The rulings that the workers reported, and one on how the launch ended.
fn rulings(transcript: &Transcript, ranks: u32) -> Vec<Ruling> {
    let mut rulings = Vec::new();
    for record in &transcript.records {
        if let Record::Rule { rule, broken } = record {
            rulings.push(Ruling {
                rule: rule.clone(),
                no_result: broken.clone().map(NoResult::Failed),
            });
        }
    }
    // Several ranks may report the same failure.
    rulings.dedup_by(|next, first| next.rule == first.rule);
    // A broken rule also ends the launch, which is not reported a second time.
    let ending = transcript.no_result(ranks);
    let is_reported = ending.is_some() && rulings.iter().any(|ruling| ruling.no_result == ending);
    if !is_reported {
        rulings.push(Ruling {
            rule: "runs to the end".to_owned(),
            no_result: ending,
        });
    }
    rulings
}
