//! Users' templates, and the documentation that they are written against.

use std::collections::BTreeSet;

use mpitrial::model::SuiteSource;

use super::made_up::{MadeUp, assert_has, assert_lacks, report};
use crate::support::{Json, checkout};

fn manual() -> String {
    std::fs::read_to_string(checkout().join("docs/templates.md")).unwrap()
}

#[test]
fn one_template_can_be_replaced_and_another_extended() {
    let sandbox = MadeUp::transports("", 6).labelled("by", "<b>").stored();
    sandbox.write("ours/figure.html", "<p>no plot of {{ figure.title }}</p>");
    sandbox.write(
        "ours/report.html",
        "\u{feff}{% extends 'bundled/report.html' %}{% block footer %}{{ points[0].keys['label.by'] }} {{ super() }}{% endblock %}",
    );
    let html = report(&sandbox, "out --template ours");
    assert_has(&html, "<p>no plot of time</p>");
    assert_has(&html, "&lt;b&gt; Made with mpitrial");
    assert_has(&html, "tcp is 20x slower");
    assert_lacks(&html, "<svg");
}

#[test]
fn an_error_names_the_file_and_line_and_keeps_the_earlier_report() {
    let sandbox = MadeUp::transports("", 1).stored();
    sandbox.write("page.html", "earlier");
    for (file, text, place) in [
        (
            "table.html",
            "\n\n{{ table.titel }}",
            "table.html:3: undefined value",
        ),
        ("report.html", "\n{% for %}", "report.html:2: syntax error"),
        (
            "cell.html",
            "{{ cell.name|shout }}",
            "cell.html:1: unknown filter",
        ),
        (
            "report.html",
            "{% extends 'bundled/report.html' %}\n{% block footer %}\n{{ nothing }}{% endblock %}",
            "report.html:3: undefined",
        ),
        (
            "report.html",
            "\n{% include '../page.html' %}",
            "report.html:2: template not found",
        ),
        (
            "report.html",
            "{% extends 'report.html' %}",
            "report.html:1: ",
        ),
    ] {
        let path = sandbox.write(&format!("ours/{file}"), text);
        sandbox
            .mpitrial("report out --template ours --out page.html")
            .exits(2)
            .says(&format!("ours/{place}"));
        std::fs::remove_file(path).unwrap();
    }
    assert_eq!(sandbox.read("page.html"), "earlier");
}

/// The names in the first column of the table under a heading.
fn documented(manual: &str, heading: &str) -> Vec<(String, String)> {
    let section = manual
        .split_once(&format!("# {heading}\n"))
        .unwrap_or_else(|| panic!("no heading {heading}"))
        .1;
    let rows = section
        .split("\n#")
        .next()
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("| `"));
    let names = |row: &str| {
        let columns: Vec<&str> = row.split(" | ").collect();
        columns[0]
            .split('`')
            .skip(1)
            .step_by(2)
            .map(|name| (name.to_owned(), columns[1].to_owned()))
            .collect::<Vec<_>>()
    };
    rows.flat_map(names).collect()
}

/// Checks a value against its type's table, and notes the types that were seen.
fn check(manual: &str, kind: &str, value: &Json, seen: &mut BTreeSet<String>) {
    let fields = documented(manual, kind);
    let names: BTreeSet<&String> = fields.iter().map(|(name, _)| name).collect();
    assert_eq!(
        value.as_object().unwrap().keys().collect::<BTreeSet<_>>(),
        names,
        "{kind}"
    );
    seen.insert(kind.to_owned());
    for (name, kind) in &fields {
        let Some((kind, _)) = kind
            .split_once('[')
            .and_then(|(_, link)| link.split_once(']'))
        else {
            continue;
        };
        let items = value[name]
            .as_array()
            .map_or(std::slice::from_ref(&value[name]), Vec::as_slice);
        items
            .iter()
            .filter(|item| !item.is_null())
            .take(2)
            .for_each(|item| check(manual, kind, item, seen));
    }
}

#[test]
fn the_documented_variables_are_the_real_ones() {
    let mut run = MadeUp::transports("wait=spin,yield", 6).failed(3, "it crashed", "log");
    run.header.suite = Some(SuiteSource::default());
    let sandbox = run.stored();
    sandbox.write("ours/report.txt", "{{ report|tojson }}");
    let variables = serde_json::from_str(
        &sandbox
            .mpitrial("report out --format text --template ours")
            .exits(0)
            .stdout,
    )
    .unwrap();

    let (manual, mut seen) = (manual(), BTreeSet::new());
    check(&manual, "Variables", &variables, &mut seen);
    let types = manual
        .lines()
        .filter_map(|line| line.strip_prefix("### "))
        .chain(["Variables"]);
    assert_eq!(seen, types.map(str::to_owned).collect());
}

#[test]
fn the_documented_files_blocks_and_examples_are_real() {
    let manual = manual();
    let bundled = std::fs::read_dir(checkout().join("templates"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let files = documented(&manual, "Files")
        .into_iter()
        .map(|(name, _)| name);
    assert_eq!(files.collect::<BTreeSet<_>>(), bundled.collect());
    let page = std::fs::read_to_string(checkout().join("templates/report.html")).unwrap();
    let blocks = page
        .split("{% block ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap());
    assert_eq!(
        documented(&manual, "Blocks")
            .iter()
            .map(|(name, _)| name)
            .collect::<Vec<_>>(),
        blocks.collect::<Vec<_>>()
    );

    let sandbox = MadeUp::transports("", 6).stored();
    let examples: Vec<&str> = manual
        .split("```jinja\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    sandbox.write("ours/report.html", examples[0]);
    sandbox.write("ours/report.md", examples[1]);
    assert_has(
        &report(&sandbox, "out --template ours"),
        "Acceptance test of rack 4",
    );
    assert_has(
        &report(&sandbox, "out --template ours --format md"),
        "| tcp | 8 B | 4.00 µs | 20x slower |",
    );
}
