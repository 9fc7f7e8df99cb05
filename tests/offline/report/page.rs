//! The page in a real browser.

use std::path::PathBuf;

use serde_json::json;

use super::escaping;
use super::made_up::{MadeUp, assert_has, is};
use crate::support::browser::Browser;
use crate::support::{Json, Sandbox, needs};

/// Its sandbox must outlive the path.
fn page(run: MadeUp) -> (Sandbox, PathBuf) {
    let sandbox = run.stored();
    sandbox.mpitrial("report out --out page.html").exits(0);
    let path = sandbox.path("page.html");
    (sandbox, path)
}

/// Opens the run's page. The sandbox must outlive that.
pub fn show(browser: &mut Browser, run: MadeUp) -> Sandbox {
    let (sandbox, path) = page(run);
    browser.open(&path);
    sandbox
}

/// The text of each such element that is displayed.
pub fn visible(browser: &mut Browser, selector: &str) -> Vec<String> {
    let all = format!("[...document.querySelectorAll({})]", json!(selector));
    let is_shown = "it => it.checkVisibility() && it.getClientRects().length";
    serde_json::from_value(browser.eval(&format!(
        "{all}.filter({is_shown}).map(it => it.textContent)"
    )))
    .unwrap()
}

pub fn choose(browser: &mut Browser, axis: &str, name: &str) {
    browser.eval(&format!(
        "(select => {{ select.selectedIndex = [...select.options].findIndex(option => option.text == {});
           select.dispatchEvent(new Event('change', {{bubbles: true}})) }})
         ([...document.querySelectorAll('select')].find(select => select.parentNode.textContent.startsWith('{axis} ')))",
        json!(name)
    ));
    browser.settle();
}

/// The texts of plots that touch each other or leave their plot.
const MISPLACED_LABELS: &str = "[...document.querySelectorAll('svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const labels = [...svg.querySelectorAll('text')].map(text => [text.textContent, text.getBoundingClientRect()]);
    const touch = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
    const leaves = box => box.left < frame.left - 4 || box.right > frame.right + 4 || box.bottom > frame.bottom + 4;
    return labels.filter(([, box], i) => leaves(box) || labels.slice(0, i).some(([, other]) => touch(box, other)));
  }).map(([text]) => text)";

#[test]
#[ignore = "renders large pages in a browser"]
fn pages_open_offline_without_errors_and_fit_a_phone() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let five_axes = "mpi=openmpi,mpich affinity=core,none scheduler=other,batch wait=spin,yield";
    let runs = [
        MadeUp::transports("", 8).observed("here"),
        MadeUp::plan("", &[0]).measured(1, |_, _| 1e-7),
        MadeUp::plan("", &[8]).failed(0, "it crashed", "Segmentation fault"),
        MadeUp::plan(&format!("transport=shm,tcp {five_axes}"), &[8]).measured(2, |_, _| 1e-6),
        MadeUp::cluster(),
        escaping::hostile(),
    ];
    for run in runs {
        let (_sandbox, path) = page(run);
        browser.open(&path);
        browser
            .eval("document.querySelectorAll('details').forEach(details => details.open = true)");
        for width in [360, 1280] {
            browser.set_width(width);
            assert_eq!(
                browser.eval("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "at {width}"
            );
            assert_eq!(browser.eval(MISPLACED_LABELS), json!([]), "at {width}");
        }
        assert_eq!(browser.complaints(), Vec::<Json>::new());
        assert_eq!(
            browser.eval("[document.scripts.length, document.images.length]"),
            json!([1, 0])
        );
    }
    assert_eq!(
        browser.eval("document.querySelector('h1').textContent"),
        escaping::NASTY
    );
}

#[test]
fn the_browser_check_notices_errors_and_requests() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let sandbox = Sandbox::new();
    for html in ["<script>missing()</script>", "<img src='beside.png'>"] {
        browser.open(&sandbox.write("page.html", html));
        assert!(!browser.complaints().is_empty(), "{html}");
    }
}

#[test]
fn the_whole_page_follows_the_filter() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let mut run = MadeUp::plan(
        "kernel=pingpong,bcast transport=shm,tcp affinity=core,none",
        &[8, 64],
    );
    run.header
        .cells
        .retain(|cell| is(cell, "kernel", "pingpong") || is(cell, "affinity", "core"));
    let time = |cell: &_, _| {
        if is(cell, "transport", "tcp") {
            2e-6
        } else {
            1e-6
        }
    };
    let _sandbox = show(
        &mut browser,
        run.compared("transport", "shm").measured(9, time),
    );
    let browser = &mut browser;
    assert_eq!(visible(browser, "h3"), ["affinity=core", "affinity=none"]);
    choose(browser, "affinity", "none");
    assert_eq!(visible(browser, "h3"), ["affinity=none"]);
    assert_eq!(visible(browser, "nav a"), ["pingpong", "Cells", "Method"]);
    assert_eq!(
        visible(browser, ".overview .row text:first-child"),
        ["pingpong, affinity=none"]
    );
    assert_eq!(
        visible(browser, ".headline b, .answers b"),
        ["pingpong, affinity=none:"]
    );

    choose(browser, "transport", "shm");
    assert_eq!(
        visible(browser, ".cell > summary b"),
        ["pingpong, shm, affinity=none"]
    );
    assert_eq!(
        visible(browser, ".panel figcaption b"),
        ["time", "bandwidth"]
    );
    assert_eq!(visible(browser, ".key"), ["shm", "shm"]);
    assert_eq!(visible(browser, ".panel details[open] th"), ["size", "shm"]);
    assert_eq!(
        visible(browser, ".panel details[open] tr:first-child td"),
        ["8 B", "1.00 µs (0.987-1.01)"]
    );

    choose(browser, "kernel", "bcast");
    assert_eq!(
        visible(browser, ".status"),
        ["Nothing matches kernel=bcast, transport=shm, affinity=none. Show all"]
    );
    assert_eq!(
        visible(browser, "nav a, main h2, figure"),
        ["Method", "Method"]
    );
    // A link to what is hidden brings it back.
    browser.eval("location.hash = 'cell-0'");
    browser.settle();
    assert_eq!(
        visible(browser, ".cell[open] > summary b"),
        ["pingpong, shm, affinity=core"]
    );
    choose(browser, "kernel", "bcast");
    browser.press(".status button", "Enter");
    assert_eq!(
        (
            visible(browser, ".cell").len(),
            visible(browser, ".status").len()
        ),
        (6, 0)
    );
}

#[test]
#[ignore = "prints two long pages"]
fn nothing_is_lost_in_print() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let Some(pdftotext) = needs::tool("pdftotext") else {
        return;
    };
    for has_scripts in [true, false] {
        browser.call(
            "Emulation.setScriptExecutionDisabled",
            json!({"value": !has_scripts}),
        );
        let run = MadeUp::plan("mpi=a,b,c,d,e,f", &[8, 64]).compared("mpi", "a");
        let mut run = run
            .measured(
                8,
                |cell, _| if is(cell, "mpi", "f") { 777e-6 } else { 1e-6 },
            )
            .observed("box");
        run.header.cells[5].command = Some("mpiexec -n 2 the-last-worker".into());
        let sandbox = show(&mut browser, run);
        sandbox.write(
            "page.b64",
            browser.call("Page.printToPDF", json!({}))["data"]
                .as_str()
                .unwrap(),
        );
        let printed = sandbox
            .shell(&format!(
                "base64 -d page.b64 | {} -raw - -",
                pdftotext.display()
            ))
            .exits(0)
            .stdout;
        let printed: String = printed.split_whitespace().collect();
        for part in [
            "both on box",
            "mpiexec -n 2 the-last-worker",
            "Timeline round",
            "82.4 kB/s",
            "777x slower (765x to 789x)",
            "seed 0",
        ] {
            assert_has(&printed, &part.replace(' ', ""));
        }
    }
}

#[test]
fn hovering_shows_numbers() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let _sandbox = show(&mut browser, MadeUp::transports("affinity=core,none", 9));
    assert_eq!(
        browser.hover(".s1 .mark:has(title)", (0.5, 0.5)),
        "tcp, 8 B: 4.00 µs (95% interval 3.95-4.05 µs)"
    );
    assert_eq!(browser.hover("h1", (0.5, 0.5)), "");

    let (_sandbox, path) = page(MadeUp::cluster());
    browser.open(&path);
    let tip = browser.hover(".heat .blank", (5.5 / 120.0, 77.5 / 120.0));
    assert_eq!(tip, "rank 77 on node77 to rank 5 on node5: 100 MB/s");
    assert_eq!(browser.complaints(), Vec::<Json>::new());
}

#[test]
fn the_page_reads_without_scripts_in_the_dark_and_in_print() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let (_sandbox, path) = page(MadeUp::transports("", 8));
    browser.call(
        "Emulation.setScriptExecutionDisabled",
        json!({"value": true}),
    );
    browser.open(&path);
    assert_has(
        &visible(&mut browser, ".headline")[0],
        "tcp is 20x slower than shm",
    );
    assert_eq!(visible(&mut browser, "svg").len(), 4);
    assert_eq!(visible(&mut browser, "select, button").len(), 0);

    let mut paper = |media: &str, scheme: &str| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"media": media, "features": features}),
        );
        browser.eval("getComputedStyle(document.body).backgroundColor")
    };
    assert_eq!(paper("screen", "light"), "rgb(255, 255, 255)");
    assert_eq!(paper("screen", "dark"), "rgb(20, 24, 29)");
    assert_eq!(paper("print", "dark"), "rgb(255, 255, 255)");
}
