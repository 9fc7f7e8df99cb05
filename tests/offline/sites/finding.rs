//! Which site file and which partition a command takes.

use super::{has_key, origin, origins, with_files};
use crate::support::needs;

const IN_ALPHA: &str = "SLURM_CLUSTER_NAME=alpha";

#[test]
fn the_flag_wins_over_the_variable_and_that_over_a_match() {
    let sandbox = with_files(&[
        ("sites/a.toml", "match = 'ALP*'"),
        ("sites/b.toml", "match = ['beta', 'b*.example.org']"),
        ("config/mpitrial/sites/c.toml", "match = ['alpha', 'gamma']"),
        ("other.toml", "name = 'd'"),
    ]);
    for (line, said) in [
        ("plan", "site: a, from sites/a.toml"),
        ("MPITRIAL_SITE=b plan", "site: b, from sites/b.toml"),
        ("MPITRIAL_SITE=b plan --site c", "site: c, from /"),
        ("plan --site other.toml", "site: d, from other.toml"),
        ("SLURM_CLUSTER_NAME=gamma plan", "site: c, from /"),
        (
            "SLURM_CLUSTER_NAME=x plan",
            "Slurm cluster x, so none is taken",
        ),
    ] {
        origins(&sandbox, &format!("{IN_ALPHA} {line}"))
            .exits(0)
            .says(said);
    }
    sandbox.write("sites/b.toml", "[partition.p]\n[partition.q]");
    origins(
        &sandbox,
        &format!("{IN_ALPHA} MPITRIAL_SITE=b:p plan --site :q"),
    )
    .exits(0)
    .says("site: b:q,");
    let without = origins(&sandbox, &format!("{IN_ALPHA} plan --site none"));
    assert_eq!(without.exits(0).stderr, "");
    origins(&sandbox, "plan --site e")
        .exits(2)
        .says("no site named e");
}

#[test]
fn a_match_fits_the_hosts_name_or_the_cluster_of_slurms_configuration() {
    let sandbox = with_files(&[("slurm.conf", "ClusterName=alpha\n")]);
    let by_host = "echo \"match = '$(uname -n)'\" >sites/h.toml";
    origins(&sandbox, &format!("mkdir -m 755 sites; {by_host}; plan"))
        .exits(0)
        .says("site: h,");
    sandbox.write("sites/a.toml", "match = 'alpha'");
    origins(&sandbox, "SLURM_CONF=slurm.conf plan")
        .exits(2)
        .says("several site files fit");
    sandbox.write("sites/a.toml", "match = 'n[1-4]'");
    origins(&sandbox, "plan").exits(2).says("sites/a.toml:1");
}

#[test]
fn a_site_file_that_a_stranger_can_write_is_taken_only_by_its_path() {
    let sandbox = with_files(&[
        ("sites/a.toml", "match = '*'\ninclude = 'parts/mpi.toml'"),
        ("sites/parts/mpi.toml", ""),
    ]);
    for path in ["sites/a.toml", "sites", "sites/parts/mpi.toml"] {
        for flags in ["", "--site a"] {
            origins(&sandbox, &format!("chmod o+w {path}; plan {flags}"))
                .exits(2)
                .says("is refused");
        }
        origins(&sandbox, "plan --site sites/a.toml").exits(0);
        origins(&sandbox, &format!("chmod o-w,g+w {path}; plan")).exits(0);
    }
    let is_root = nix::unistd::Uid::effective().is_root();
    let Some(_) = needs::required("root", is_root.then_some(())) else {
        return;
    };
    for owner in ["54321:0", "0:54321"] {
        origins(&sandbox, &format!("chown {owner} sites/a.toml; plan"))
            .exits(2)
            .says("54321");
    }
}

const PARTITIONS: &str = "match = '*'
launch = { submit = 'slurm', partition = 'cpu' }
vars = { IFACE = 'eth0', ONLY_SITE = 1 }
[partition.cpu]
vars.IFACE = 'eth1'
[partition.gpu]
vars.IFACE = 'ib0'
[partition.fat]
launch.partition = 'bigmem'
";

#[test]
fn the_partition_is_the_named_one_or_the_jobs_or_the_one_to_submit_to() {
    let sandbox = with_files(&[("sites/a.toml", PARTITIONS)]);
    let in_job = "SLURM_JOB_ID=1 SLURM_JOB_PARTITION";
    for (line, label, interface, partition) in [
        ("plan", "a:cpu", "eth1", "cpu"),
        ("plan --site a:gpu", "a:gpu", "ib0", "gpu"),
        ("plan --site :fat", "a:fat", "eth0", "bigmem"),
        ("plan --set launch.partition=gpu", "a:gpu", "ib0", "gpu"),
        ("plan --set launch.submit=none", "a", "eth0", "cpu"),
        (
            "plan --set launch.submit=none --set launch.launcher=srun",
            "a:cpu",
            "eth1",
            "cpu",
        ),
        ("SLURM_JOB_NODELIST=n1 plan", "a", "eth0", "cpu"),
        (&format!("{in_job}=gpu plan"), "a:gpu", "ib0", "gpu"),
        (&format!("{in_job}=bigmem plan"), "a:fat", "eth0", "bigmem"),
        (&format!("{in_job}=debug plan"), "a", "eth0", "cpu"),
    ] {
        let said = format!("site: {label},");
        let rows = origins(&sandbox, line).exits(0).says(&said).rows();
        assert!(origin(&rows, "vars.IFACE").starts_with(interface), "{line}");
        assert!(origin(&rows, "launch.partition").starts_with(partition));
        assert!(has_key(&rows, "vars.ONLY_SITE"));
    }
    for (line, said) in [
        ("plan --site a:gpus", "has no [partition.gpus]"),
        (
            "plan --site a:gpu --set launch.partition=cpu",
            "not the run's partition",
        ),
        (
            &format!("{in_job}=cpu plan --site a:gpu"),
            "this job runs in cpu",
        ),
    ] {
        origins(&sandbox, line).exits(2).says(said);
    }
}

#[test]
fn the_flag_submit_decides_whether_the_partition_to_submit_to_is_the_runs() {
    let sandbox = with_files(&[("sites/a.toml", PARTITIONS)]);
    for (flags, said) in [
        ("--submit none", "site: a,"),
        ("--submit pbs --set launch.submit=none", "site: a:cpu,"),
    ] {
        // The kernel ends the run before anything is built or submitted.
        sandbox
            .mpitrial(&format!("run suite.toml --set kernel=nosuch {flags}"))
            .exits(2)
            .says(said);
    }
}

#[test]
fn submit_args_cannot_send_the_run_of_one_partition_to_another() {
    let sandbox = with_files(&[("sites/a.toml", PARTITIONS)]);
    sandbox
        .mpitrial("run suite.toml --set kernel=nosuch --set launch.submit_args=--partition=gpu")
        .exits(2)
        .says("but this is a run of a:cpu");
}

#[test]
fn a_partition_that_fits_this_host_is_not_that_of_a_job_which_goes_elsewhere() {
    let site = "match = '*'\nlaunch.partition = 'other'\npartition.here.match = '*'";
    let sandbox = with_files(&[("sites/a.toml", site)]);
    origins(&sandbox, "plan").exits(0).says("site: a:here,");
    origins(&sandbox, "plan --set launch.submit=slurm")
        .exits(0)
        .says("site: a,");
}

#[test]
fn a_site_file_has_no_matrix_and_its_schema_says_so() {
    let sandbox = with_files(&[("sites/a.toml", "match = '*'\n[matrix]\nranks = 2")]);
    origins(&sandbox, "plan")
        .exits(2)
        .says("sites/a.toml:2")
        .says("under [defaults]");
    let printed = sandbox.mpitrial("generate schema site").exits(0).stdout;
    let schema: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let partition = &schema["properties"]["partition"]["additionalProperties"];
    for keys in [&schema["properties"], &partition["properties"]] {
        assert!(keys["matrix"].is_null());
        for key in ["match", "mpi", "launch", "defaults", "vars", "limit"] {
            assert!(keys[key].is_object(), "{key}");
        }
    }
}

#[test]
fn a_bundled_suite_takes_the_site_of_the_working_folder() {
    let site = "match = '*'\nlaunch.env.FROM_SITE = 'yes'\ndefaults.params.window = 8";
    with_files(&[("sites/a.toml", site)])
        .mpitrial("plan quick")
        .exits(0)
        .says("FROM_SITE");
}
