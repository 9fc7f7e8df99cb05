//! A term is refused, or gives counts that are not below the least.
#![no_main]

use mpitrial::model::axes::{MachineSize, Term};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for scale in [
        MachineSize { cores: 1, hosts: 1 },
        MachineSize {
            cores: 256,
            hosts: 10_000,
        },
    ] {
        if let Ok(counts) = Term::parse(text).and_then(|term| term.resolve(scale, 1)) {
            assert!(*counts.start() >= 1);
        }
    }
});
