//! Where today's build differs from the release on purpose.

/// Text that the release printed, and what stands for it today. Applied in this order.
pub const REWORDED: &[(&str, &str)] = &[
    // A report has the outcome and the tables of limits that `compare` has.
    (
        "2 of 7 cells failed or did not run as labelled",
        "Not every cell ran as it should",
    ),
    ("Points against their limits**", "limit:"),
    ("Points against their limits", "limit:"),
    (
        "point                 limit                 median (interval)",
        "median interval",
    ),
    ("| point | limit | median (interval) |", "median interval"),
    (
        r#"<th>point</th><th>limit</th><th class="n">median (interval)</th>"#,
        "median interval",
    ),
    (
        "shm at 8 B  time at most 5.00 µs   207 ns (195-269)",
        "shm 8 B 207 ns 195-269",
    ),
    (
        "shm at 8 B | time at most 5.00 µs | 207 ns (195-269)",
        "shm 8 B 207 ns 195-269",
    ),
    (
        r#"shm at 8 B</td><td>time at most 5.00 µs</td><td class="n">207 ns <small>(195-269)</small>"#,
        "shm 8 B 207 ns",
    ),
    (
        "way=near at 8 B | time at most 1.00 ms | 156 ns (149-175)",
        "near 8 B 156 ns 149-175",
    ),
    // The mapping changed where Open MPI binds ranks: cluster::sites has the test.
    (" --map-by slot -x", " -x"),
    (" --map-by slot --mca", " --mca"),
    // Open MPI 5 could not start with these: evidence::ways has the test.
    (
        "openmpi5/bin/mpiexec -n 2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_exclude shm,sockets,udp,rstream",
        "openmpi5/bin/mpiexec -n 2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp",
    ),
    (
        "openmpi5/bin/mpiexec -n 2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp",
        "openmpi5/bin/mpiexec -n 2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'tcp;ofi_rxm'",
    ),
    // Intel MPI's small collectives went around the transport: evidence::ways has the test.
    (
        "I_MPI_FABRICS=ofi",
        "I_MPI_COLL_INTRANODE=pt2pt I_MPI_FABRICS=ofi",
    ),
    // Intel MPI ignored these numbers: cluster::current has the test.
    (
        "intel/bin/mpiexec -n 2 -hosts a:1,b:1",
        "intel/bin/mpiexec -n 2 -hosts a,b -ppn 1",
    ),
    (
        "intel/bin/mpiexec -n 2 -hosts a:2",
        "intel/bin/mpiexec -n 2 -hosts a -ppn 2",
    ),
    // A program's `threads` sets OpenMP's variable where the suite states it: programs::evidence has the test.
    (
        r#""batch","timeout":120.0}}"#,
        r#""batch","timeout":120.0,"set_omp_num_threads":true}}"#,
    ),
    (
        r#"\"batch\",\"timeout\":120.0}}"#,
        r#"\"batch\",\"timeout\":120.0,\"set_omp_num_threads\":true}}"#,
    ),
    ("not told apart", "not significantly different"),
    // A label is a run's; a cell has settings.
    ("did not run as labelled", "did not run as specified"),
    ("unchecked label", "unchecked setting"),
    // Tables name their round, and hold the CPUs of its timeline: report::first_screen has the test.
    ("**Ranks in round 1**", "**Ranks in round"),
    (" in that round**", " in round"),
    (" in that round", " in round"),
    ("| ran on |", "| seen on |"),
    (">ran on<", ">seen on<"),
    ("solid: ran;", "solid: seen there;"),
    // A kernel without sizes is not "at 0 B".
    ("1.50 ms at 0 B", "1.50 ms"),
    ("### 0 B", ""),
    ("  0 B  the baseline lacks it", "  the baseline lacks it"),
];

/// The same, as regular expressions, for text that holds numbers. They are applied after the others.
pub const RESTATED: &[(&str, &str)] = &[
    // A change is "48x slower" everywhere: report::answers has the tests. Ratios and medians stay as they were.
    (r"\([\d.]+% worse\)", "slower)"),
    (r", [+-][\d.]+% worse", " slower"),
    (
        r#"relative to (\w+)</b> <span class="quiet">lower is better; "#,
        r#"against $1</b> <span class="quiet">"#,
    ),
    (r"% worse than (\S)", "against $1"),
    (r"% worse(\W+)change", "change${1}verdict"),
    (r"% worse(\W+spread| a run)", "change$1"),
    (
        r"(\*\*)?[+-][\d.]+%(\*\*|</b>)? (<small>)?\([+-][\d.]+ to [+-][\d.]+(, ([\w-]+\)))?\)?",
        "$5",
    ),
    (r"( |\|)[+-][\d.]+%( +| \| )", "$1$2"),
    // A comparison is told by its largest effect, and not by its two ends: report::headline has the tests.
    (r"(?m)^.* takes [\d.]+ times as long .*(\n  \S.*)*", ""),
    (r"Medians: .* sizes\.", ""),
    // A cell that lacks a key has a token for that too: report::page has the test.
    (r#"data-filter="[\d: ]+""#, ""),
    // A report has only what was measured, and the fit is in the export: report::sweeps has the test.
    (r"(?s)<details><summary>fitted model.*?</details>", ""),
];

/// Commands whose result was wrong in the release, each with a comment that names the test of the right one.
pub const CORRECTED: &[&str] = &[
    // The new run's margin and limits were ignored: gate::between_runs has the tests.
    "mpitrial compare runs/old runs/mixed --where size=8",
    // Intervals between runs ignored the drift: gate::planted has the tests.
    "mpitrial compare runs/nightly/1 runs/nightly/8 --margin 5% --format text",
    "mpitrial compare runs/nightly/1 runs/nightly/8 --margin 5% --format md",
    "mpitrial compare runs/nightly/1 runs/nightly/8 --margin 5% --format json",
    "mpitrial compare runs/nightly/1 runs/nightly/8 --margin 5% --format csv",
    "mpitrial compare runs/nightly/1 runs/nightly/8 --margin 5% --format junit",
    "mpitrial compare runs/nightly/1 runs/nightly/2 --margin 5%",
    "mpitrial compare runs/nightly/1 runs/nightly/2 --margin 0.1% --strict",
    "mpitrial compare runs/nightly runs/nightly/8 --last 3 --margin 5%",
    "mpitrial compare runs/nightly/1 runs/nightly/2 runs/nightly/7 runs/nightly/8 --axis label.driver --baseline 1.0 --margin 5%",
    // Points that agree did not support each other's p-values: gate::passing has the test.
    "mpitrial compare runs/mixed --format json",
    "mpitrial compare runs/mixed --format csv",
    // A contradicted point was exported with a median: gate::export has the test.
    "mpitrial export runs/mixed",
    // NetPIPE's file was taken for a ping-pong's, though a stream's looks the same: import::layouts has the test.
    "mpitrial import logs/netpipe-3.txt --out netpipe-3 --label site=lab --date 2020-02-03",
    "mpitrial export netpipe-3 --level launch",
];
