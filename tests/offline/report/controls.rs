//! What a reader can do with the page alone. Each control is worked by the keyboard.

use serde_json::json;

use super::made_up::{MadeUp, assert_has, assert_lacks, is};
use super::page::{choose, show, visible};
use crate::support::Sandbox;
use crate::support::browser::Browser;

#[test]
fn tables_sort_by_what_their_entries_mean() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let times = [
        ("a", 2e-6),
        ("b", 9e-7),
        ("c", 3e-3),
        ("d", 2.2e-6),
        ("e", 1.8e-6),
    ];
    let time = |cell: &_, _| {
        times
            .iter()
            .find(|(name, _)| is(cell, "axis.x", name))
            .unwrap()
            .1
    };
    let _sandbox = show(
        &mut browser,
        MadeUp::plan("axis.x=a,b,c,d,e", &[8])
            .compared("axis.x", "a")
            .measured(8, time),
    );
    let mut order = |column: usize| {
        browser.press(&format!("#kernel-1 th:nth-child({column}) button"), "Enter");
        visible(&mut browser, "#kernel-1 details[open] td:first-child")
            .concat()
            .replace("x=", "")
    };
    assert_eq!([order(2), order(2)], ["beadc", "cdaeb"]);
    // 2.2x faster, 11% faster, 10% slower, 1500x slower, and the baseline, which has no entry.
    assert_eq!([order(3), order(3)], ["bedca", "cdeba"]);
    assert_eq!([order(4), order(1)], ["cdaeb", "abcde"]);
}

#[test]
fn a_series_can_be_hidden_and_a_plot_saved_as_it_is_shown() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let sandbox = show(&mut browser, MadeUp::transports("affinity=core,none", 9));
    const PLOT: &str = "#kernel-1 .panel:first-of-type figure:first-child";
    let lines = |browser: &mut Browser| visible(browser, &format!("{PLOT} .line")).len();
    browser.press(&format!("{PLOT} .key.s0"), " ");
    assert_eq!(lines(&mut browser), 1);

    let mut save =
        |place: usize| browser.download(&format!("{PLOT} button:nth-child({place})"), &sandbox);
    let [(svg_name, svg), (png_name, png), (_, data)] = [1, 2, 3].map(&mut save);
    assert_eq!(
        [&svg_name, &png_name],
        [
            "made-up-pingpong-affinity-core-time.svg",
            "made-up-pingpong-affinity-core-time.png"
        ]
    );
    let rows: Vec<_> = csv::Reader::from_reader(&data[..])
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(data.starts_with(b"series,size,value (s),ci_low,ci_high\n") && rows.len() == 14);
    assert_eq!(
        (&rows[7][0], &rows[7][1], &rows[7][2]),
        ("tcp", "8", "4.00157e-6")
    );
    browser.press(&format!("{PLOT} .key.s0"), "Enter");
    assert_eq!(lines(&mut browser), 2);
    assert_eq!(browser.complaints(), [json!(null); 0]);

    // Each file, on its own, has its titles, its colours and a background.
    browser.open(&sandbox.write("alone.svg", svg));
    let texts = visible(&mut browser, "text").join("|");
    assert_has(
        &texts,
        "made-up / pingpong / affinity=core / time|lower is better|tcp|",
    );
    assert_lacks(&texts, "shm");
    assert_eq!(
        browser.eval("getComputedStyle(document.querySelector('.line')).stroke"),
        "rgb(213, 94, 0)"
    );
    browser.open(&sandbox.write(
        "alone.html",
        format!("<img src='data:image/png;base64,{}'>", base64(&png)),
    ));
    let colours = browser.eval(
        "(image => { const canvas = new OffscreenCanvas(image.width, image.height).getContext('2d');
           canvas.drawImage(image, 0, 0);
           const pixels = new Uint32Array(canvas.getImageData(0, 0, image.width, image.height).data.buffer);
           return [image.width, pixels[0] == 0xffffffff, pixels.includes(0xff005ed5), pixels.includes(0xffb27200)] })(document.images[0])",
    );
    assert_eq!(colours, json!([1320, true, true, false]));
}

fn base64(bytes: &[u8]) -> String {
    let sandbox = Sandbox::new();
    let mut command = std::process::Command::new("base64");
    crate::support::Outcome::of(command.arg("-w0").arg(sandbox.write("bytes", bytes)))
        .exits(0)
        .stdout
}

#[test]
fn a_heat_map_gives_its_data_too() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let sandbox = show(
        &mut browser,
        MadeUp::all_pairs(&["a".into(), "b".into(), "c".into()], 1),
    );
    let (_, data) = browser.download("figure:has(.heat) button:last-child", &sandbox);
    let data = String::from_utf8(data).unwrap();
    assert_has(&data, "\"rank 1 on b\",\"rank 2 on c\",100\n");
    assert_eq!(data.lines().count(), 1 + 6);
}

#[test]
fn everything_opens_at_once_and_arrow_keys_walk_through_a_plot() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let _sandbox = show(&mut browser, MadeUp::transports("", 9).observed("box"));
    let closed = |browser: &mut Browser| {
        browser.eval("document.querySelectorAll('details:not([open])').length")
    };
    let before = closed(&mut browser);
    browser.press("nav > button", "Enter");
    assert!(closed(&mut browser) == 0 && before != 0);
    browser.press("nav > button", "Enter");
    assert_eq!(closed(&mut browser), before);

    for (key, tip) in [
        ("ArrowRight", "shm, 8 B: 200 ns"),
        ("ArrowRight", "shm, 64 B: 206 ns"),
        ("ArrowLeft", "shm, 8 B"),
    ] {
        browser.press("#kernel-1 svg", key);
        assert_has(&visible(&mut browser, ".tip").concat(), tip);
    }
    // Nothing that a pointer can work is beyond the Tab key.
    assert_eq!(browser.eval("[...document.querySelectorAll('button, select, summary, a, .key, svg')].filter(it => it.tabIndex < 0).length"), 0);
}

#[test]
#[ignore = "renders large pages in a browser"]
fn the_sticky_bar_covers_no_target_however_it_wraps() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let axes = "kernel=one,two,three transport=shm,tcp affinity=core,none scheduler=other,batch wait=spin,yield";
    let _sandbox = show(
        &mut browser,
        MadeUp::plan(axes, &[8, 64])
            .measured(1, |_, _| 1e-6)
            .failed(5, "it crashed", ""),
    );
    for width in [1280, 700, 390] {
        browser.set_width(width);
        choose(
            &mut browser,
            "wait",
            if width == 700 { "yield" } else { "all" },
        );
        for target in ["kernel-3", "cells", "kernel-2", "cell-5"] {
            browser.press(&format!("a[href='#{target}']"), "Enter");
            let gap = browser.eval(&format!(
                "document.getElementById('{target}').getBoundingClientRect().top
                 - Math.max(0, document.querySelector('nav').getBoundingClientRect().bottom)"
            ));
            assert!(
                (0.0..400.0).contains(&gap.as_f64().unwrap()),
                "{target} at {width}: {gap}"
            );
        }
    }
    browser.set_width(1280);
    browser.settle();
    assert_eq!(
        browser.eval("getComputedStyle(document.querySelector('nav')).position"),
        "sticky"
    );
}
