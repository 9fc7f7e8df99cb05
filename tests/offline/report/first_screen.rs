//! What a reader who was sent the page sees in it, in a real browser.

use serde_json::json;

use super::made_up::{MadeUp, assert_has, assert_lacks, is};
use super::page::{show, visible};
use crate::support::browser::Browser;

fn text(browser: &mut Browser, selector: &str) -> String {
    visible(browser, selector)
        .join("|")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_largest_effect_and_the_picture_of_all_are_on_the_first_screen() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let time = |cell: &_, size| match size {
        _ if is(cell, "mpi", "openmpi") => 7e-6,
        4096 if is(cell, "kernel", "bcast") => 2e-6,
        512 if is(cell, "kernel", "bcast") => 5e-6,
        8 if is(cell, "kernel", "pingpong") => 7.84e-6,
        _ => 7e-6,
    };
    let run = MadeUp::plan(
        "kernel=pingpong,bcast,alltoall mpi=openmpi,mpich",
        &[8, 512, 4096, 1 << 20],
    );
    let _sandbox = show(
        &mut browser,
        run.compared("mpi", "openmpi").measured(10, time),
    );
    assert_eq!(
        text(&mut browser, ".headline p:first-child"),
        "bcast: mpich is 3.5x faster than openmpi at 4 KiB (95% interval 3.46x to 3.54x), and faster from 512 B to 4 KiB; \
         it is 12% slower for pingpong at 8 B (11% to 13%)."
    );
    assert_eq!(
        text(&mut browser, ".overview .amount"),
        "▼12%|?|?|?|?|▲40%|▲3.5x|?|?|?|?|?"
    );
    assert_has(
        &browser.hover(".overview .row .blank", (0.5, 0.5)),
        "pingpong at 512 B: 0% slower (95% interval 1.2% faster to 1.2% slower), undecided",
    );
    for width in [1280, 390] {
        browser.set_width(width);
        assert_eq!(browser.eval("scrollTo(0, 0), document.querySelector('.overview svg').getBoundingClientRect().bottom < innerHeight"), true);
    }

    // Sentences, tables, ticks and tips all put a change in one way.
    let page = browser
        .eval("document.querySelector('main').textContent")
        .as_str()
        .unwrap()
        .to_owned();
    assert_has(&page, "12% slower (11% to 13%)");
    let other_ways = regex::Regex::new(r"[+-]\d[\d.,]*%|% worse|times as|×|[( ][+-]\d").unwrap();
    assert_eq!(other_ways.find(&page).map(|found| found.as_str()), None);
}

#[test]
#[ignore = "renders large pages in a browser"]
fn a_long_sweep_has_its_latency_its_peak_and_its_jump_and_every_mark_its_own_tip() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let _sandbox = show(&mut browser, super::sweeps::transports());
    let answers = text(&mut browser, ".answers");
    assert_has(
        &answers,
        "shm: the latency is 200 ns at 1 B; the bandwidth peaks at 9.95 GB/s at 4 MiB, and reaches half of that at 2896 B.",
    );
    assert_has(
        &answers,
        "The time jumps: 3.5x slower between 4 KiB and 4.5 KiB. pingpong, tcp: the latency is 8.00 µs",
    );
    assert_lacks(&text(&mut browser, "main"), "fitted");
    assert_eq!(
        text(&mut browser, "#kernel-1 figure:first-child .jump"),
        "shm, a jump: 3.5x slower between 4 KiB and 4.5 KiB"
    );

    let wrong = browser.eval(
        "(plot => [...plot.querySelectorAll('.mark:has(title)')].map(mark => [mark, mark.textContent]).filter(([mark, own]) => {
            const [x, y] = mark.getAttribute('d').slice(1).split(/[ m]/).map(Number);
            const place = new DOMPoint(x, y).matrixTransform(plot.getScreenCTM());
            plot.dispatchEvent(new PointerEvent('pointermove', {clientX: place.x, clientY: place.y, bubbles: true}));
            return (window.tried = (window.tried ?? 0) + 1) && document.querySelector('.tip').textContent != own;
         }).map(([, own]) => own))(document.querySelector('#kernel-1 svg'))",
    );
    assert_eq!((wrong, browser.eval("tried")), (json!([]), json!(552)));
    assert_has(
        &browser.hover("#kernel-1 .s1 .mark[aria-label^='tcp, 2 KiB']", (0.5, -1.0)),
        "tcp, 2 KiB: ",
    );
}

#[test]
fn axes_are_ranked_within_a_kernel_on_true_pairs_and_their_values_are_explained() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let mut run = MadeUp::plan(
        "kernel=messages,counter ranks=1,2 affinity=spread,packed,none",
        &[0],
    );
    // `packed` is only measured with one rank, and `none` only with two.
    run.header.cells.retain(|cell| {
        !is(
            cell,
            "affinity",
            if is(cell, "ranks", "1") {
                "none"
            } else {
                "packed"
            },
        )
    });
    run.header
        .kernels
        .values_mut()
        .for_each(|kernel| kernel.default_sizes = None);
    let time = |cell: &_, _| match ["packed", "none"].map(|value| is(cell, "affinity", value)) {
        [true, _] if is(cell, "kernel", "counter") => 69e-6,
        [true, _] => 0.5e-6,
        [_, true] => 3e-6,
        _ => 1e-6,
    };
    let _sandbox = show(
        &mut browser,
        run.compared("affinity", "spread").measured(8, time),
    );
    let effects = text(&mut browser, ".effects");
    assert_has(
        &effects,
        "messages, time affinity3.0x messages is faster with spread than with none",
    );
    assert_has(
        &effects,
        "counter, time affinity69x counter is faster with spread than with packed",
    );
    assert_has(
        &text(&mut browser, ".glance dl"),
        "affinity=packed all ranks and threads of a host bound to one core",
    );
    assert_has(
        &text(&mut browser, "#kernel-2 dl"),
        "affinity=none not bound",
    );
    assert_lacks(
        &browser
            .eval("document.querySelector('main').textContent")
            .to_string(),
        " 0 B",
    );
}

#[test]
fn a_cell_draws_the_round_that_its_finding_quotes_and_its_table_agrees_with_its_timeline() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let mut run = MadeUp::plan("", &[8])
        .measured(4, |_, _| 1e-3)
        .observed("box");
    let threads =
        |run: &mut MadeUp, round: usize, change: fn(&mut mpitrial::model::ThreadUsage)| {
            let ranks = &mut run.launches[round - 1].observed.as_mut().unwrap().ranks;
            ranks
                .iter_mut()
                .flat_map(|rank| &mut rank.threads)
                .for_each(change);
        };
    // The ranks queued longest in round 3, and had the least CPU in round 2, in which they slept.
    threads(&mut run, 3, |thread| {
        (thread.cpu_time, thread.wait_time) = (Some(0.7), Some(1.3))
    });
    threads(&mut run, 2, |thread| {
        (thread.cpu_time, thread.wait_time) = (Some(0.1), Some(0.0))
    });
    let _sandbox = show(&mut browser, run);
    assert_has(
        &text(&mut browser, ".notices"),
        "each waiting for it 65% of the time",
    );
    assert_has(
        &text(&mut browser, ".notices"),
        "That is round 3, the worst launch",
    );
    browser.press(".notices a", "Enter");
    for title in visible(
        &mut browser,
        "#cell-0 figcaption, #cell-0 details:not(:first-of-type) summary",
    ) {
        assert_has(&title, "round 3");
    }
    assert_has(
        &text(&mut browser, "#cell-0 svg"),
        "rank 1: 65% waiting for a CPU",
    );
    assert_has(
        &text(&mut browser, "#cell-0 svg"),
        "rank 0 on CPU 1, 0-100 ms",
    );
    assert_has(&text(&mut browser, "#cell-0 svg"), "rank 0 ran on CPU 0-1");
    assert_has(&text(&mut browser, "#cell-0 td"), "rank 0|box|0-1|0-1|35%");
}
