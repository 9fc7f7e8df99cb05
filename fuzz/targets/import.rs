//! Any file gives a run whose numbers are finite, and that can be analysed.
#![no_main]

use mpitrial::analysis::Dataset;
use mpitrial::store::Run;
use mpitrial::store::import::{Assembler, ImportOptions, LineSource, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = LineSource::new(bytes) else {
        return;
    };
    let mut assembler = Assembler::new(tempfile::tempfile().unwrap());
    let options = ImportOptions {
        file: "".as_ref(),
        format: None,
        skampi_one_way: false,
        netpipe_mode: Default::default(),
    };
    let contents = read(source, options, &mut |output| {
        assembler.add(output).unwrap()
    });
    assembler.end_file(&contents);
    let assembled = assembler.finish("").unwrap();
    let launches = assembled.launches.map(Result::unwrap).collect();
    let run = Run {
        header: assembled.header,
        launches,
        ..Run::default()
    };
    for series in run
        .launches
        .iter()
        .flat_map(|launch| &launch.sizes)
        .flat_map(|size| &size.series)
    {
        assert!(
            series
                .samples
                .iter()
                .chain(&series.per_time)
                .all(|value| value.is_finite())
        );
    }
    assert_eq!(Dataset::of(&run).cells.len(), run.header.cells.len());
});
