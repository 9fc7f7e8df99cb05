//! Whatever users and plugins call things stays text.

use mpitrial::model::{SiteSource, SuiteSource};

use super::made_up::{MadeUp, assert_has, assert_lacks};

pub const NASTY: &str =
    "=1+1 <script>alert(1)</script><img src=x> a|b \"c\" 'd' ``` [e](f) </details> {{ 7*7 }}";

/// It has the text in every place that can hold any.
pub fn hostile() -> MadeUp {
    let mut run =
        MadeUp::plan("axis.mode=plain,odd,broken", &[8, 64, 512]).compared("axis.mode", "plain");
    run.header.cells[1]
        .keys
        .insert("axis.mode".into(), NASTY.into());
    run = run
        .measured(6, |_, size| 1e-6 + size as f64 * 1e-9)
        .labelled("note", NASTY);
    run = run
        .failed(2, NASTY, &format!("\x1b[2J\n\n{NASTY}\n```\n{NASTY}"))
        .observed(NASTY);
    run.launches[0]
        .warnings
        .push(format!("{NASTY}\n\n# {NASTY}"));
    run.launches[0].sizes[0].note = Some(NASTY.into());
    let header = &mut run.header;
    (header.name, header.description) = (NASTY.into(), Some(NASTY.into()));
    header.suite = Some(SuiteSource {
        name: NASTY.into(),
        text: NASTY.into(),
        included: [(NASTY.into(), NASTY.into())].into(),
        site: Some(SiteSource {
            name: NASTY.into(),
            file: NASTY.into(),
            text: NASTY.into(),
            ..SiteSource::default()
        }),
        ..SuiteSource::default()
    });
    header.provenance.insert(NASTY.into(), NASTY.into());
    header.cells[0].command = Some(NASTY.into());
    let kernel = header.kernels.get_mut("pingpong").unwrap();
    (
        kernel.summary,
        kernel.metrics[0].definition,
        kernel.metrics[1].unit,
    ) = (NASTY.into(), NASTY.into(), "<script>".into());
    run
}

fn hostile_runs() -> [MadeUp; 2] {
    [
        hostile(),
        MadeUp::all_pairs(&[NASTY.to_owned(), "other".to_owned()], 0),
    ]
}

#[test]
fn html_holds_no_markup_of_the_run() {
    for run in hostile_runs() {
        let html = run.stored().mpitrial("report out").exits(0).stdout;
        assert_eq!(html.matches("<script>").count(), 1);
        assert_eq!(
            html.matches("</details>").count(),
            html.matches("<details").count()
        );
        for raw in ["<img", "\"c\"", "\x1b"] {
            assert_lacks(&html, raw);
        }
        assert_has(
            &html,
            "=1+1 &lt;script&gt;alert(1)&lt;/script&gt;&lt;img src=x&gt; a|b &quot;c&quot; &#39;d&#39;",
        );
    }
}

#[test]
fn plots_are_well_formed_and_hold_no_markup_of_the_run() {
    for run in hostile_runs() {
        let sandbox = run.stored();
        sandbox.mpitrial("report out --out report.md").exits(0);
        let mut mentions = 0;
        for file in std::fs::read_dir(sandbox.path("report-plots")).unwrap() {
            let svg = std::fs::read_to_string(file.unwrap().path()).unwrap();
            for node in roxmltree::Document::parse(&svg).unwrap().descendants() {
                assert!(
                    ["", "svg", "style", "g", "path", "rect", "text", "title"]
                        .contains(&node.tag_name().name())
                );
                let texts = node.text().into_iter().chain(node.attribute("data-names"));
                mentions += texts
                    .filter(|text| text.contains("<script>alert(1)</script>"))
                    .count();
            }
        }
        assert!(mentions > 0);
    }
}

#[test]
fn markdown_keeps_its_tables_and_code_blocks_whole() {
    for run in hostile_runs() {
        let markdown = run
            .stored()
            .mpitrial("report out --format md")
            .exits(0)
            .stdout;
        let (mut fence, mut columns) = (None, None);
        for line in markdown.lines() {
            let ticks = line.bytes().take_while(|&byte| byte == b'`').count();
            match fence {
                Some(length) if ticks >= length => fence = None,
                Some(_) => {}
                None if ticks >= 3 => fence = Some(ticks),
                None if line.starts_with("<details>") => {
                    assert_eq!(line.matches('<').count(), 3, "{line}")
                }
                None => {
                    assert!(line == "</details>" || !line.contains('<'), "{line}");
                    assert!(!line.contains("[e](f)") && !line.contains(" a|b"), "{line}");
                    let bars = line
                        .starts_with('|')
                        .then(|| line.replace("\\|", "").matches('|').count());
                    assert!(
                        bars.is_none() || columns.is_none() || bars == columns,
                        "{line}"
                    );
                    columns = bars;
                }
            }
        }
        assert_eq!(fence, None);
        assert_has(&markdown, r#"&lt;img src=x&gt; a\|b "c""#);
    }
}

#[test]
fn junit_and_csv_keep_the_same_text_as_text() {
    let sandbox = hostile().stored();
    let junit = sandbox
        .mpitrial("compare out --format junit")
        .exits(3)
        .stdout;
    let junit = roxmltree::Document::parse(&junit).unwrap();
    assert!(
        junit
            .descendants()
            .all(|node| !["script", "img"].contains(&node.tag_name().name()))
    );
    assert!(junit.descendants().any(|node| {
        node.attribute("name")
            .is_some_and(|name| name.contains(NASTY))
    }));

    let table = sandbox.mpitrial("export out --format csv").exits(0).stdout;
    let rows: Vec<_> = csv::Reader::from_reader(table.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(rows.iter().flatten().all(|field| !field.starts_with('=')));
    assert!(rows.iter().flatten().any(|field| field.ends_with(NASTY)));
}

#[test]
fn plain_text_and_the_summary_hold_nothing_that_a_terminal_would_obey() {
    let mut run = MadeUp::plan("wait=spin,yield", &[8])
        .measured(1, |_, _| 1e-6)
        .failed(1, "bad\x1b[2J\x07", "");
    run.header.name = "name\x1b]0;x\x07".into();
    let sandbox = run.stored();
    let summary = mpitrial::modes::stored::summary(
        &mpitrial::store::Run::open(&sandbox.path("out")).unwrap(),
    );
    for text in [
        summary,
        sandbox.mpitrial("report out --format text").exits(0).stdout,
    ] {
        assert_has(&text, " bad");
        assert!(
            text.chars()
                .all(|letter| letter == '\n' || !letter.is_control()),
            "{text:?}"
        );
    }
}
