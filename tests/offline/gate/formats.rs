//! Verdicts as Markdown and JUnit XML.

use super::made_up::{MadeUp, about};

const ODD: &str = "<b>|*x*&\u{1}\u{ffff}";

/// One point regressed, one within the margin, one inconclusive and one missing.
fn mixed() -> MadeUp {
    let run = MadeUp::new()
        .against("mpi=old", Some(0.05))
        .cell("mpi=old", &about(1.0, 10));
    let run = run
        .cell("mpi=same", &about(1.0, 10))
        .cell(&format!("mpi={ODD}"), &about(2.0, 10));
    run.cell("mpi=edge", &about(1.05, 10))
        .skipped("mpi=gone", "not installed")
}

#[test]
fn junit_passes_only_what_was_shown_to_be_good() {
    let xml = mixed()
        .stored()
        .mpitrial("compare out --format junit")
        .exits(1)
        .stdout;
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    let outcomes = cases.map(|case| {
        let mut children = case.children().map(|child| child.tag_name().name());
        children
            .find(|name| ["failure", "error", "skipped"].contains(name))
            .unwrap_or("passed")
    });
    assert_eq!(
        outcomes.collect::<Vec<_>>(),
        ["passed", "failure", "skipped", "error", "failure"]
    );
    assert!(document.descendants().any(|node| {
        node.attribute("name")
            .is_some_and(|name| name.contains("<b>|*x*&"))
    }));
}

#[test]
fn markdown_leads_with_the_outcome_and_keeps_text_as_text() {
    let text = mixed()
        .stored()
        .mpitrial("compare out --format md")
        .exits(1)
        .stdout;
    assert!(
        text.starts_with("### The gate failed\n") && !text.contains("<b>"),
        "{text}"
    );
    let first_row = text
        .lines()
        .skip_while(|line| !line.starts_with("| ---"))
        .nth(1)
        .unwrap();
    assert!(
        first_row.contains(r"&lt;b&gt;\|\*x\*&amp;") && first_row.ends_with("| regressed |"),
        "{first_row}"
    );
}

#[test]
fn markdown_of_a_large_run_is_short_and_has_the_regression() {
    let sweep = |slow| {
        (1..=1000)
            .map(|size| (size, about(if size == slow { 2.0 } else { 1.0 }, 9)))
            .collect::<Vec<_>>()
    };
    let run = MadeUp::new()
        .sweep("mpi=old", &sweep(0))
        .sweep("mpi=new", &sweep(777))
        .against("mpi=old", Some(0.05));
    let text = run
        .stored()
        .mpitrial("compare out --format md")
        .exits(1)
        .says("| 777 B |")
        .says("975 more rows")
        .stdout;
    assert!(text.len() < 5000);
}
