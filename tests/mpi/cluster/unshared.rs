//! Hosts that see neither the cache nor the folder that the run starts in.

use super::*;

/// A cluster whose `n1` and `n2` have empty temporary folders of their own, and `n2` a `/tmp` that is
/// `noexec`. The run starts in `work`.
fn unshared(cluster: Cluster, matrix: &str) -> Cluster {
    cluster.sandbox.write(
        "work/own.c",
        include_str!("../../../plugins/example-c/ring.c"),
    );
    cluster.suite(&format!(
        "[plugin.own]\nsource = 'work/own.c'\n[matrix]\nranks = 2\nranks_per_host = 1\n{matrix}"
    ));
    for (host, options) in [("n1", "exec"), ("n2", "noexec")] {
        let hide = format!(
            "mkdir /run/rig; mount --rbind $PWD/rig /run/rig; mount -t tmpfs none $MPITRIAL_CACHE; \
             mount -t tmpfs -o {options} none /tmp; mount -t tmpfs none /var/tmp; \
             mkdir -p $PWD/rig; mount --rbind /run/rig $PWD/rig"
        );
        cluster
            .shell(&format!("$AGENT {host} \"set -e; {hide}\""))
            .exits(0);
    }
    cluster
}

const RUN: &str = "mpitrial run ../suite.toml --out ../out";

#[test]
#[ignore = "makes many launches"]
fn hosts_that_share_no_folder_are_sent_the_kit_and_the_plugins() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let cluster = unshared(
        cluster,
        "kernel = ['pingpong', 'own/ring']\nmpi = ['openmpi', 'mpich']",
    );
    let run = || {
        cluster.shell(&format!(
            "rm -rf out; cd work; {RUN} --set launch.agent=$AGENT --set launch.hosts=n1,n2"
        ))
    };
    run().exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"; 4]);
    let command = cluster.stored().header.cells[0].command.clone().unwrap();
    assert!(command.contains(" /var/tmp/mpitrial-0/sent/"), "{command}");

    cluster
        .shell("$AGENT n2 'mount -o remount,ro /var/tmp; mount -o remount,noexec /dev/shm'")
        .exits(0);
    run()
        .exits(2)
        .says("cannot be sent")
        .says("n2: ")
        .says("is mounted noexec")
        .says("Read-only");
    assert!(!cluster.sandbox.path("out").exists());
}

#[test]
fn a_built_program_and_the_libraries_that_observe_it_are_sent_too() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let plugin = "[plugin.app]\nbuild = '{mpicc} work/known.c -o {out}'\ncommand = ['{out}']";
    let cluster = unshared(
        cluster,
        &format!("kernel = 'app'\nmpi = ['openmpi', 'mpich']\nmeasure.profile = true\n{plugin}"),
    );
    cluster
        .sandbox
        .write("work/known.c", include_str!("../programs/known.c"));
    cluster
        .shell(&format!(
            "cd work; {RUN} --set launch.agent=$AGENT --set launch.hosts=n1,n2"
        ))
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"; 2]);
    assert!(
        cluster.stored().launches.iter().all(|launch| !launch
            .observed
            .as_ref()
            .unwrap()
            .calls
            .is_empty())
    );
}

/// Writes the files of a program, and returns its table. Each of its ranks fails unless it is in a
/// new folder with its template and its input. `writes` says where its result goes.
fn reader_of_files(cluster: &Cluster, folder: &str, writes: &str) -> String {
    cluster.sandbox.write(&format!("{folder}deck"), "{ranks}");
    cluster.sandbox.write(&format!("{folder}in/data"), "5");
    let script =
        "grep -qx 2 deck && grep -qx 5 in/data && mkdir $(uname -n) && echo took 7 | tee result";
    format!(
        "[plugin.app]\ncommand = ['sh', '-c', '{script}']\ntemplates = ['deck']\ninputs = ['in']\n\
         pattern = 'took (7)'\nunit = 's'\npreload = false\n{writes}"
    )
}

#[test]
fn a_host_with_its_own_folder_at_the_suites_path_gets_a_programs_templates_and_inputs() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let app = reader_of_files(&cluster, "own/", "output = 'result'");
    cluster.suite(&format!(
        "[matrix]\nkernel = 'app'\nmpi = ['openmpi', 'mpich']\nranks = 2\nranks_per_host = 1\n{app}"
    ));
    cluster
        .shell("mv suite.toml own; for host in n2 n3; do $AGENT $host mount -t tmpfs none $PWD/own; done")
        .exits(0);
    let run = "mpitrial run own/suite.toml --out out --set launch.agent=$AGENT";
    cluster
        .shell(&format!("{run} --set launch.hosts=n1,n2"))
        .exits(0);
    let launches = cluster.stored().launches;
    assert_eq!(launches.len(), 2);
    for launch in &launches {
        assert!(launch.no_result.is_none(), "{launch:#?}");
        let warnings = launch.warnings.join("\n");
        assert!(warnings.contains("not shared with n2,"), "{warnings}");
    }
    // Only the last launch's folder is left.
    let left = cluster.shell("ls $(ls -dt /tmp/mpitrial-work-* | head -n 1)/*/deck");
    assert_eq!(left.exits(0).stdout.lines().count(), 1);
    // Both launches have the same template, which was sent only before the first.
    let newest = "stat -c %.3Y /tmp/mpitrial-0/sent/*/deck | sort | tail -n 1";
    let sent_at: f64 = cluster.shell(newest).stdout.trim().parse().unwrap();
    assert!(sent_at <= launches[0].started);

    cluster
        .shell(&format!(
            "rm -r out; {run} --set launch.hosts=n2,n3 --set mpi=mpich"
        ))
        .exits(3)
        .says("is not fetched");
}

#[test]
#[ignore = "starts Slurm"]
fn in_a_slurm_job_they_are_sent_through_srun() {
    let Some(cluster) = Cluster::with_slurm() else {
        return;
    };
    let app = reader_of_files(&cluster, "", "");
    let cluster = unshared(
        cluster,
        &format!("kernel = 'pingpong'\nmpi = 'mpich'\n{app}"),
    );
    // A step holds all of the job's CPUs, as when mpitrial itself is started by `srun`.
    cluster.sandbox.script(
        "work/beside-a-step",
        r#"srun --chdir=/ --nodes=2 sh -c 'echo up; exec sleep 60' >step.log 2>&1 &
        until grep -q up step.log; do sleep 0.05; done
        "$@"; status=$?; kill $!; rm step.log; exit $status"#,
    );
    let job = "salloc --nodes=2 --exclusive ./beside-a-step";
    cluster
        .shell(&format!(
            "cd work; {job} {RUN} --set launch.launcher=srun --set kernel=app"
        ))
        .exits(0);
    assert_eq!(cluster.stored().launches[0].no_result, None);
    for launcher in ["srun", "mpiexec"] {
        let run = format!("{job} {RUN} --set launch.launcher={launcher}");
        cluster
            .shell(&format!(
                "rm -rf out; $AGENT n1 'rm -rf /var/tmp/*'; cd work; {run}"
            ))
            .exits(0);
        assert_eq!(cluster.layouts(), ["n1 n2"], "{launcher}");
    }
}

#[test]
fn a_host_with_another_file_at_a_plugins_path_is_sent_ours_and_a_missing_program_is_named() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let kit = "$(mpitrial prepare --mpi mpich | cut -d ' ' -f 2)";
    let theirs = "mount -t tmpfs none $PWD/own; cp $kit/libcollective.so $PWD/own/p2p.so";
    cluster
        .shell(&format!(
            "kit={kit}; mkdir own; cp $kit/libp2p.so own/p2p.so; cp /bin/true own; $AGENT n2 \"{theirs}\""
        ))
        .exits(0);
    cluster.suite(
        "[matrix]\nkernel = 'own/pingpong'\nmpi = 'mpich'\n[launch]\nhosts = ['n1', 'n2']\n[plugin.own]\nlibrary = 'own/p2p.so'\n\
         [plugin.app]\ncommand = ['own/true']\npattern = '(1)'\nunit = 's'",
    );
    cluster.run("").exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2"]);
    let outcome = cluster
        .run("--set kernel=app")
        .exits(2)
        .says("n2 cannot see")
        .says("own/true");
    assert!(!outcome.stderr.contains("n1 cannot see") && !cluster.sandbox.path("out").exists());
}
