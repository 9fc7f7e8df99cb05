//! The keys of a limit, and the limits of a site, which serve many suites.

use crate::support::{Outcome, Sandbox};

const SUITE: &str = "matrix = { kernel = 'pingpong', transport = ['shm', 'tcp'], sizes = 8 }";

/// Plans [`SUITE`] at a site that has one limit with these keys.
fn plan_with_site_limit(keys: &str, args: &str) -> Outcome {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.write("alpha.toml", format!("limit = [{{ {keys} }}]"));
    sandbox.mpitrial(&format!("plan suite.toml --site alpha.toml {args}"))
}

fn plan_with_own_limits(limits: &str) -> Outcome {
    Sandbox::with_suite(&format!("{SUITE}\nlimit = [{limits}]")).mpitrial("plan suite.toml")
}

#[test]
fn a_limit_on_what_the_suite_lacks_is_passed_over_only_if_it_is_the_sites() {
    for keys in [
        "metric = 'time', where.kernel = 'allreduce'",
        "metric = 'time', where.kernel = 'solver'",
        "metric = 'time', where.kernel = 'acme/ring'",
        "metric = 'time', where.mpi = 'vendor'",
        "metric = 'time', where.axis.routing = 'static'",
        "metric = 'time', where.params.grid = 64",
        "metric = 'time', where.hosts = 'n7'",
        "metric = 'time', where.env.A = 1",
        "metric = 'time', where.size = 16",
        "metric = 'time', nodes = 2",
        "metric = 'time', exact = true",
        "metric = 'wall'",
    ] {
        let keys = format!("name = 'other', max = '2us', {keys}");
        plan_with_site_limit(&keys, "")
            .exits(0)
            .says("passed over 1 limit");
        plan_with_own_limits(&format!("{{ {keys} }}")).exits(2);
    }
}

#[test]
fn a_limit_of_the_site_holds_for_those_of_its_kernels_that_the_suite_has() {
    let keys = "where.kernel = ['solver', 'pingpong'], metric = 'time', max = '2us'";
    let outcome = plan_with_site_limit(keys, "").exits(0);
    assert!(
        !outcome.stderr.contains("passed over"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_plain_mistake_is_an_error_even_in_a_limit_that_would_be_passed_over() {
    for (keys, message) in [
        ("max = '2us', where.kernal = 'solver'", "unknown key"),
        ("max = '2us', where.transport = 'tpc'", "unknown transport"),
        ("max = '2us', where.size = '8KX'", "unknown unit"),
        ("max = '2uz', where.kernel = 'solver'", "cannot read"),
        (
            "reference = '2GB/s', tolerance = '5%', where.size = 16",
            "cannot read",
        ),
    ] {
        let keys = format!("metric = 'time', {keys}");
        plan_with_site_limit(&keys, "")
            .exits(2)
            .says(message)
            .says("alpha.toml");
    }
    plan_with_site_limit(
        "metric = 'tiem', max = '2us', where.kernel = 'pingpong'",
        "",
    )
    .exits(2)
    .says("tiem");
    plan_with_site_limit("metric = 'time', max = '2us', where.kernel = 'pinpong'", "")
        .exits(0)
        .says("did you mean \"pingpong\"");
}

#[test]
fn a_limit_of_the_site_that_where_leaves_out_gets_no_warning() {
    let keys = "where.transport = 'tcp', metric = 'time', max = '2us'";
    let outcome = plan_with_site_limit(keys, "--where transport=shm").exits(0);
    assert!(
        !outcome.stderr.contains("leaves nothing"),
        "{}",
        outcome.stderr
    );
    outcome.says("passed over 1 limit");
}

#[test]
fn a_reference_needs_a_tolerance_and_a_name_is_a_unique_word() {
    for (keys, message) in [
        ("reference = '1us'", "`tolerance` is missing"),
        ("max = '1us', tolerance = '5%'", "needs a `reference`"),
        (
            "max = '1us', reference = '1us', tolerance = '5%'",
            "has no `min` or `max`",
        ),
        ("reference = 0, tolerance = '5%'", "must be above 0"),
        ("reference = '1us', tolerance = 5", "did you mean \"5%\""),
        ("max = '1us', name = 'a.b'", "cannot name a limit"),
    ] {
        plan_with_own_limits(&format!("{{ metric = 'time', {keys} }}"))
            .exits(2)
            .says(message);
    }
    let limit = "{ name = 'a', metric = 'time', max = '1us' }";
    plan_with_own_limits(&format!("{limit}, {limit}"))
        .exits(2)
        .says("two limits are named");
}
