//! Whatever host a file or a list gives is safe on a command line. None is looked up.
#![no_main]

use mpitrial::site::hosts::{from_list, parse_file};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for host in [parse_file(text).ok(), from_list(&[text.to_owned()]).ok()]
        .into_iter()
        .flatten()
        .flatten()
    {
        assert!(
            host.name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
        );
        assert!(!host.name.is_empty() && !host.name.starts_with('-') && host.slots != Some(0));
    }
});
