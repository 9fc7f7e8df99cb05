//! `--check`: has a worker try a kernel against the plugin contract, and says what came of each rule.

use std::path::Path;
use std::time::Duration;

use miette::{Result, miette};

use crate::cli::{print, say};
use crate::execute::{self, Start, Transcript};
use crate::files::cannot;
use crate::hosts::Hosts;
use crate::kit::{LaunchOptions, Mpi};
use crate::model::{Exit, KernelInfo, NoResult};
use crate::process::Guard;
use crate::protocol::{Job, Observe, RankSetup, Record, Request, Sampling, Sizes};
use crate::suite::{LaunchTable, sizes};
use crate::text::units::{one_line, plural};

/// For one launch, in seconds.
const TIMEOUT: f64 = 60.0;

/// A rule, and why the kernel did not pass it.
type Ruling = (String, Option<NoResult>);

pub struct Checker {
    guard: Guard,
    hosts: Hosts,
    passed: usize,
    failed: usize,
}

impl Checker {
    pub fn new() -> Result<Checker> {
        Ok(Checker {
            guard: execute::guard()?,
            hosts: LaunchTable::default().hosts()?,
            passed: 0,
            failed: 0,
        })
    }

    pub fn check(&mut self, kernel: &KernelInfo, library: &Path, mpi: &Mpi) -> Result<()> {
        mpi.prepare()?;
        let mut job = job(kernel, library)?;
        let transcript = self.launch(mpi, &job, Request::Check)?;
        let mut rulings = rulings(&transcript, job.setting.ranks);
        let is_sound =
            |rulings: &[Ruling]| rulings.iter().all(|(_, no_result)| no_result.is_none());
        if let Some(level) = kernel.threaded.filter(|_| is_sound(&rulings)) {
            job.setting = RankSetup {
                threads: 2,
                thread_level: level.max(kernel.thread_level),
                ..job.setting
            };
            job.sizes = Sizes::new(&Vec::from_iter(job.sizes.iter().take(1)));
            job.work = self.work(mpi, kernel, &job)?;
            let no_result = self
                .launch(mpi, &job, Request::Measure)?
                .no_result(job.setting.ranks);
            rulings.push(("runs in two threads".to_owned(), no_result));
        }
        self.passed += usize::from(is_sound(&rulings));
        self.failed += usize::from(
            rulings
                .iter()
                .any(|(_, no_result)| matches!(no_result, Some(NoResult::Failed(_)))),
        );
        print(|out| {
            let ranks = plural(job.setting.ranks as usize, "rank");
            writeln!(
                out,
                "{}, on {ranks} under {}",
                kernel.name,
                mpi.flavour.about().name
            )?;
            rulings
                .iter()
                .try_for_each(|(rule, no_result)| match no_result {
                    None => writeln!(out, "  ok       {rule}"),
                    Some(NoResult::Skipped(reason)) => {
                        writeln!(out, "  skipped  {rule}: {}", one_line(reason))
                    }
                    Some(NoResult::Failed(reason)) => {
                        writeln!(out, "  FAILED   {rule}: {}", one_line(reason))
                    }
                })
        })
    }

    pub fn conclude(self) -> Exit {
        say(format_args!(
            "{} passed, {} failed",
            plural(self.passed, "kernel"),
            self.failed
        ));
        if self.failed == 0 && self.passed > 0 {
            Exit::Ok
        } else {
            Exit::CellFailed
        }
    }

    fn work(&self, mpi: &Mpi, kernel: &KernelInfo, job: &Job) -> Result<Option<u64>> {
        if !kernel.calibrates {
            return Ok(None);
        }
        let records = self.launch(mpi, job, Request::Calibrate)?.records;
        Ok(records.iter().find_map(|record| {
            if let Record::Calibrated { work } = record {
                Some(*work)
            } else {
                None
            }
        }))
    }

    fn launch(&self, mpi: &Mpi, job: &Job, request: fn(Job) -> Request) -> Result<Transcript> {
        let layout = self
            .hosts
            .layout(job.setting.ranks, None)
            .map_err(|reason| miette!("{reason}"))?;
        let ranks = LaunchOptions {
            layout,
            threads: job.setting.threads,
            ..LaunchOptions::default()
        };
        let mut invocation = mpi.launcher(&LaunchTable::default(), &self.hosts, &ranks);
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

/// Default parameters, two ranks if the kernel allows it, and three sizes across its own sweep.
fn job(kernel: &KernelInfo, library: &Path) -> Result<Job> {
    let sweep = sizes::sweep(kernel.default_sizes.as_deref().unwrap_or("0")).map_err(|fault| {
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

fn rulings(transcript: &Transcript, ranks: u32) -> Vec<Ruling> {
    let ruling = |record: &Record| match record {
        Record::Rule { rule, broken } => Some((rule.clone(), broken.clone().map(NoResult::Failed))),
        _ => None,
    };
    let mut rulings: Vec<Ruling> = transcript.records.iter().filter_map(ruling).collect();
    // Several ranks may report the one failure, and it also ends the launch.
    rulings.dedup_by(|next, first| next.0 == first.0);
    let ending = transcript.no_result(ranks);
    if rulings
        .iter()
        .all(|(_, no_result)| no_result.is_none() || *no_result != ending)
    {
        rulings.push(("runs to the end".to_owned(), ending));
    }
    rulings
}
