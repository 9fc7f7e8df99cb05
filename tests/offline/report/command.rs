//! The command's files and errors.

use std::fs;

use super::made_up::{MadeUp, assert_has, assert_lacks};

#[test]
fn the_same_run_renders_to_the_same_bytes_wherever_it_lies() {
    let files = || {
        let sandbox = MadeUp::transports("affinity=core,none ranks=2,3,4", 2)
            .observed("box")
            .stored();
        mpitrial::modes::stored::write_reports(
            &mpitrial::store::Run::open(&sandbox.path("out")).unwrap(),
        )
        .unwrap();
        assert_eq!(
            sandbox.mpitrial("report out").exits(0).stdout,
            sandbox.read("out/report.html")
        );
        let plots = (1..=fs::read_dir(sandbox.path("out/report-plots"))
            .unwrap()
            .count())
            .map(|n| format!("report-plots/plot-{n}.svg"));
        let names = ["report.html", "report.md"]
            .map(str::to_owned)
            .into_iter()
            .chain(plots);
        names
            .map(|name| sandbox.read(&format!("out/{name}")))
            .collect::<Vec<_>>()
    };
    assert!(files() == files());
}

#[test]
fn markdown_links_exactly_the_plots_that_lie_beside_it() {
    let sandbox = MadeUp::transports("affinity=core,none", 6).stored();
    for (selection, count) in [("", 7), ("--where affinity=none", 4)] {
        sandbox
            .mpitrial(&format!(
                "report out --out 'sent/to (a) list.md' {selection}"
            ))
            .exits(0);
        let markdown = sandbox.read("sent/to (a) list.md");
        let links: Vec<&str> = markdown
            .lines()
            .filter_map(|line| line.split_once("](")?.1.strip_suffix(')'))
            .collect();
        assert!(links.iter().all(|link| {
            sandbox
                .read(&format!("sent/{link}"))
                .starts_with("<svg xmlns=")
        }));
        assert_eq!(
            (
                links.len(),
                fs::read_dir(sandbox.path("sent/to--a--list-plots"))
                    .unwrap()
                    .count()
            ),
            (count, count)
        );
    }
    let piped = sandbox.mpitrial("report out --format md").exits(0).stdout;
    assert_has(
        &piped,
        "| size | shm | tcp | against shm |\n| ---: | ---: | ---: | ---: |\n| 8 B | 200 ns",
    );
    assert_lacks(&piped, "![");
}

#[test]
fn a_report_is_written_through_a_link_and_not_over_it() {
    let sandbox = MadeUp::transports("", 1).stored();
    std::os::unix::fs::symlink(sandbox.write("real.txt", "old"), sandbox.path("link.txt")).unwrap();
    sandbox.mpitrial("report out --out link.txt").exits(0);
    assert!(
        sandbox.path("link.txt").is_symlink() && sandbox.read("real.txt").starts_with("made-up")
    );
}

#[test]
fn wrong_arguments_are_refused_with_a_next_step() {
    let sandbox = MadeUp::transports("ranks=2", 1).stored();
    let launches = sandbox.read("out/launches.jsonl");
    for (args, message) in [
        ("nowhere", "nowhere is not a run folder"),
        ("out --axis transprot", "did you mean \"transport\"?"),
        ("out --axis ranks", "ranks is 2 in every cell"),
        (
            "out --axis transport --baseline tpc",
            "did you mean \"tcp\"?",
        ),
        ("out --baseline tcp", "--axis"),
        ("out --where transport", "has no `=`"),
        ("out --where transport=verbs", "expected one of: shm, tcp"),
        ("out --where size=8", "at all its sizes"),
        ("out --out out", "cannot write out"),
        ("out --out out/launches.jsonl", "is part of the run"),
        (
            "out --template nowhere",
            "cannot read the templates in nowhere",
        ),
        ("out --template out", "overrides no template"),
    ] {
        assert_eq!(
            sandbox
                .mpitrial(&format!("report {args}"))
                .exits(2)
                .says(message)
                .stdout,
            ""
        );
    }
    assert_eq!(sandbox.read("out/launches.jsonl"), launches);
}
