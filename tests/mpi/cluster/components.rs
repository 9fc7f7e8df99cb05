//! Open MPI's components, where a site's configuration excludes or prefers other ones than a cell needs.

use super::*;
use crate::evidence::ways::table_of;

/// Each of these lines alone once stopped a cell. Debian's own file has the first.
const SITE_FILE: &str = "osc = ^ucx,pt2pt\n\
                         opal_common_ucx_tls = rc_mlx5\n\
                         opal_common_ofi_provider_include = cxi\n\
                         mca_base_env_list = UCX_TLS=rc;FROM_SITE=yes\n";

/// Runs a suite on two hosts, for a user whose own configuration file has this text.
fn run_at_site(cluster: &Cluster, site_file: &str, suite: &str) -> Vec<Launch> {
    cluster.sandbox.write(".openmpi/mca-params.conf", site_file);
    cluster.suite(suite);
    let run =
        "mpitrial run suite.toml --out out --set launch.agent=$AGENT --set launch.hosts=n1,n2";
    cluster.shell(&format!("HOME=$PWD {run}")).exits(0);
    let mut launches = cluster.stored().launches;
    launches.sort_by_key(|launch| launch.cell);
    launches
}

#[track_caller]
fn assert_confirmed(launch: &Launch, label: &str) {
    let check = launch.evidence.iter().find(|check| check.label == label);
    assert!(
        launch.no_result.is_none() && check.unwrap().standing == Standing::Confirmed,
        "{label}: {:?} {:#?}",
        launch.no_result,
        launch.evidence
    );
}

#[test]
#[ignore = "makes many launches"]
fn one_sided_operations_take_the_transport_whatever_the_site_has_set() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    let suite = "[matrix]
        kernel = 'put'
        mpi = 'openmpi'
        transport = ['tcp', 'ucx:tcp,self', 'ofi:tcp']
        ranks = 2
        sizes = '16KiB'
        ranks_per_host = [1, 2]
        env.TUNABLE = 'a=b;c'";
    let launches = run_at_site(&cluster, SITE_FILE, suite);
    assert_eq!(launches.len(), 6);
    for launch in &launches {
        assert_confirmed(launch, "transport");
        assert_confirmed(launch, "env.TUNABLE");
    }
}

#[test]
#[ignore = "Open MPI 5 is slow to start"]
fn open_mpi_5_follows_an_algorithm_that_han_lacks_or_that_ucc_would_take() {
    let (Some(table), Some(cluster)) = (table_of("openmpi5"), Cluster::new()) else {
        return;
    };
    let suite = format!(
        "[[matrix]]
        kernel = 'alltoall'
        mpi = 'openmpi5'
        ranks = 3
        ranks_per_host = 2
        wait = 'yield'
        mca.coll_tuned_use_dynamic_rules = 1
        mca.coll_tuned_alltoall_algorithm = 2
        [[matrix]]
        kernel = 'bcast'
        mpi = 'openmpi5'
        transport = 'ucx:tcp,self'
        ranks = 2
        algorithm = 'binomial'
        {table}"
    );
    let ucc_first = "coll_ucc_enable = 1\ncoll_ucc_priority = 100\n";
    let launches = run_at_site(&cluster, ucc_first, &suite);
    assert_confirmed(&launches[0], "mca.coll_tuned_alltoall_algorithm");
    let forced = launches.last().unwrap();
    let read_back = &forced.observed.as_ref().unwrap().read_back.parameters;
    for (parameter, value) in [("coll_ucc_priority", "100"), ("coll_ucc_enable", "0")] {
        assert_eq!(read_back[parameter], [Some(value.to_owned())].into());
    }
    let check = forced.evidence.iter().find(|one| one.label == "algorithm");
    assert!(check.unwrap().detail.starts_with("it is set"), "{check:?}");
}
