//! A topology and, from the first `Unicast` on, its tables: refused, or shares between 0 and 1.
#![no_main]

use mpitrial::store::fabric::{FabricFile, predict, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let middle = bytes
        .windows(7)
        .position(|word| word == b"Unicast")
        .unwrap_or(bytes.len());
    if let (Ok(FabricFile::Topology(topology)), Ok(FabricFile::Tables(tables))) = (
        read("topology", &bytes[..middle]),
        read("tables", &bytes[middle..]),
    ) && let Ok(prediction) = predict(&topology, &tables, None)
    {
        assert!(prediction.harmonic_mean_share > 0.0 && prediction.arithmetic_mean_share <= 1.0);
    }
});
