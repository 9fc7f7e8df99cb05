//! Known failures: which are stored, which cells they mark, and which get a warning.

use super::{assert_refused, filtered_plan, one_machine, plan, source, try_plan};
use crate::model::{SiteSource, Value};

/// A suite of two cells with two sizes, whose known failure is on line 5 and has these lines.
fn knowing(lines: &str) -> String {
    format!(
        "[matrix]\nkernel = 'pingpong'\ntransport = ['shm', 'tcp']\nsizes = [8, 16]\n\
         [[known_failure]]\n{lines}\n\
         [[limit]]\nname = 'latency'\nmetric = 'time'\nmax = '2us'\nwhere.transport = 'tcp'"
    )
}

#[test]
fn a_known_failure_is_stored_with_its_points_and_its_place() {
    let header = plan(&knowing("where.transport = 'TCP'\nreason = 'hangs'")).header();
    let [entry] = &header.known_failures[..] else {
        panic!("{:?}", header.known_failures);
    };
    assert_eq!(entry.filter["transport"], [Value::from("tcp")]);
    assert_eq!(entry.reason, "hangs");
    assert_eq!(entry.place, "suite.toml:5");
}

#[test]
fn launches_may_fail_only_where_a_known_failure_names_every_size_and_no_limit() {
    for (lines, expected) in [
        ("where.transport = 'tcp'", [false, true]),
        ("where.size = [8, 16]", [true, true]),
        ("where.size = 16", [false, false]),
        ("limit = 'latency'", [false, false]),
    ] {
        let plan = plan(&knowing(&format!("{lines}\nreason = 'r'")));
        let header = plan.header();
        assert_eq!(header.known_failures.len(), 1, "{lines}");
        for (index, expected) in expected.into_iter().enumerate() {
            assert_eq!(
                plan.cells[index].known_failure.is_some(),
                expected,
                "{lines}"
            );
            assert_eq!(
                header.is_known_to_fail(&header.cells[index]),
                expected,
                "{lines}"
            );
        }
    }
}

#[test]
fn a_known_failure_that_can_excuse_nothing_is_left_out_with_a_warning() {
    for (lines, warning) in [
        ("where.transport = 'ucx'", "matches no cell"),
        (
            "limit = 'latncy'",
            "matches no cell that a limit named \"latncy\" judges",
        ),
        (
            "limit = 'latency'\nwhere.transport = 'shm'",
            "matches no cell that a limit named \"latency\" judges",
        ),
    ] {
        let plan = plan(&knowing(&format!("{lines}\nreason = 'r'")));
        assert!(plan.known_failures.is_empty());
        assert_eq!(
            plan.warnings,
            [format!("suite.toml:5: a known failure {warning}")]
        );
    }
}

#[test]
fn a_known_failure_that_the_command_line_leaves_no_cell_gets_no_warning() {
    let text = knowing("where.transport = 'shm'\nreason = 'r'");
    let plan = filtered_plan(&text, &["transport=tcp"]).unwrap();
    assert_eq!(plan.warnings, [""; 0]);
    assert_eq!(plan.cells[0].known_failure, None);
}

#[test]
fn a_known_failure_of_a_site_is_passed_over_where_it_names_what_the_suite_lacks() {
    let mut source = source("matrix.kernel = 'pingpong'");
    let text = "known_failure = [
        { where.kernel = 'solver', reason = 'a' },
        { where = { mpi = 'vendor', axis.mtu = 'big' }, reason = 'b' },
        { limit = 'latency', reason = 'c' },
        { where.kernel = ['solver', 'pingpong'], reason = 'd' },
    ]";
    source.site = Some(SiteSource {
        text: text.to_owned(),
        ..SiteSource::default()
    });
    let plan = try_plan(&source, one_machine()).unwrap();
    assert_eq!(plan.warnings, [""; 0]);
    assert_eq!(plan.known_failures.len(), 1);
    assert_eq!(plan.cells[0].known_failure.as_deref(), Some("d"));
}

#[test]
fn a_known_failure_must_say_what_fails_and_why() {
    for (lines, error) in [
        ("reason = 'r'", "`where` is missing"),
        ("where = {}\nreason = 'r'", "would excuse every cell"),
        ("where.size = 8", "`reason` is missing"),
        ("where.size = 8\nreason = ' '", "`reason` is empty"),
        ("where.kernel = 'pingpon'\nreason = 'r'", "pingpon"),
    ] {
        assert_refused(&knowing(lines), error);
    }
}
