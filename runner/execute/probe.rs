//! Looking at other hosts before measuring on them, and when a launch on them has failed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use itertools::Itertools;
use miette::{Result, bail};

use super::advice;
use super::send::send;
use super::transcript::{Start, Transcript};
use super::waiting::with_progress;
use crate::files::cannot;
use crate::hosts::{Host, Hosts};
use crate::kit::{LaunchOptions, Mpi};
use crate::launcher::Invocation;
use crate::model::{HostInfo, NoResult};
use crate::plan::{LaunchSpec, Plan};
use crate::process::{Ending, Guard, ask, capture, interrupted};
use crate::protocol::{Record, Request};
use crate::suite::LaunchTable;
use crate::text::units::{duration, plural};

/// Its arguments are the request, our working folder, and a checksum and a path for each file that a host
/// must see, the worker first. A shell goes first because no launcher says clearly which host lacks what.
const SCRIPT: &str = r#"r=$1; w=$4; n=$(uname -n); [ -d "$2" ] || echo "mpitrial-elsewhere $n $2" >&2; shift 2; echo "mpitrial-here ${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${FLUX_TASK_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}} $n ${SLURMD_NODENAME:-$n}" >&2; while [ $# -gt 0 ]; do if [ -r "$2" ] && { [ "$1" = any ] || [ "$1" = "$(cksum <"$2" | tr -cd 0-9)" ]; } && { [ "$2" != "$w" ] || [ -x "$w" ]; }; then :; else echo "mpitrial-cannot-see $n $2" >&2; r=; fi; shift 2; done; [ -z "$r" ] || exec "$w" "$r""#;

const HERE: &str = "mpitrial-here";
const ELSEWHERE: &str = "mpitrial-elsewhere";
const UNSEEN: &str = "mpitrial-cannot-see";

/// What hosts need beside the worker.
#[derive(Default)]
struct Needs {
    /// These are sent where they are missing, or differ from ours.
    plugins: BTreeSet<PathBuf>,
    programs: BTreeSet<PathBuf>,
    /// How long they may take to answer, if not as long as usual.
    patience: Option<Duration>,
}

/// What one host said.
struct Answer {
    rank: usize,
    /// What Slurm calls it.
    node: String,
    lacks_our_folder: bool,
    info: HostInfo,
}

/// Fills in what the hosts have, and their names if Slurm had yet to pick them.
pub fn survey(hosts: &mut Hosts, launch: &LaunchTable, mpi: &Mpi, guard: &Guard) -> Result<()> {
    let mut answers = probe(hosts, launch, mpi, &Needs::default(), guard)?;
    if std::mem::take(&mut hosts.unnamed) {
        hosts.list = answers
            .iter()
            .map(|answer| Host {
                name: answer.node.clone(),
                slots: None,
            })
            .collect();
    }
    if hosts.lost.is_some() {
        // Launches on some of the hosts name them in this order, which a launcher that has its own keeps too.
        let both = std::mem::take(&mut hosts.list).into_iter().zip(answers);
        (hosts.list, answers) = both.sorted_by_key(|(_, answer)| answer.rank).unzip();
    }
    hosts.unshared = answers.iter().any(|answer| answer.lacks_our_folder);
    hosts.seen = answers.into_iter().map(|answer| answer.info).collect();
    hosts.probed = true;
    Ok(())
}

/// An error unless every host of the cell is up and sees the kit.
pub fn check_alive(plan: &Plan, spec: &LaunchSpec, guard: &Guard) -> Result<()> {
    probe(
        &spec.hosts,
        &plan.suite.launch,
        spec.mpi,
        &Needs::default(),
        guard,
    )
    .map(drop)
}

pub(super) fn all_answer(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    patience: Duration,
    guard: &Guard,
) -> bool {
    probe(
        hosts,
        launch,
        mpi,
        &Needs {
            patience: Some(patience),
            ..Needs::default()
        },
        guard,
    )
    .is_ok()
}

/// An error unless every host is up and sees every kit and plugin of the plan.
pub fn check_hosts(plan: &Plan, guard: &Guard) -> Result<()> {
    for mpi in plan.mpis().filter(|_| !plan.hosts.is_local()) {
        let cells = plan
            .runnable()
            .filter(|cell| *cell.settings.mpi.0 == mpi.name);
        let used: BTreeSet<_> = cells.map(|cell| &cell.kernel.name).collect();
        let kernels = plan.kernels().filter(|kernel| used.contains(&kernel.name));
        let mut needs = Needs::default();
        needs
            .plugins
            .extend(kernels.filter_map(|kernel| plan.resolver.file(kernel, mpi)));
        for program in plan
            .programs()
            .filter(|program| program.mpi.name == mpi.name)
        {
            needs.plugins.extend(
                program
                    .kit_libraries()
                    .map(|name| mpi.kit.folder.join(name)),
            );
            if let Some(build) = program.build()? {
                build.ensure(&plan.suite.folder, mpi)?;
                needs
                    .plugins
                    .extend(Some(build.out()).filter(|out| out.is_file()));
            }
            needs.programs.insert(program.file()?);
        }
        needs
            .programs
            .retain(|program| !needs.plugins.contains(program));
        probe(&plan.hosts, &plan.suite.launch, mpi, &needs, guard)?;
    }
    Ok(())
}

/// An answer for each of the hosts, in their order, once they have been sent what they lack.
fn probe(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    needs: &Needs,
    guard: &Guard,
) -> Result<Vec<Answer>> {
    mpi.prepare()?;
    if let Some(agent) = launch.agent(hosts).filter(|_| !launch.asks_for_hosts()) {
        check_ssh(&hosts.list, &agent, &[])?;
    }
    // A host that has restarted has lost what it was sent.
    let sent = Vec::from_iter(
        mpi.kit
            .sent
            .lock()
            .expect("nothing panics with the lock")
            .keys()
            .cloned(),
    );
    let worker = mpi.kit.worker();
    let others = BTreeSet::from_iter(
        needs
            .plugins
            .iter()
            .chain(&sent)
            .filter(|file| **file != worker),
    );
    let others = Vec::from_iter(others);
    let ours = Vec::from_iter([&worker].into_iter().chain(others.iter().copied()));
    let look = |hosts: &Hosts| {
        let invocation = invocation(
            hosts,
            launch,
            mpi,
            &others,
            &Vec::from_iter(&needs.programs),
        );
        let timeout = needs
            .patience
            .map_or(60.0, |patience| patience.as_secs_f64())
            + hosts.list.len() as f64 / 10.0;
        let start = Start {
            guard,
            timeout,
            grace: Duration::from_secs(5),
            program_folder: None,
        };
        let count = plural(hosts.list.len(), "host");
        let message = || {
            format!(
                "waiting up to {} for a job on {count} to answer",
                duration(timeout)
            )
        };
        with_progress(message, || start.run(&invocation))
            .map_err(cannot("start", &invocation.program))
    };

    let transcript = look(hosts)?;
    let log = transcript.log.unmasked();
    let is_unseen = |file: &&PathBuf| {
        said(&log, UNSEEN).any(|(_, path)| mpi.kit.on_hosts(file) == Path::new(path))
    };
    let unseen = Vec::from_iter(ours.iter().copied().filter(is_unseen));
    if unseen.is_empty() {
        return answers(&transcript, hosts, launch);
    }
    let mut hosts = hosts.clone();
    if std::mem::take(&mut hosts.unnamed) {
        // Another step might be given other nodes.
        let nodes = said(&log, HERE).filter_map(|(_, names)| Some(names.split_once(' ')?.1));
        hosts.list = BTreeSet::from_iter(nodes)
            .into_iter()
            .map(|name| Host {
                name: name.into(),
                slots: None,
            })
            .collect();
    }
    send(&unseen, &hosts, launch, mpi)?;
    answers(&look(&hosts)?, &hosts, launch)
}

/// One rank on each host, which checks that it sees the worker and these files, and then runs the worker.
pub(super) fn invocation(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    plugins: &[&PathBuf],
    programs: &[&PathBuf],
) -> Invocation {
    let layout = vec![1; hosts.list.len()];
    let options = LaunchOptions {
        layout,
        anywhere: true,
        probe: true,
        ..LaunchOptions::default()
    };
    let mut invocation = mpi.launcher(launch, hosts, &options);
    invocation
        .args(["/bin/sh", "-c", SCRIPT, "probe"])
        .args(Request::Probe.to_args());
    invocation.args([std::env::current_dir()
        .unwrap_or("/".into())
        .display()
        .to_string()]);
    for file in [&mpi.kit.worker()].iter().chain(plugins) {
        invocation.args([checksum(file), mpi.kit.on_hosts(file).display().to_string()]);
    }
    invocation.args(
        programs
            .iter()
            .flat_map(|file| ["any".to_owned(), file.display().to_string()]),
    );
    invocation
}

/// POSIX's, which every host can compute, as the digits of its sum and its length.
fn checksum(file: &Path) -> String {
    let printed = ask(Command::new("/bin/sh")
        .args(["-c", r#"cksum <"$0""#])
        .arg(file));
    printed.map_or("any".to_owned(), |printed| {
        printed.replace(|c: char| !c.is_ascii_digit(), "")
    })
}

/// The first word and the rest of each line that the script printed with this marker.
fn said<'a>(log: &'a str, marker: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    log.lines()
        .filter_map(move |line| line.split_once(marker)?.1.trim().split_once(' '))
}

fn answers(transcript: &Transcript, hosts: &Hosts, launch: &LaunchTable) -> Result<Vec<Answer>> {
    let log = transcript.log.unmasked();
    let unseen = said(&log, UNSEEN).map(|(host, file)| format!("{host} cannot see {file}"));
    if let Some(unseen) = listed(BTreeSet::from_iter(unseen)) {
        bail!(
            help = "put it on a file system that all hosts share",
            "{unseen}"
        );
    }
    if let Some(NoResult::Failed(reason)) = transcript.objection() {
        bail!("cannot look at the hosts: {reason}");
    }
    let present: Vec<_> = said(&log, HERE)
        .filter_map(|(rank, names)| Some((rank, names.split_once(' ')?)))
        .collect();
    let answers = transcript.records.iter().filter_map(|record| {
        let Record::Host(info) = record else {
            return None;
        };
        let entry = present.iter().find(|(_, (name, _))| *name == info.name);
        let rank = entry
            .and_then(|(rank, _)| rank.parse().ok())
            .unwrap_or(usize::MAX);
        Some(Answer {
            rank,
            node: entry.map_or(&*info.name, |(_, (_, node))| node).to_owned(),
            lacks_our_folder: said(&log, ELSEWHERE).any(|(name, _)| name == info.name),
            info: info.clone(),
        })
    });
    in_order(hosts, answers.collect()).or_else(|silent| {
        if let Some((ssh, options)) = agent(hosts, launch).filter(|_| launch.agent(hosts).is_none())
        {
            check_ssh(&hosts.list, &ssh, options)?;
        }
        let (death, tail) = (
            transcript.death("while looking at the hosts"),
            transcript.log.tail(12),
        );
        let death = advice::explained(&death, &log, &[], "", "");
        let tail: Vec<&str> = tail.lines().filter(|line| !line.contains(HERE)).collect();
        bail!("no answer from {silent}: {death}\n{}", tail.join("\n"))
    })
}

/// The error names the hosts that did not answer.
fn in_order(hosts: &Hosts, mut answers: Vec<Answer>) -> Result<Vec<Answer>, String> {
    let short = |name: &str| {
        name.rsplit('@')
            .next()
            .unwrap_or(name)
            .split('.')
            .next()
            .unwrap_or(name)
            .to_lowercase()
    };
    // An answer from `node.west` is not that of `node.east`, if both are listed.
    let is_alias = |name: &str, host: &Host| {
        short(name) == short(&host.name)
            && !hosts
                .list
                .iter()
                .any(|other| other.name.eq_ignore_ascii_case(name))
    };
    answers.sort_by_key(|answer| answer.rank);
    let mut by_name = |host: &Host| {
        let exact = answers
            .iter()
            .position(|answer| answer.info.name.eq_ignore_ascii_case(&host.name));
        let place = exact.or_else(|| {
            answers
                .iter()
                .position(|answer| is_alias(&answer.info.name, host))
        });
        place
            .filter(|_| !hosts.unnamed)
            .map(|place| answers.remove(place))
    };
    let named: Vec<Option<Answer>> = hosts.list.iter().map(&mut by_name).collect();
    let silent = hosts
        .list
        .iter()
        .zip(&named)
        .filter(|(_, answer)| answer.is_none());
    let silent: Vec<&str> = silent.map(|(host, _)| host.name.as_str()).collect();
    if answers.len() < silent.len() {
        return Err(if hosts.unnamed {
            "the nodes that the launcher was to pick".into()
        } else {
            silent.join(", ")
        });
    }
    // A host that calls itself something else than we do is known by its rank.
    let mut others = answers.into_iter();
    Ok(named
        .into_iter()
        .filter_map(|answer| answer.or_else(|| others.next()))
        .collect())
}

/// Tries the agent on each host. When one is down, Open MPI gives up on all, and MPICH waits for ever.
fn check_ssh(hosts: &[Host], agent: &Path, options: &[&str]) -> Result<()> {
    let fault = |host: &Host| {
        let cause = agent_fault(host, agent, options, Duration::from_secs(30))?;
        Some(format!("cannot reach {}: {cause}", host.name))
    };
    if let Some(faults) = on_each(hosts, fault) {
        bail!(
            help =
                "each host must let the agent in without a password; bring it up or leave it out",
            "{faults}"
        );
    }
    Ok(())
}

/// The program by which the launcher reaches the hosts, with its options, if that is known.
pub(super) fn agent(
    hosts: &Hosts,
    launch: &LaunchTable,
) -> Option<(PathBuf, &'static [&'static str])> {
    match launch.agent(hosts) {
        Some(agent) => (!launch.asks_for_hosts()).then_some((agent, &[])),
        None if hosts.allocation.is_none() && launch.launcher.is_none() => {
            Some(("ssh".into(), &["-o", "BatchMode=yes"]))
        }
        None => None,
    }
}

pub(super) fn agent_fault(
    host: &Host,
    agent: &Path,
    options: &[&str],
    patience: Duration,
) -> Option<String> {
    if is_here(&host.name) {
        return None;
    }
    Some(
        match capture(
            Command::new(agent).args(options).args([&host.name, "true"]),
            patience,
        ) {
            Ok(answer) if answer.ending.success() => return None,
            Ok(answer) if answer.ending == Ending::Overdue => {
                format!("no answer in {} s", patience.as_secs())
            }
            Ok(answer) => {
                format!(
                    "{} {}: {}",
                    agent.display(),
                    answer.ending.describe(),
                    answer.stderr.tail(1).trim()
                )
            }
            Err(error) => format!("cannot start {}: {error}", agent.display()),
        },
    )
}

/// Launchers need no agent for the host that they run on.
pub fn is_here(name: &str) -> bool {
    let own = crate::system::host_name();
    if name.contains('.') && own.contains('.') {
        return name.eq_ignore_ascii_case(&own);
    }
    name == "localhost" || name.split('.').next() == own.split('.').next()
}

/// Does something for many hosts at once, and lists the faults of the first batch that has any.
pub(super) fn on_each(
    hosts: &[Host],
    fault: impl Fn(&Host) -> Option<String> + Sync,
) -> Option<String> {
    at_once(hosts, &fault).find_map(|faults| listed(faults.into_iter().collect()))
}

/// What each batch of hosts gave.
pub(super) fn at_once<T: Send>(
    hosts: &[Host],
    work: &(impl Fn(&Host) -> Option<T> + Sync),
) -> impl Iterator<Item = Vec<T>> {
    const AT_ONCE: usize = 64;
    let done = AtomicUsize::new(0);
    hosts
        .chunks(AT_ONCE)
        .take_while(|_| interrupted().is_none())
        .map(move |batch| {
            let message = || {
                let done = done.load(Ordering::Relaxed);
                format!(
                    "waiting for hosts to answer: {done} of {} tried",
                    hosts.len()
                )
            };
            with_progress(message, || side_by_side(batch, work, &done))
        })
}

/// Gives each host a thread, and counts those that are `done`.
fn side_by_side<T: Send>(
    hosts: &[Host],
    work: &(impl Fn(&Host) -> Option<T> + Sync),
    done: &AtomicUsize,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for host in hosts {
            threads.push(scope.spawn(move || {
                let result = work(host);
                done.fetch_add(1, Ordering::Relaxed);
                result
            }));
        }
        threads
            .into_iter()
            .filter_map(|thread| thread.join().ok()?)
            .collect()
    })
}

/// The first few, a line each; none if there are none.
fn listed(faults: BTreeSet<String>) -> Option<String> {
    const SHOWN: usize = 10;
    let more = (faults.len() > SHOWN).then(|| format!("and {} more", faults.len() - SHOWN));
    faults
        .into_iter()
        .take(SHOWN)
        .chain(more)
        .reduce(|text, line| text + "\n" + &line)
}
