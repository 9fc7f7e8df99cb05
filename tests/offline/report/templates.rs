//! Users' templates, and the documentation that they are written against.

use std::collections::BTreeSet;

use mpitrial::model::SuiteSource;
use mpitrial::present::Document;
use regex::Regex;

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

/// The rows of the table under a heading.
fn table_rows<'a>(manual: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let (_, rest) = manual
        .split_once(&format!("# {heading}\n"))
        .unwrap_or_else(|| panic!("no heading {heading}"));
    let section = rest.split("\n#").next().unwrap();
    let with_head = section.lines().filter(|line| line.starts_with('|'));
    with_head.skip(2)
}

/// The words of a text that stand between backticks.
fn code_words(text: &str) -> impl Iterator<Item = String> {
    text.split('`').skip(1).step_by(2).map(str::to_owned)
}

/// The names in the first column of the table under a heading.
fn documented(manual: &str, heading: &str) -> Vec<String> {
    let mut names = Vec::new();
    for row in table_rows(manual, heading) {
        names.extend(code_words(row.split(" | ").next().unwrap()));
    }
    names
}

/// The names of the fields of one type.
type Fields = BTreeSet<String>;

/// The fields of each type in the manual. What stands in brackets only describes a field.
fn documented_types(manual: &str) -> BTreeSet<Fields> {
    let brackets = Regex::new(r"\([^)]*\)").unwrap();
    table_rows(manual, "Types")
        .map(|row| code_words(&brackets.replace_all(row, "")).collect())
        .collect()
}

/// Notes the fields of each object within a value. The maps called `keys` have no fixed fields.
fn collect_types(value: &Json, types: &mut BTreeSet<Fields>) {
    match value {
        Json::Array(items) => {
            for item in items {
                collect_types(item, types);
            }
        }
        Json::Object(fields) => {
            types.insert(fields.keys().cloned().collect());
            for (name, field) in fields {
                if name != "keys" {
                    collect_types(field, types);
                }
            }
        }
        _ => {}
    }
}

/// A template that prints every variable, as one JSON object.
fn template_of_all_variables() -> String {
    let document = serde_json::to_value(Document::default()).unwrap();
    let mut fields = Vec::new();
    for name in document.as_object().unwrap().keys() {
        fields.push(format!("'{name}': {name}"));
    }
    ["{{ {", &fields.join(", "), "}|tojson }}"].concat()
}

#[test]
fn the_documented_variables_are_the_real_ones() {
    let mut run = MadeUp::transports("wait=spin,yield", 6).failed(3, "it crashed", "log");
    run.header.suite = Some(SuiteSource::default());
    let sandbox = run.stored();
    sandbox.write("ours/report.txt", template_of_all_variables());
    let variables = serde_json::from_str(
        &sandbox
            .mpitrial("report out --format text --template ours")
            .exits(0)
            .stdout,
    )
    .unwrap();

    let mut real = BTreeSet::new();
    collect_types(&variables, &mut real);

    let manual = manual();
    let mut expected = documented_types(&manual);
    expected.insert(Fields::from_iter(documented(&manual, "Variables")));
    assert_eq!(real, expected);
}

#[test]
fn the_documented_files_blocks_and_examples_are_real() {
    let manual = manual();
    let bundled = std::fs::read_dir(checkout().join("templates"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let files = documented(&manual, "Files");
    assert_eq!(BTreeSet::from_iter(files), bundled.collect());
    let page = std::fs::read_to_string(checkout().join("templates/report.html")).unwrap();
    let blocks = page
        .split("{% block ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap());
    assert_eq!(documented(&manual, "Blocks"), blocks.collect::<Vec<_>>());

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
