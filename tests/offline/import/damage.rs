//! What happens to logs on their way to us: noise, other encodings, and cuts.

use std::io::Write;

use mpitrial::store::import::{Output, parse};
use proptest::prelude::*;

use super::layouts::*;
use super::*;

const NOISE: [&str; 6] = [
    "[node7:4711] 3 more processes have sent help message help-mpi-btl.txt / no-nics",
    "--------------------------------------------------------------------------",
    "2 total processes killed (some possibly by mpirun during cleanup)",
    "[1700000000.123456] [node7:4711 :0] ucp_context.c:1 UCX  WARN  device 'ib0' is not available",
    "2024-01-02 03:04:05 srun: step 2 created",
    "10.0.0.7 is slow to answer",
];

/// The tables of a log, without their line numbers, which noise moves.
pub fn outputs(bytes: impl Into<Vec<u8>>) -> Vec<Output> {
    let outputs = parse(&bytes.into(), None).unwrap();
    outputs
        .into_iter()
        .map(|output| Output { line: 0, ..output })
        .collect()
}

/// Asserts that a log gives the same in each of the forms that logs come in.
pub fn assert_robust(log: &str) {
    let plain = outputs(log);
    let prefixed = |prefix: &str| {
        log.lines()
            .map(|line| format!("{prefix}{line}\n"))
            .collect::<String>()
    };
    let noisy = log
        .lines()
        .zip(NOISE.iter().cycle())
        .map(|(line, noise)| format!("{noise}\n{line}\n"));
    for form in [
        format!("\u{feff}{}", log.replace('\n', "\r\n")),
        log.replace('\n', "\r"),
        log.trim_end().to_owned(),
        noisy.collect(),
        log.replace(' ', "\u{a0}"),
        prefixed("[1,0]<stdout>:"),
        prefixed("Sun Mar  4 00:10:01 2018[1,0]<stdout>:"),
        prefixed("Fri Dec 25 10:06:54 2020<stdout>:"),
        prefixed("[Fri Dec 25 10:06:54 2020][1,0]<stdout>: "),
        prefixed("[1,0][node7:8867]<stdout>: "),
        prefixed("[prterun-node7-8878@1,0]<stdout>: "),
        prefixed("[0]<stdout>: "),
        prefixed("[2024-01-02T03:04:05.678Z] "),
        prefixed("Mar 04 00:10:01 "),
        prefixed(" 0: "),
        prefixed("> "),
    ] {
        assert!(outputs(form.clone()) == plain, "{form}");
    }
    assert!(
        outputs(Vec::from_iter(
            format!("\u{feff}{log}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
        )) == plain
    );
    assert!(outputs(format!("{log}\n\u{feff}{log}")) == [&plain[..], &plain[..]].concat());
}

#[test]
fn each_layout_reads_the_same_however_it_was_saved() {
    ALL.into_iter().for_each(assert_robust);
}

#[test]
#[ignore = "imports many logs"]
fn a_log_that_is_cut_at_any_byte_is_refused_or_gives_only_true_numbers() {
    for log in ALL {
        let whole = outputs(log);
        let numbers = |outputs: &[Output]| {
            let sizes = outputs
                .iter()
                .flat_map(|output| &output.launch.as_ref().unwrap().sizes);
            sizes.cloned().collect::<Vec<_>>()
        };
        for end in 0..log.len() {
            for measurement in numbers(&parse(&log[..end], None).unwrap_or_default()) {
                assert!(
                    numbers(&whole).contains(&measurement),
                    "{measurement:?} from\n{}",
                    &log[..end]
                );
            }
        }
    }
}

#[test]
fn a_cut_row_or_an_empty_table_is_named_by_its_line() {
    let latency = &OSU_3[..OSU_3.find("# OSU MPI Bi").unwrap()];
    refused(&latency[..latency.len() - 2])
        .says("log:7: the row is cut off inside its last field, \"12.6\"");
    refused(format!("{}\n", &latency[..latency.len() - 5])).says("log:7: the row is cut off");
    refused(format!("{latency}1\n")).says("log:8: the row is cut off");
    refused(latency.replace("1.62", "1,62")).says("log:5: \"1,62\" is not a number");
    refused(latency.replace("4   ", "1   ")).says("log:6: size 1 comes after 2");
    refused(&IMB_3[..IMB_3.find("950.00").unwrap()]).says("log:14: the row is cut off");
    refused(&IMB_3[..IMB_3.find("of-mem").unwrap()]).says("log:23: the row is cut off");
    refused(&SKAMPI[..SKAMPI.find("0.0       0.4       16").unwrap()])
        .says("log:7: the row is cut off");
    refused(&NETPIPE_3[..NETPIPE_3.len() - 3]).says("log:3: the row is cut off");
    refused("hello\n# OSU MPI Latency Test v5.0\n# Size Latency (us)\nBus error\n")
        .says("log:2: this table");
    refused("").says("no rows");
    refused([0xff, 0, 0x80, 7]).says("no rows");
}

#[test]
fn the_whole_rows_of_a_damaged_log_can_be_had_on_request() {
    let imported = import_with(OSU_3.replace("1.62", "1.6 2"), "--skip-damaged");
    imported
        .has("kernel=pingpong", 4, "time", 1.64e-6)
        .says("warning: log:5:");
    assert_eq!(imported.points("kernel=pingpong", 2, "time"), []);
}

#[test]
fn a_row_behind_a_message_without_a_newline_is_not_lost_in_silence() {
    import(OSU_3.replace("\n2  ", "\nretrying2  ")).says("log:5: passed over this line");
    import(IMB_3.replace("\n           64", "\nretrying   64"))
        .says("log:22: passed over this line");
}

#[test]
fn a_gzipped_log_is_read_and_one_that_is_cut_off_or_over_the_limit_is_not() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(OSU_3.repeat(100).as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    assert_eq!(
        import(&gzip).values("kernel=pingpong", 4, "time"),
        [1.64e-6; 100]
    );
    refused(&gzip[..gzip.len() - 20]).says("cannot read the file from here on");

    let sandbox = Sandbox::new();
    std::fs::File::create(sandbox.path("huge"))
        .unwrap()
        .set_len((4 << 30) + 1)
        .unwrap();
    sandbox
        .mpitrial("import huge --out out")
        .exits(2)
        .says("huge is over the limit of 4 GiB");
}

#[test]
fn a_log_with_open_mpis_own_time_stamps_and_tags_is_read() {
    let sandbox = Sandbox::new();
    let mut mpiexec = std::process::Command::new("mpiexec.openmpi");
    mpiexec.args([
        "--allow-run-as-root",
        "-n",
        "1",
        "--timestamp-output",
        "--tag-output",
        "cat",
    ]);
    let log = Outcome::of(mpiexec.arg(sandbox.write("log", OSU_3)))
        .exits(0)
        .stdout;
    assert!(log.contains("<stdout>:") && outputs(log) == outputs(OSU_3));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_osu_table_comes_back_digit_for_digit(hundredths in prop::collection::vec(1..100_000_000u64, 1..24)) {
        let text = |value: u64| format!("{}.{:02}", value / 100, value % 100);
        let rows = hundredths.iter().enumerate().map(|(row, &value)| format!("{:<10}{:>20}\n", 1 << row, text(value)));
        let log = "# OSU MPI Latency Test v5.0\n# Size Latency (us)\n".to_owned() + &rows.collect::<String>();
        let sizes = outputs(log).remove(0).launch.unwrap().sizes;
        let read = sizes.iter().map(|size| format!("{:.2}", size.series[0].samples[0] * 1e6));
        prop_assert_eq!(Vec::from_iter(read), Vec::from_iter(hundredths.into_iter().map(text)));
    }

    #[test]
    fn a_garbled_log_gives_an_error_or_finite_numbers(
        log in prop::sample::select(&ALL[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"0 9.-#\n=e("[..])), 1..6),
    ) {
        let mut bytes = log.as_bytes().to_vec();
        edits.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        for output in parse(&bytes, None).unwrap_or_default() {
            let series = output.launch.unwrap().sizes.into_iter().flat_map(|size| size.series);
            prop_assert!(series.flat_map(|series| series.samples).all(|value| value.is_finite() && value >= 0.0));
        }
    }
}
