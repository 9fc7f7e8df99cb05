//! Ways of reaching hosts that sites have: real ssh, Grid Engine and Slurm, and stand-ins for PALS and Flux.

use super::*;

const CELLS: &str =
    "[[matrix]]\nmpi = ['openmpi', 'mpich']\nkernel = 'barrier'\nranks = 3\nranks_per_host = 2\n";

#[test]
#[ignore = "starts SSH servers"]
fn hosts_are_reached_through_a_real_sshd() {
    let Some(cluster) = Cluster::with_daemon("sshd") else {
        return;
    };
    cluster
        .suite(CELLS)
        .shell("mpitrial run suite.toml --out out --set launch.hosts=n1,n2")
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n1 n2"; 2]);
    assert!(
        cluster
            .sandbox
            .read("rig/sshd-n2.log")
            .contains("Accepted publickey for root")
    );
}

#[test]
#[ignore = "starts Grid Engine"]
fn a_job_that_is_submitted_to_grid_engine_runs_on_its_hosts() {
    let Some(cluster) = Cluster::with_daemon("sge") else {
        return;
    };
    let submit = ". rig/sge.env; mpitrial run suite.toml --out out --submit sge";
    cluster
        .suite(CELLS)
        .shell(&format!("{submit} --partition nowhere"))
        .exits(2)
        .says("nowhere");
    cluster
        .shell(&format!("{submit} --nodes 3"))
        .exits(2)
        .says("on each of 3 hosts");
    // The cluster has no ssh, so the kit that n2 lacks must come through Grid Engine.
    let kit = "$(mpitrial prepare --mpi mpich | cut -d ' ' -f 2)";
    cluster
        .shell(&format!(
            "mkdir -p /tmp/mpitrial-0; $AGENT n2 \"mount -t tmpfs none {kit} && mount -t tmpfs none /tmp/mpitrial-0\""
        ))
        .exits(0);
    let start_on_n1 = "--set \"launch.submit_args=['-masterq', 'bench@n1']\"";
    let job = cluster
        .shell(&format!(
            "{submit} --partition bench --account lab {start_on_n1}"
        ))
        .exits(0)
        .stdout;
    cluster
        .shell(&format!(". rig/sge.env; qstat -j {job}"))
        .exits(0)
        .says("lab")
        .says("h_rt=360")
        .says("mpi range: 4");
    cluster.until(". rig/sge.env; [ -z \"$(qstat)\" ]");
    cluster
        .shell("cat out/logs/sge-*.log")
        .exits(0)
        .says("report: ");
    assert_eq!(cluster.layouts(), ["n1 n1 n2"; 2]);
    assert_a_new_site_file_describes_grid_engine(&cluster);
}

/// Slurm's commands are installed too, but have no cluster.
fn assert_a_new_site_file_describes_grid_engine(cluster: &Cluster) {
    cluster
        .shell(". rig/sge.env; unset SLURM_CONF; mpitrial new site && cat sites/head.toml")
        .exits(0)
        .says("match = [\"head\", \"n1\", \"n2\"]")
        .says("submit = \"sge\"")
        .says("[partition.bench]");
    cluster
        .shell(". rig/sge.env; mpitrial plan suite.toml")
        .exits(0)
        .says("site: head");
}

#[test]
fn open_mpi_binds_ranks_in_a_pbs_job_that_has_more_cpus_than_mpiprocs() {
    let (Some(_), Some(_), Some(cluster)) =
        (needs::two_cores(), needs::mpi("openmpi5"), Cluster::new())
    else {
        return;
    };
    // This Open MPI reads PBS's node file by itself. Each rank prints the CPUs that it may use.
    let mpi = crate::evidence::ways::table_of("openmpi5").unwrap();
    cluster.suite(&format!(
        "[matrix]\nkernel = 'cpus'\nmpi = 'openmpi5'\nranks = 4\naffinity = 'default'\n{mpi}\
         [plugin.cpus]\ncommand = ['sh', '-c', 'grep Cpus_allowed_list /proc/self/status >$(uname -n).$OMPI_COMM_WORLD_RANK']\n\
         preload = false"
    ));
    cluster.sandbox.write("7.head", "n1\nn2\n");
    let qstat =
        r#"[ "$*" = '-f 7.head' ] && printf 'Job Id: 7.head\n    exec_host = n1/0*2+n\n\t2/0*2\n'"#;
    cluster.sandbox.script("bin/qstat", qstat);
    let job =
        "PATH=$PWD/bin:$PATH PBS_ENVIRONMENT=PBS_BATCH PBS_JOBID=7.head PBS_NODEFILE=$PWD/7.head";
    cluster
        .shell(&format!(
            "{job} mpitrial run suite.toml --out out --set launch.agent=$AGENT"
        ))
        .exits(0);
    let command = cluster.stored().header.cells[0].command.clone().unwrap();
    assert!(
        command.contains("--host n1:2,n2:2") && !command.contains("oversubscribe"),
        "{command}"
    );
    // The ranks get the same CPUs as outside a job.
    let plain = format!(
        "PRTE_MCA_plm_ssh_agent=$AGENT {}/bin/mpiexec --allow-run-as-root -n 2 --host n1:2 \
         grep Cpus_allowed_list /proc/self/status | sort",
        needs::mpi("openmpi5").unwrap().display()
    );
    assert_eq!(
        cluster.shell("cat n1.* | sort").stdout,
        cluster.shell(&plain).exits(0).stdout
    );
}

#[test]
#[ignore = "starts Slurm"]
pub fn a_job_of_one_task_a_node_still_has_all_of_its_cpus() {
    let (Some(_), Some(cluster)) = (needs::two_cores(), Cluster::with_slurm()) else {
        return;
    };
    cluster.suite(&CELLS.replace("ranks = 3", "ranks = 4"));
    let cores = mpitrial::base::system::topology().unwrap().cores();
    for launcher in ["srun", "mpiexec"] {
        // Before Slurm 23.11, only this variable makes `srun` keep to the job's CPUs per task.
        let job = "SRUN_CPUS_PER_TASK=1 salloc --nodes=2 --ntasks-per-node=1 --cpus-per-task=1 --exclusive";
        cluster
            .shell(&format!(
                "rm -rf out; {job} mpitrial run suite.toml --out out --set launch.launcher={launcher}"
            ))
            .exits(0);
        assert_eq!(cluster.layouts(), ["n1 n1 n2 n2"; 2], "{launcher}");
        assert!(
            cluster
                .stored()
                .header
                .hosts
                .iter()
                .all(|host| host.topology.cores() == cores),
            "{launcher}"
        );
    }
}

#[test]
fn default_affinity_is_that_of_a_plain_mpiexec() {
    let (Some(_), Some(cluster)) = (needs::two_cores(), Cluster::new()) else {
        return;
    };
    cluster.suite("[matrix]\nkernel = 'barrier'\nmpi = 'openmpi'\nranks = 4\nranks_per_host = 2\naffinity = 'default'\n");
    // A site's mapping shows in the order of the ranks, on a machine of any shape.
    let run =
        "mpitrial run suite.toml --out out --set launch.agent=$AGENT --set launch.hosts=n1,n2";
    cluster
        .shell(&format!("OMPI_MCA_rmaps_base_mapping_policy=node {run}"))
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n2 n1 n2"]);
}

#[test]
#[ignore = "starts 34 ranks"]
fn the_barriers_of_a_full_host_leave_an_interface_confirmed() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster
        .suite("[matrix]\nkernel = 'barrier'\nmpi = 'openmpi'\nranks = 34\nranks_per_host = 33\n");
    cluster.run("--set launch.hosts=n1,n2").exits(0);
    only(
        &cluster.sandbox.export("point"),
        json!({"metric": "time", "standing.transport": "confirmed"}),
    );
}

/// The end of a stand-in, which has Hydra start `$n` ranks, `$each` on each of `$hosts`.
const BY_HYDRA: &str = r#"exec mpiexec.mpich -launcher ssh -launcher-exec "$AGENT" -n "$n" -ppn "$each" -hosts "$hosts" "$@""#;

#[test]
fn pals_is_known_by_its_folder_and_given_only_what_it_takes() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let options = r#"while [ "${1#-}" != "$1" ]; do
        case "$1 $2" in
        "--no-transfer "*) stays=1; shift; continue ;;
        "-n "*) n=$2 ;; "--ppn "*) each=$2 ;; "--cpu-bind none" | "--wdir "*) ;;
        "--hosts "*:*) echo "cannot resolve $2" >&2; exit 2 ;; "--hosts "*) hosts=$2 ;;
        *) echo "unrecognized option '$1'" >&2; exit 2 ;;
        esac; shift 2; done
        [ "$stays" ] || { copy=$(mktemp -d "$PWD/files.XXXX")/${1##*/}; cp "$1" "$copy"; shift; set -- "$copy" "$@"; }"#;
    cluster
        .sandbox
        .script("pals/1.4/bin/mpiexec", &format!("{options}\n{BY_HYDRA}"));
    cluster.sandbox.write("nodes", "n1\nn2\n");
    cluster.suite("[matrix]\nkernel = 'barrier'\nmpi = 'site'\nranks = 3\n[mpi.site]\nmpicc = 'mpicc.mpich'\nmpiexec = 'pals/1.4/bin/mpiexec'");
    cluster
        .shell("PBS_NODEFILE=nodes mpitrial run suite.toml --out out")
        .exits(0);
    assert_eq!(cluster.layouts(), ["n1 n1 n2"]);
    cluster
        .shell("mpitrial plan suite.toml --set launch.hosts=n1,n2,n3 --set ranks=4")
        .says("PALS cannot deal ranks to hosts as 2, 1, 1");
    // A copy of the worker would not find what it is to preload.
    let program = "--set plugin.printenv.success=libattach -- printenv LD_PRELOAD";
    let site = "--set mpi=site --set mpi.site.mpicc=mpicc.mpich --set mpi.site.mpiexec=pals/1.4/bin/mpiexec";
    cluster
        .shell(&format!(
            "PBS_NODEFILE=nodes mpitrial run -n 2 --rounds 1 {site} {program}"
        ))
        .exits(0);
}

#[test]
fn a_job_that_is_submitted_to_flux_starts_its_ranks_through_flux() {
    let (Some(_), Some(cluster)) = (needs::two_cores(), Cluster::new()) else {
        return;
    };
    let commands = r#"command=$1; shift
        case "$command $1" in "getattr hostlist") echo 'n[1-2]'; exit ;; "job timeleft") echo 600; exit ;;
            "getattr security.owner") echo "${OWNER:-$(id -u)}"; exit ;; esac
        while [ "${1#-}" != "$1" ]; do
            case "$command $1" in
            *" --nodes="*) nodes=${1#*=} ;; *" --exclusive" | "run --setopt="*) ;;
            "run --ntasks="*) n=${1#*=} ;; "run --tasks-per-node="*) each=${1#*=} ;; "run --requires=host:"*) hosts=${1#*:} ;;
            "batch --time-limit="*m | "batch --job-name="* | "batch --output="*"{{id}}.log" | "batch --queue=bench") ;;
            *) echo "unrecognized arguments: $1" >&2; exit 2 ;;
            esac; shift; done
        if [ "$command" = batch ]; then [ "$nodes" = 2 ] && FLUX_URI=local:///run/flux sh "$1" >&2 && echo f2Ab; exit; fi
        [ -z "$n" ] || [ -z "$each" ] || { echo "Per-resource options can't be used with per-task options" >&2; exit 1; }
        [ "${n:-0}" -le $((nodes * $(nproc))) ] || { echo "job.exception: unsatisfiable" >&2; exit 1; }
        n=${n:-$((nodes * each))}; each=$(((n + nodes - 1) / nodes))"#;
    cluster
        .sandbox
        .script("bin/flux", &format!("{commands}\n{BY_HYDRA}"));
    cluster.suite(&CELLS.replace("'openmpi', ", ""));
    let submitted = cluster
        .shell(
            "PATH=$PWD/bin:$PATH mpitrial run suite.toml --out out --submit flux --partition bench",
        )
        .exits(0);
    assert_eq!(
        (&*submitted.stdout, cluster.layouts()),
        ("f2Ab\n", vec!["n1 n1 n2".to_owned()])
    );
    let command = cluster.stored().header.cells[0].command.clone().unwrap();
    assert!(
        ["flux run", "exit-on-error", "mpibind=off"]
            .iter()
            .all(|word| command.contains(word)),
        "{command}"
    );
    // The instance of a whole cluster is another user's, and its hosts are not ours.
    let plan =
        "FLUX_URI=local:///run/flux PATH=$PWD/bin:$PATH mpitrial plan suite.toml --set ranks=2";
    cluster.shell(plan).exits(0).says("flux run");
    let outside = cluster.shell(&format!("OWNER=999 {plan}")).exits(0).stdout;
    assert!(!outside.contains("flux run"), "{outside}");
}

#[test]
#[ignore = "makes many launches"]
fn jobs_that_are_submitted_to_pbs_torque_and_lsf_run_on_their_hosts() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    // Each starts the job at once, in another folder, as PBS does.
    let qsub = r#"[ "$1" != --version ] || { case $VERSION in pbs*) echo "$VERSION" ;; *) echo "$VERSION" >&2 ;; esac; exit; }
        while [ "${1#-}" != "$1" ]; do
            case "$VERSION|$1 $2" in
            *"|-V "*) shift; continue ;; Ver*"|-n "*) alone=1; shift; continue ;;
            *"|-j oe" | *"|-r n" | *"|-N mpitrial-"* | *"|-o /"* | *"|-A lab" | *"|-q own") ;;
            *"|-l walltime=00:06:00" | Ver*"|-l naccesspolicy=singlejob") ;; pbs*"|-l place=scatter:excl") alone=1 ;;
            pbs*"|-l select=2:ncpus=8:mpiprocs=8:ompthreads=1" | Ver*"|-l nodes=2:ppn=2") printf 'n1\nn1\nn2\nn2\n' >/run/nodes ;;
            *) echo "qsub: illegal $1 value $2" >&2; exit 2 ;;
            esac; shift 2; done
        [ "$alone" ] && cd / && PBS_NODEFILE=/run/nodes sh "$1" >&2 && rm /run/nodes && echo 7.head"#;
    let bsub = r#"while [ "${1#-}" != "$1" ]; do
            case "$1 $2" in
            "-x "* | "-rn "*) shift; continue ;; "-J "* | "-o "*%J.log | "-W 6" | "-P lab" | "-q own" | "-n 4" | "-R rusage"*) ;;
            "-R span[ptile=2]") export LSB_MCPU_HOSTS='n1 2 n2 2' ;;
            *) echo "$1 $2: Bad argument. Job not submitted." >&2; exit 255 ;;
            esac; shift 2; done
        sh -c "$*" >&2 && echo 'Job <7> is submitted to queue <own>.'"#;
    let Some(_) = needs::two_cores() else { return };
    cluster.sandbox.script("bin/qsub", qsub);
    cluster.sandbox.script("bin/bsub", bsub);
    let pbsnodes = r"printf 'n%s\n     resources_available.ncpus = 8\n\n' 1 2";
    cluster.sandbox.script("bin/pbsnodes", pbsnodes);
    cluster.suite(&format!(
        "{}[launch]\nagent = 'rig/agent'",
        CELLS.replace("'openmpi', ", "")
    ));
    for (system, version, job) in [
        ("pbs", "pbs_version = 23.06", "7.head\n"),
        ("pbs", "Version: 6.1", "7.head\n"),
        ("lsf", "", "7\n"),
    ] {
        let more = if system == "lsf" {
            ", '-R', 'rusage[mem=1]'"
        } else {
            ""
        };
        let submit = format!(
            "mpitrial run suite.toml --out out --submit {system} --account lab --partition replaced \
             --set \"launch.submit_args=['-q', 'own'{more}]\""
        );
        let submitted = cluster
            .shell(&format!(
                "rm -rf out; VERSION='{version}' PATH=$PWD/bin:$PATH {submit}"
            ))
            .exits(0);
        assert_eq!(
            (&*submitted.stdout, cluster.layouts()),
            (job, vec!["n1 n1 n2".to_owned()])
        );
    }
}
