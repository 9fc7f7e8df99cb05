//! What the first screen claims, and what it must not.

use mpitrial::model::{Check, Limit, Selector, Standing};
use mpitrial::store::Run;

use super::made_up::{MadeUp, assert_has, assert_lacks, is, report};
use crate::support::Sandbox;

fn text(run: MadeUp) -> String {
    report(&run.stored(), "out --format text")
}

/// At 8 B, tcp takes this many times as long as shm.
fn slower_by(factor: f64, rounds: u32) -> MadeUp {
    let time = |cell: &_, _| {
        if is(cell, "transport", "tcp") {
            factor * 1e-6
        } else {
            1e-6
        }
    };
    MadeUp::plan("transport=shm,tcp", &[8])
        .compared("transport", "shm")
        .measured(rounds, time)
}

#[test]
fn a_sweep_is_told_by_its_largest_effect_and_how_far_that_reaches() {
    let text = text(MadeUp::transports("", 10));
    assert_has(
        &text,
        "pingpong: tcp is 20x slower than shm at 8 B (95% interval 19.8x to 20.3x), and slower from 8 B to 1 MiB.",
    );
    assert_has(
        &text,
        "Medians at 8 B: 4.00 µs against 200 ns. Of all 7 points: 7 slower.",
    );
    assert_has(
        &text,
        "8 B 200 ns (197-203) 4.00 µs (3.95-4.06) 20x slower (19.8x to 20.3x)",
    );
}

#[test]
fn each_size_of_difference_is_put_as_people_would_say_it() {
    for (factor, claim) in [
        (
            1.25,
            "tcp is 25% slower than shm at 8 B (95% interval 24% to 27%)",
        ),
        (
            0.8,
            "tcp is 25% faster than shm at 8 B (95% interval 24% to 27%)",
        ),
        (
            0.25,
            "tcp is 4.0x faster than shm at 8 B (95% interval 3.95x to 4.05x)",
        ),
        (
            1.001,
            "tcp shows no clear difference from shm at 8 B (95% interval 1.1% faster to 1.3% slower)",
        ),
    ] {
        assert_has(&text(slower_by(factor, 10)), claim);
    }
}

#[test]
fn a_rate_is_put_as_its_time_would_be_and_another_metric_by_its_name() {
    let mut run = slower_by(1.25, 10);
    run.header
        .kernels
        .get_mut("pingpong")
        .unwrap()
        .metrics
        .reverse();
    assert_has(
        &text(run),
        "tcp is 25% slower than shm at 8 B (95% interval 24% to 27%)",
    );
    let mut run = slower_by(3.0, 10);
    run.header.kernels.get_mut("pingpong").unwrap().metrics[0].unit = "J".into();
    assert_has(&text(run), "tcp is 3.0x worse in time than shm");
}

#[test]
fn too_few_launches_give_an_observation_and_no_claim() {
    let one = text(slower_by(20.0, 1));
    assert_has(
        &one,
        "tcp was 20x slower than shm at 8 B (1 launch against 1, no interval), with too few launches",
    );
    assert_has(&one, "Run or import more repeats");
    assert_lacks(&one, "(95% interval");
    let four = text(MadeUp::transports("", 4));
    assert_has(&four, "tcp was 20x slower than shm at 8 B");
    assert_has(&four, "a verdict on 7 points takes 5 launches a side");
}

#[test]
fn a_gate_leads_with_what_fails_it_and_else_with_what_is_within_its_margin() {
    let gated = |time: fn(u64) -> f64| {
        let time = |cell: &_, size| {
            if is(cell, "mpi", "new") {
                time(size)
            } else {
                1.0
            }
        };
        let mut run = MadeUp::plan("mpi=old,new", &[8, 64, 512])
            .compared("mpi", "old")
            .measured(10, time);
        run.header.compare[0].margin = Some(0.05);
        text(run)
    };
    let failed = gated(|size| [0.1, 1.2, 1.0][size.ilog(8) as usize - 1]);
    assert_has(
        &failed,
        "* pingpong: new is 20% slower than old at 64 B (95% interval 19% to 21%); it is 10x faster at 8 B",
    );
    assert_has(
        &failed,
        "Of all 3 points: 1 over 5% slower, 1 over 5% faster, 1 within the margin.",
    );
    assert_has(
        &gated(|size| if size == 8 { 1.05 } else { 1.0 }),
        "new is within 5% of old at 2 of 3 points, and the others are undecided",
    );
}

#[test]
fn a_gate_and_a_limit_give_their_outcome_first() {
    for (factor, rounds, outcome) in [
        (1.0, 10, "passed"),
        (1.5, 10, "failed"),
        (1.5, 2, "could not decide"),
    ] {
        let mut run = slower_by(factor, rounds);
        run.header.compare[0].margin = Some(0.05);
        assert_has(&text(run), &format!("The gate {outcome}."));
    }
    let mut run = slower_by(3.0, 10);
    run.header.limits.push(Limit {
        filter: Selector::new(),
        metric: "time".into(),
        min: None,
        max: Some(2e-6),
        ..Limit::default()
    });
    let text = text(run);
    assert_has(&text, "The gate failed.");
    assert_has(&text, "limit: time at most 2.00 µs");
    assert_has(&text, "pingpong tcp 8 B 3.00 µs 2.96-3.04 µs broken");
}

#[test]
fn a_contradicted_cell_is_flagged_and_neither_drawn_nor_compared() {
    let mut run = slower_by(20.0, 6);
    let check = Check {
        label: "transport".into(),
        standing: Standing::Contradicted,
        detail: "no TCP traffic".into(),
    };
    run.launches.last_mut().unwrap().evidence.push(check);
    let html = report(&run.stored(), "out");
    assert_has(&html, "1 cell did not run as specified");
    assert_has(
        &html,
        "contradicted</span><div> <a href=\"#cell-1\">pingpong, tcp</a> <p>no TCP traffic.",
    );
    assert_lacks(&html, "20x slower");
    assert_lacks(&html, "<title>tcp");
}

#[test]
fn runs_that_differ_in_a_label_are_compared_along_it() {
    let sandbox = Sandbox::new();
    for (name, time) in [("4bsd", 1e-3), ("ule", 2.5e-3)] {
        let mut run = MadeUp::plan("", &[1 << 20])
            .measured(8, |_, _| time)
            .labelled("sched", name);
        run.header
            .provenance
            .insert("host.kernel".into(), format!("7.0-{name}"));
        run.store(&sandbox, name);
    }
    let text = report(&sandbox, "4bsd ule --format text");
    assert_has(&text, "sched=ule is 2.5x slower than sched=4bsd at 1 MiB");
    assert_has(&text, "the runs also differ in host.kernel");
    let text = report(
        &sandbox,
        "4bsd ule --format text --axis label.sched --baseline ule",
    );
    assert_has(&text, "sched=4bsd is 2.5x faster than sched=ule");
}

#[test]
fn a_series_of_runs_gets_its_history_in_the_order_of_time() {
    let sandbox = Sandbox::new();
    for day in 10..22 {
        let time = if day < 16 { 1e-6 } else { 2e-6 } + f64::from(day % 3) * 1e-9;
        let mut run = MadeUp::plan("", &[8]).measured(6, |_, _| time);
        run.header.started = format!("2030-01-{day}T00:00:00Z");
        run.store(&sandbox, &format!("day{day}"));
    }
    let backwards: Vec<String> = (10..22).rev().map(|day| format!("day{day}")).collect();
    let html = report(&sandbox, &backwards.join(" "));
    assert_has(
        &html,
        "pingpong at 8 B became 2.0x slower with run day16: its time went from 1.00 µs to 2.00 µs.",
    );
    assert_has(&html, "<title>day10, 2030-01-10 00:00 UTC: 1.00 µs");
}

#[test]
fn the_summary_is_short_however_many_cells_there_are() {
    let summary = |axes| {
        mpitrial::modes::stored::summary(
            &Run::open(&MadeUp::transports(axes, 8).stored().path("out")).unwrap(),
        )
    };
    let few = summary("");
    assert!(
        few.starts_with("pingpong: tcp is 20x slower than shm at 8 B"),
        "{few}"
    );
    assert!(few.lines().count() <= 10, "{few}");
    let many =
        summary("ranks=2,3,4,5 affinity=core,none,spread wait=spin,yield scheduler=other,batch");
    assert_has(&many, "Of all 336 points: 336 slower.");
    assert_has(&many, "more cells in the report");
    assert_eq!(
        many.matches("baseline\n").count(),
        many.matches("20x slower (").count()
    );
    assert!(many.lines().count() <= 32, "{many}");
}
