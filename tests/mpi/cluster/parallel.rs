//! Real launches side by side: on eight namespace hosts, and by the hundred on made-up ones.

use itertools::Itertools;
use mpitrial::model::Fault;

use super::*;

/// The suite has a folder to itself, since programs share a folder only while nothing in it changes.
const RUN: &str = "mpitrial run suite/suite.toml --out out";
const RUN_BY_AGENT: &str = "mpitrial run suite/suite.toml --out out --set launch.agent=$AGENT";
const HOSTS: &str =
    "[launch]\nparallel = true\nhosts = ['n1', 'n2', 'n3', 'n4', 'n5', 'n6', 'n7', 'n8']\n";

/// A suite without its `[launch]`, whose program is the script `app` on one host. More keys of the
/// matrix may follow.
fn app_suite(mpi: &str, rounds: u32) -> String {
    format!(
        "[measure]\nrounds = {rounds}\n\
         [plugin.app]\ncommand = ['./app']\npreload = false\n\
         [matrix]\nkernel = 'app'\nmpi = '{mpi}'\nranks = 1\naffinity = 'none'\n"
    )
}

fn good_launches(run: &Run) -> Vec<&Launch> {
    let launches = run.launches.iter();
    launches.filter(|one| one.no_result.is_none()).collect()
}

/// The pairs of launches that ran at the same time.
fn overlapping<'a>(launches: &[&'a Launch]) -> Vec<(&'a Launch, &'a Launch)> {
    let end = |launch: &Launch| launch.started + launch.seconds;
    let pairs = launches.iter().copied().tuple_combinations();
    pairs
        .filter(|(one, other): &(&Launch, &Launch)| {
            one.started < end(other) && other.started < end(one)
        })
        .collect()
}

impl Cluster {
    /// Runs barriers on one host and on two, and holds each launch to the hosts that it was given.
    #[track_caller]
    fn assert_launches_keep_to_their_hosts(&self, mpi: &str, launch: &str, command: &str) {
        let suite = format!(
            "{launch}[defaults]\naffinity = 'none'\ntransport = 'tcp:eth0'\n\
             [measure]\nrounds = 8\nmin_samples = 3\nmax_samples = 3\nwarmup = 1\n\
             [matrix]\nkernel = 'barrier'\nmpi = '{mpi}'\nranks = [1, 2]\nranks_per_host = 1\n"
        );
        self.sandbox.write("suite/suite.toml", suite);
        self.shell(&format!("rm -rf out && {command}")).exits(0);
        let run = self.stored();
        let launches = good_launches(&run);
        let set_aside = run.launches.iter().filter(|one| one.is_set_aside).count();
        assert_eq!((launches.len(), run.launches.len()), (16, 16 + set_aside));
        for launch in &launches {
            let ranks = &launch.observed.as_ref().unwrap().ranks;
            let ran_on = ranks.iter().map(|rank| &rank.host).collect_vec();
            assert_eq!(ran_on, launch.hosts.iter().collect_vec());
            assert!(!launch.is_contradicted(), "{launch:#?}");
        }
        let pairs = overlapping(&run.launches.iter().collect_vec());
        assert!(pairs.len() >= 4, "{} pairs overlapped", pairs.len());
        for (one, other) in pairs {
            assert!(!one.hosts.iter().any(|host| other.hosts.contains(host)));
        }
        let used = launches.iter().flat_map(|launch| &launch.hosts);
        assert_eq!(used.unique().count(), 8);
    }

    /// Writes a suite, and the shell text of its program.
    fn app(&self, suite: &str, script: &str) {
        self.sandbox.write("suite/suite.toml", suite);
        self.sandbox.script("suite/app", script);
    }
}

#[test]
#[ignore = "launches on eight hosts"]
fn under_mpiexec_each_launch_has_the_hosts_that_it_was_given_to_itself() {
    let Some(cluster) = Cluster::of(8, 120) else {
        return;
    };
    for mpi in MPIS {
        cluster.assert_launches_keep_to_their_hosts(mpi, HOSTS, RUN_BY_AGENT);
    }
}

#[test]
#[ignore = "starts Slurm"]
fn under_slurm_each_launch_has_the_nodes_that_it_was_given_to_itself() {
    let Some(cluster) = Cluster::with_slurm_on(8, 120) else {
        return;
    };
    for (launcher, mpi) in [
        ("srun", "mpich"),
        ("mpiexec", "mpich"),
        ("mpiexec", "openmpi"),
    ] {
        let launch = format!("[launch]\nparallel = true\nlauncher = '{launcher}'\n");
        let command = format!("salloc --nodes=8 --exclusive {RUN}");
        cluster.assert_launches_keep_to_their_hosts(mpi, &launch, &command);
    }
}

#[test]
#[ignore = "launches on eight hosts"]
fn other_hosts_take_the_launches_of_one_that_dies() {
    let Some(cluster) = Cluster::of(8, 120) else {
        return;
    };
    let dies = "[ $(hostname) != n2 ] || { mv ../rig/n2.pid ../died; exit 1; }";
    cluster.app(&(app_suite("mpich", 16) + HOSTS), dies);
    cluster.shell(RUN_BY_AGENT).exits(0).says("n2 is left out");
    let run = cluster.stored();
    assert_eq!(good_launches(&run).len(), 16);
    let on_n2 = run.launches.iter().filter(|one| one.hosts == ["n2"]);
    assert_eq!(
        on_n2.map(|one| one.fault).collect_vec(),
        [Some(Fault::Machine)]
    );
}

#[test]
#[ignore = "launches on eight hosts"]
fn a_signal_ends_all_jobs_and_the_run_can_be_resumed() {
    let Some(cluster) = Cluster::of(8, 120) else {
        return;
    };
    // The first launches succeed, and later ones hang while the file `hold` is there.
    let script = "mkdir ../first-$(hostname) || [ ! -e ../hold ] || exec ../napping 600";
    cluster.app(&(app_suite("mpich", 24) + HOSTS), script);
    cluster
        .shell("cp /bin/sleep napping && touch hold")
        .exits(0);
    let living = "ps -eo stat=,comm= | grep -v ^Z | grep";
    let mut command = RUN_BY_AGENT;
    for (signal, code) in [("INT", 130), ("KILL", 137)] {
        let all_hang = format!("until [ $({living} -c napping) = 8 ]; do sleep 0.05; done");
        let text = format!("{command} & {all_hang}; kill -s {signal} $!; wait $!");
        cluster.shell(&text).exits(code);
        cluster.until(&format!(
            "! {living} -E 'napping|mpi|hydra' && [ -z \"$(ls /dev/shm)\" ]"
        ));
        assert_eq!(cluster.stored().launches.len(), 8);
        command = "mpitrial run --resume out";
    }
    cluster.shell(&format!("rm hold && {command}")).exits(0);
    let run = cluster.stored();
    let rounds = good_launches(&run).into_iter().map(|launch| launch.round);
    assert_eq!(rounds.sorted().collect_vec(), (1..=24).collect_vec());
}

#[test]
#[ignore = "launches on eight hosts"]
fn the_value_of_an_axis_is_in_force_for_all_that_runs_at_once() {
    let Some(cluster) = Cluster::of(8, 120) else {
        return;
    };
    let mut suite =
        app_suite("mpich", 1) + "axis.mode = ['a', 'b']\nenv.COPY = [1, 2, 3, 4, 5, 6, 7, 8]\n";
    for value in ["a", "b"] {
        suite += &format!(
            "[axis.mode.{value}]\nenv.WANTED = '{value}'\nbefore = 'mkdir ../on-{value}'\nafter = 'rmdir ../on-{value}'\n"
        );
    }
    let is_in_force = "[ \"$(echo ../on-*)\" = ../on-$WANTED ]";
    cluster.app(
        &(suite + HOSTS),
        &format!("{is_in_force} && sleep 0.3 && {is_in_force}"),
    );
    cluster
        .shell(&format!("{RUN_BY_AGENT} && ! ls -d on-*"))
        .exits(0);
    let run = cluster.stored();
    let launches = good_launches(&run);
    assert_eq!((launches.len(), run.launches.len()), (16, 16));
    assert!(!overlapping(&launches).is_empty());
}

#[test]
#[ignore = "launches on eight hosts"]
fn no_launch_is_credited_with_a_file_that_another_wrote() {
    let Some(cluster) = Cluster::of(8, 120) else {
        return;
    };
    // Each host reports its own number, by way of a scratch file.
    let script = "hostname >scratch; sleep 0.2; echo \"took $(tr -d n <scratch)\"; rm -f scratch";
    let in_place =
        app_suite("mpich", 8).replace("preload", "pattern = 'took (.+)'\nunit = 's'\npreload");
    let fresh = in_place.replace("preload", "output = 'result'\npreload");
    for (suite, script, takes_turns) in [
        (in_place, script.to_owned(), true),
        (fresh, format!("{{ {script}; }} >result"), false),
    ] {
        cluster.app(&(suite + HOSTS), &script);
        let outcome = cluster
            .shell(&format!("rm -rf out && {RUN_BY_AGENT}"))
            .exits(0);
        assert_eq!(outcome.stderr.contains("take turns"), takes_turns);
        let run = cluster.stored();
        let launches = good_launches(&run);
        assert_eq!((launches.len(), run.launches.len()), (8, 8));
        assert_eq!(overlapping(&launches).is_empty(), takes_turns);
        for launch in launches {
            let number = launch.sizes[0].series[0].samples[0];
            assert_eq!(launch.hosts, [format!("n{number}")]);
        }
    }
}

/// Each job waits until the test opens a gate, and fails unless it has the user's limit of descriptors.
#[test]
#[ignore = "starts a thousand processes"]
fn five_hundred_and_twelve_jobs_run_at_once_under_a_limit_of_1024_descriptors() {
    let Some(cluster) = Cluster::of(0, 120) else {
        return;
    };
    let job = "[ $(ulimit -Sn) = 1024 ] && echo >>../arrived && exec flock --shared ../gate true";
    let launch = made_up::launch_table(&cluster.sandbox, 1024, job);
    cluster.app(&(app_suite("mpich", 512) + &launch), "false");
    let text = format!(
        "ulimit -Sn 1024 && : >arrived && exec 9>gate && flock 9 || exit
         {RUN} 9>&- &
         until [ $(wc -l <arrived) = 512 ]; do sleep 0.1; done
         flock --unlock 9; wait $!"
    );
    cluster.shell(&text).exits(0);
    let run = cluster.stored();
    assert_eq!((good_launches(&run).len(), run.launches.len()), (512, 512));
}

/// Each job leaves a daemon behind. It fails if the one before on its host still lives, or its own is ended early.
#[test]
#[ignore = "needs namespaces"]
fn what_a_job_leaves_is_ended_before_its_hosts_next_job_and_not_by_a_neighbour() {
    let Some(cluster) = Cluster::of(0, 120) else {
        return;
    };
    let job = "[ -e ../$1.pid ] && kill -0 $(cat ../$1.pid) && exit 1
               (setsid sleep 600 >/dev/null 2>&1 & echo $! >../$1.pid)
               (env -i setsid /bin/sleep 600 >/dev/null 2>&1 & echo $! >../$1.unmarked)
               sleep 0.${1#m}
               kill -0 $(cat ../$1.pid) && kill -0 $(cat ../$1.unmarked)";
    let launch = made_up::launch_table(&cluster.sandbox, 4, job);
    cluster.app(&(app_suite("mpich", 12) + &launch), "false");
    cluster
        .shell(&format!("{RUN} && ! pgrep -x sleep"))
        .exits(0);
    let run = cluster.stored();
    let launches = good_launches(&run);
    assert_eq!((launches.len(), run.launches.len()), (12, 12));
    assert!(!overlapping(&launches).is_empty());
}
