//! Any file gives a run whose numbers are finite, and that can be analysed.
#![no_main]

use mpitrial::analysis::{Dataset};
use mpitrial::import::{Options, assemble, decode, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let run = assemble(vec![read(&decode(bytes.to_vec()), Options::default())]);
    for series in run.launches.iter().flat_map(|launch| &launch.sizes).flat_map(|size| &size.series) {
        assert!(series.samples.iter().chain(&series.per_time).all(|value| value.is_finite()));
    }
    assert_eq!(Dataset::of(&run).cells.len(), run.header.cells.len());
});
