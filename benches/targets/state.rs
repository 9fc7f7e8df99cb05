//! What taking the machine's state out of ratios gains, and that it costs no honesty.

use itertools::Itertools;
use mpitrial::analysis::stats::{mean, median};
use mpitrial::analysis::{Adjust, Comparison, Dataset, Overrides, Verdict, compare_runs};
use mpitrial::store::Run;

use crate::sides::{Side, at_most, print_figure, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

const SLOWDOWN: f64 = 1.15;

fn suite(mpi: &str, keys: &str, tables: &str) -> String {
    format!("[matrix]\nkernel = 'pingpong'\nmpi = '{mpi}'\ntransport = 'shm'\n{keys}\n{tables}")
}

/// Two sides of 10 launches that differ in nothing, at 20 sizes.
fn unchanged(mpi: &str) -> String {
    let gate = "[axis.side.a]\n[axis.side.b]\n[compare]\naxis = 'axis.side'\nbaseline = 'a'\nmargin = '5%'";
    suite(mpi, "affinity = 'core'\nsizes = '2..1MiB *2'\naxis.side = ['a', 'b']", gate)
}

fn judged<T>(run: &Run, adjust: Adjust, look: impl FnOnce(&Comparison) -> T) -> T {
    look(&Dataset::of(run).adjusting(adjust).comparisons()[0])
}

fn fails(comparison: &Comparison) -> bool {
    comparison.count(Verdict::Regressed) > 0
}

fn percent(cases: impl Iterator<Item = bool>) -> f64 {
    100.0 * mean(&cases.map(f64::from).collect_vec()).unwrap()
}

/// With the samples of its second side made slower at these sizes.
fn slowed(run: &Run, at: impl Fn(u64) -> bool) -> Run {
    let mut run = run.clone();
    let sizes =
        run.launches.iter_mut().filter(|launch| launch.cell == 1).flat_map(|launch| &mut launch.sizes);
    let series = sizes.filter(|measured| at(measured.size)).flat_map(|measured| &mut measured.series);
    series.flat_map(|series| &mut series.samples).for_each(|sample| *sample *= SLOWDOWN);
    run
}

pub fn adjustment(workbench: &Workbench) {
    let sides = MPIS.map(|(mpi, _)| Box::new(move || workbench.run(&unchanged(mpi)).1) as Side<Run>);
    for (runs, (_, name)) in race(50, &sides).iter().zip(MPIS) {
        let figure = |what: &str, target, unit, of: &dyn Fn(Adjust) -> f64| {
            print_figure(&format!("{what}, {name}"), target, unit, of(Adjust::AlsoBetweenRuns));
            print_figure("the same without adjusting", None, unit, of(Adjust::Never));
        };
        let intervals = |adjust| {
            let of = |gate: &Comparison| {
                gate.pairs
                    .iter()
                    .filter(|pair| pair.new.point.size >= 8)
                    .map(|pair| pair.interval.unwrap())
                    .collect_vec()
            };
            runs.iter().flat_map(|run| judged(run, adjust, of)).collect_vec()
        };
        let width =
            |adjust| median(intervals(adjust).iter().map(|ends| (ends.high / ends.low).ln())).unwrap();
        let narrowing = width(Adjust::WithinRuns) / width(Adjust::Never);
        print_figure(
            &format!("median width of an interval over that without adjusting, {name}"),
            at_most(0.65),
            "",
            narrowing,
        );
        figure("intervals that hold 1", Some(93.0..=100.0), "%", &|adjust| {
            percent(intervals(adjust).iter().map(|ends| (ends.low..=ends.high).contains(&1.0)))
        });
        figure("unchanged runs that fail the gate", at_most(2.0), "%", &|adjust| {
            percent(runs.iter().map(|run| judged(run, adjust, fails)))
        });

        let everywhere = runs.iter().map(|run| slowed(run, |_| true)).collect_vec();
        figure("mean estimate of a 15% slowdown", Some(13.0..=17.0), "%", &|adjust| {
            let of = |gate: &Comparison| gate.pairs.iter().map(|pair| pair.worse().unwrap()).collect_vec();
            100.0 * mean(&everywhere.iter().flat_map(|run| judged(run, adjust, of)).collect_vec()).unwrap()
        });
        figure("runs in which it fails the gate, if at all sizes", None, "%", &|adjust| {
            percent(everywhere.iter().map(|run| judged(run, adjust, fails)))
        });
        figure("runs in which it fails the gate, if at one size", None, "%", &|adjust| {
            let cases = runs.iter().cartesian_product(&runs[0].header.cells[0].sizes);
            percent(cases.map(|(run, &size)| judged(&slowed(run, |at| at == size), adjust, fails)))
        });

        figure("false alarms against any one earlier run", at_most(5.0), "%", &|adjust| {
            let asked =
                Overrides { filter: [("axis.side".into(), vec!["a".into()])].into(), ..Overrides::default() };
            let datasets = runs.iter().map(|run| [Dataset::of(run).adjusting(adjust)]).collect_vec();
            let couples = datasets.iter().tuple_combinations();
            percent(couples.map(|(old, [new])| compare_runs(old, new, &asked).iter().any(fails)))
        });
    }
}

/// The probes' own effect on a result, and effects on the machine that must stay in their ratios.
pub fn side_effects(workbench: &Workbench) {
    for (mpi, name) in MPIS {
        let keys = "affinity = 'core'\nsizes = [8, '16KiB', '1MiB']\nmeasure.state = [true, false]";
        let run = workbench.run(&suite(mpi, keys, "[measure]\nrounds = 200")).1;
        let dataset = Dataset::of(&run);
        for (with, without) in dataset.cells[0].points.iter().zip(&dataset.cells[1].points) {
            let [with_probes, without] =
                [with, without].map(|point| point.lead().unwrap().values().collect_vec());
            let what = format!(
                "`pingpong` at {} with probes over without, {name}",
                mpitrial::text::units::size(with.size)
            );
            print_ratio(&what, Some(0.98..=1.02), &with_probes, &without);
        }
    }
    let effects = [
        ("packed ranks", "openmpi", "affinity", "'core'", "'packed'", "wait = 'yield'"),
        ("4 competing processes", "openmpi", "load", "0", "4", "affinity = 'core'"),
        (
            "a progress thread",
            "mpich",
            "env.MPIR_CVAR_ASYNC_PROGRESS",
            "'0'",
            "'1'",
            "affinity = 'core'\nthread_level = 'multiple'",
        ),
    ];
    for (what, mpi, axis, baseline, other, keys) in effects {
        let keys = format!("sizes = '64KiB'\n{axis} = [{baseline}, {other}]\n{keys}");
        let run = workbench
            .run(&suite(mpi, &keys, &format!("[compare]\naxis = '{axis}'\nbaseline = {baseline}")))
            .1;
        let [adjusted, plain] = [Adjust::WithinRuns, Adjust::Never]
            .map(|adjust| judged(&run, adjust, |gate| gate.pairs[0].ratio.unwrap()));
        print_figure(&format!("the ratio for {what}"), None, "", adjusted);
        print_figure("the same without adjusting", None, "", plain);
    }
}
