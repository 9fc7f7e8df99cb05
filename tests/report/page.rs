//! The page in a real browser.

use std::path::PathBuf;

use serde_json::json;

use super::browser::Browser;
use super::escaping;
use super::made_up::{MadeUp, assert_has};
use crate::support::{Json, Sandbox};

/// Its sandbox must outlive the path.
fn page(run: MadeUp) -> (Sandbox, PathBuf) {
    let sandbox = run.stored();
    sandbox.mpitrial("report out --out page.html").exits(0);
    let path = sandbox.path("page.html");
    (sandbox, path)
}

fn visible(browser: &mut Browser, selector: &str) -> Json {
    let all = format!("[...document.querySelectorAll({})]", json!(selector));
    browser.eval(&format!(
        "{all}.filter(element => element.getClientRects().length).map(element => element.textContent)"
    ))
}

fn choose(browser: &mut Browser, axis: usize, name: &str) {
    browser.eval(&format!(
        "(select => {{ select.selectedIndex = [...select.options].findIndex(option => option.text == {});
           select.dispatchEvent(new Event('change', {{bubbles: true}})) }})(document.querySelectorAll('select')[{axis}])",
        json!(name)
    ));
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
fn pages_open_offline_without_errors_and_fit_a_phone() {
    let Some(mut browser) = Browser::start() else { return };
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
        browser.eval("document.querySelectorAll('details').forEach(details => details.open = true)");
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
        assert_eq!(browser.eval("[document.scripts.length, document.images.length]"), json!([1, 0]));
    }
    assert_eq!(browser.eval("document.querySelector('h1').textContent"), escaping::NASTY);
}

#[test]
fn the_browser_check_notices_errors_and_requests() {
    let Some(mut browser) = Browser::start() else { return };
    let sandbox = Sandbox::new();
    for html in ["<script>missing()</script>", "<img src='beside.png'>"] {
        browser.open(&sandbox.write("page.html", html));
        assert!(!browser.complaints().is_empty(), "{html}");
    }
}

#[test]
fn the_filter_hides_other_values_and_hovering_shows_numbers() {
    let Some(mut browser) = Browser::start() else { return };
    let (_sandbox, path) = page(MadeUp::transports("affinity=core,none", 9));
    browser.open(&path);
    assert_eq!(visible(&mut browser, "h3"), json!(["affinity=core", "affinity=none"]));
    choose(&mut browser, 1, "none");
    assert_eq!(visible(&mut browser, "h3"), json!(["affinity=none"]));
    choose(&mut browser, 0, "tcp");
    assert_eq!(visible(&mut browser, ".cell > summary b"), json!(["pingpong, tcp, affinity=none"]));
    assert_eq!(visible(&mut browser, "figure:first-child g text"), json!(["tcp"]));
    choose(&mut browser, 0, "all");
    choose(&mut browser, 1, "all");
    assert_eq!(visible(&mut browser, ".cell").as_array().unwrap().len(), 4);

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
    let Some(mut browser) = Browser::start() else { return };
    let (_sandbox, path) = page(MadeUp::transports("", 8));
    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open(&path);
    assert_has(
        visible(&mut browser, ".answers li")[0].as_str().unwrap(),
        "tcp takes 20 times as long as shm",
    );
    assert_eq!(visible(&mut browser, "svg").as_array().unwrap().len(), 3);
    assert_eq!(visible(&mut browser, "select"), json!([]));

    let mut paper = |media: &str, scheme: &str| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
        browser.eval("getComputedStyle(document.body).backgroundColor")
    };
    assert_eq!(paper("screen", "light"), "rgb(255, 255, 255)");
    assert_eq!(paper("screen", "dark"), "rgb(20, 24, 29)");
    assert_eq!(paper("print", "dark"), "rgb(255, 255, 255)");
}
