//! A suite overrides its site, and flags override both.

use super::{has_key, origin, origins, with_files};

const SITE: &str = "match = '*'
defaults = { mpi = 'x', ranks = 2, measure.timeout = '9s', env.B = 'site' }
launch = { hosts = ['n1'], account = 'site', env = { A = 'site', C = 'site' } }
mpi.x = { prefix = '/opt/x', mpiexec = 'mpirun.x', env.B = 'site', env.D = 'site' }
[[limit]]
name = 'lat-small'
where = { kernel = 'pingpong', ranks = 2 }
metric = 'time'
reference = '1us'
tolerance = '10%'
";

const SUITE: &str = "matrix = { kernel = 'pingpong', ranks = 4 }
measure.timeout = '5s'
launch = { hostfile = 'hosts', account = 'suite', env.B = 'suite' }
mpi.x.modules = 'x/2'
limit = [{ metric = 'time', max = '1s' }, { name = 'lat-small', tolerance = '20%', where.size = 8 }]
";

#[test]
fn the_suites_value_wins_even_where_the_sites_is_in_a_more_particular_table() {
    let sandbox = with_files(&[("sites/a.toml", SITE), ("suite.toml", SUITE)]);
    let rows = origins(&sandbox, "plan --set launch.env.C=flag")
        .exits(0)
        .rows();
    for (key, expected) in [
        ("defaults.mpi", "x from sites/a.toml:2"),
        ("launch.account", "suite from suite.toml:3"),
        ("launch.env.A", "site from sites/a.toml:3"),
        ("launch.env.C", "flag from --set"),
        ("mpi.x.env.D", "site from sites/a.toml:4"),
        ("limit.lat-small.reference", "1us from sites/a.toml:9"),
        ("limit.lat-small.tolerance", "20% from suite.toml:5"),
        ("limit.2.max", "1s from suite.toml:5"),
    ] {
        assert_eq!(origin(&rows, key), expected);
    }
    for replaced in [
        "defaults.ranks",
        "defaults.measure.timeout",
        "defaults.env.B",
        "launch.hosts",
        "mpi.x.prefix",
        "mpi.x.mpiexec",
        "mpi.x.env.B",
        "limit.lat-small.where.ranks",
    ] {
        assert!(!has_key(&rows, replaced), "{replaced}");
    }
}

#[test]
fn a_flag_that_says_where_an_mpi_is_replaces_the_sites_way_to_it() {
    let site =
        "match = '*'\nmpi.x = { library = '/a/libmpi.so', mpiexec = '/a/mpiexec', env.A = 1 }";
    let sandbox = with_files(&[("sites/a.toml", site)]);
    let rows = origins(&sandbox, "plan --set mpi.x.prefix=/b")
        .exits(0)
        .rows();
    assert_eq!(origin(&rows, "mpi.x.prefix"), "/b from --set");
    assert!(has_key(&rows, "mpi.x.env.A"));
    for replaced in ["mpi.x.library", "mpi.x.mpiexec"] {
        assert!(!has_key(&rows, replaced), "{replaced}");
    }
}

#[test]
fn a_flag_reaches_one_limit_by_its_name() {
    let sandbox = with_files(&[("sites/a.toml", SITE), ("suite.toml", SUITE)]);
    let rows = origins(&sandbox, "plan --set limit.lat-small.max=3us")
        .exits(0)
        .rows();
    assert_eq!(origin(&rows, "limit.lat-small.max"), "3us from --set");
    assert_eq!(origin(&rows, "limit.2.max"), "1s from suite.toml:5");
    assert!(!has_key(&rows, "limit.lat-small.reference"));
    for (key, said) in [
        ("lat-smal.max", "unknown limit"),
        ("lat-small.mx", "unknown key"),
    ] {
        origins(&sandbox, &format!("plan --set limit.{key}=1"))
            .exits(2)
            .says(said);
    }
}

#[test]
fn a_suites_own_limit_is_not_narrowed_by_the_sites_of_the_same_name() {
    let site = format!("{SITE}suite = 'other'\nnodes = 2\n");
    let suite =
        "matrix.kernel = 'barrier'\nlimit = { name = 'lat-small', metric = 'time', max = '1s' }";
    let sandbox = with_files(&[("sites/a.toml", &site), ("suite.toml", suite)]);
    let rows = origins(&sandbox, "plan").exits(0).rows();
    let keys = rows
        .iter()
        .filter_map(|row| row["key"].as_str()?.strip_prefix("limit.lat-small."));
    assert_eq!(Vec::from_iter(keys), ["name", "metric", "max"]);
}
