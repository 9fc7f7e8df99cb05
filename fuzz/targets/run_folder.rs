//! The first line is `run.json` and the rest `launches.jsonl`: refused, or judged and summed up.
#![no_main]

use std::fs;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (header, launches) =
        bytes.split_at(bytes.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.json"), header).unwrap();
    fs::write(folder.path().join("launches.jsonl"), launches).unwrap();
    if let Ok(run) = mpitrial::modes::stored::open_silently(folder.path()) {
        mpitrial::modes::stored::judge(&run, true);
        mpitrial::modes::stored::summary(&run);
    }
});
