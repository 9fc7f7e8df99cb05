//! A sweep is refused, or gives ascending sizes within the limit.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(sizes) = mpitrial::suite::sizes::sweep(text) {
        assert!((1..=100_000).contains(&sizes.len()) && sizes.is_sorted_by(|a, b| a < b));
    }
});
