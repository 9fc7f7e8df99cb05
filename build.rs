//! For the command, embeds what must survive the checkout: the kit's sources and the bundled suites.
//! For a kit, points its programs at the MPI library that they were built for.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const KIT: [&str; 9] = [
    "Cargo.toml",
    "Cargo.lock",
    "build.rs",
    "runner/lib.rs",
    "runner/model",
    "runner/protocol",
    "runner/system",
    "runner/worker",
    "plugins",
];

fn main() {
    println!("cargo::rerun-if-env-changed=MPITRIAL_RPATH");
    if let Some(folders) = env::var_os("MPITRIAL_RPATH") {
        for folder in env::split_paths(&folders) {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
        }
    }
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        println!("cargo::rustc-env=MPITRIAL_TARGET={}", env::var("TARGET").expect("cargo sets TARGET"));
        println!(
            "cargo::rustc-env=MPITRIAL_MULTIARCH={}-linux-gnu",
            env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it")
        );
        embed("kit_sources.rs", &KIT, &["rs", "h", "toml", "lock"]);
        embed("suites.rs", &["suites"], &["toml"]);
    }
}

/// Writes an array of (path, text) for the files under `roots`.
fn embed(name: &str, roots: &[&str], extensions: &[&str]) {
    let mut files = Vec::new();
    for root in roots {
        println!("cargo::rerun-if-changed={root}");
        walk(Path::new(root), &mut files);
    }
    files.retain(|file| {
        file.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
    });
    // Only the command uses these, and a change to them need not build every kit again.
    files.retain(|file| !file.starts_with("runner/model/run"));
    files.sort();
    let mut code = String::from("&[\n");
    for file in files {
        writeln!(code, r#"({file:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#)
            .unwrap();
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join(name), code + "]").expect("OUT_DIR is writable");
}

fn walk(path: &Path, files: &mut Vec<PathBuf>) {
    match fs::read_dir(path) {
        Ok(entries) => {
            entries.for_each(|entry| walk(&entry.expect("the sources are readable").path(), files))
        }
        Err(_) => files.push(path.to_owned()),
    }
}
