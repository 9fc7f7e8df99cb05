//! For the command, embeds what must survive the checkout: the kit's sources, the bundled suites, and
//! the kits that package.sh built. For a kit, leaves room in its files for the path of an MPI library.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const KIT: [&str; 10] = [
    "Cargo.toml",
    "Cargo.lock",
    "build.rs",
    "runner/lib.rs",
    "runner/base/mod.rs",
    "runner/base/machine",
    "runner/base/system",
    "runner/model",
    "runner/worker",
    "plugins",
];

const ROOM_END: &str = "end-of-mpitrial-room";

/// Set to 1, this variable gives a build for Linux the back end of other systems, so that tests can run it.
/// It is no feature, since `--all-features` would then choose it.
const PORTABLE: &str = "MPITRIAL_BUILD_PORTABLE";

fn main() {
    choose_back_end();
    // Set for a kit's build. It lists the folders of libraries other than the MPI's, if any.
    println!("cargo::rerun-if-env-changed=MPITRIAL_KIT_RPATH");
    if let Ok(folders) = env::var("MPITRIAL_KIT_RPATH") {
        // `runner/site/kit/elf.rs` writes over all that comes before the marker.
        let room = format!("{folders}:{}", "/".repeat(4096));
        println!("cargo::rustc-link-arg=-Wl,--enable-new-dtags,-rpath,{room}{ROOM_END}");
    }
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        println!(
            "cargo::rustc-env=MPITRIAL_TARGET={}",
            env::var("TARGET").expect("cargo sets TARGET")
        );
        println!(
            "cargo::rustc-env=MPITRIAL_MULTIARCH={}-linux-gnu",
            env::var("CARGO_CFG_TARGET_ARCH").expect("cargo sets it")
        );
        println!("cargo::rustc-env=MPITRIAL_ROOM_END={ROOM_END}");
        embed_packaged_kits();
        embed("kit_sources.rs", &KIT, &["rs", "h", "toml", "lock"]);
        embed("suites.rs", &["suites"], &["toml"]);
    }
}

/// Sets `cfg(portable)` if `runner/base/system/portable.rs` is to stand in for the Linux back end.
fn choose_back_end() {
    println!("cargo::rustc-check-cfg=cfg(portable)");
    println!("cargo::rerun-if-env-changed={PORTABLE}");
    let is_asked_for = env::var(PORTABLE).is_ok_and(|value| value == "1");
    let is_linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_asked_for || !is_linux {
        println!("cargo::rustc-cfg=portable");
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
        file.extension()
            .is_some_and(|found| extensions.iter().any(|wanted| found == *wanted))
    });
    // Only the command uses these, and a change to them need not build every kit again.
    files.retain(|file| !file.starts_with("runner/model/run"));
    files.retain(|file| !file.starts_with("runner/model/axes"));
    files.sort();
    let mut code = String::from("&[\n");
    for file in files {
        writeln!(
            code,
            r#"({file:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#
        )
        .unwrap();
    }
    write(name, &(code + "]"));
}

/// Writes an array of ("FAMILY/FILE.gz", bytes), which is empty in a build from source.
fn embed_packaged_kits() {
    println!("cargo::rerun-if-env-changed=MPITRIAL_PACKAGED_KITS");
    let mut code = String::from("&[\n");
    if let Some(root) = env::var_os("MPITRIAL_PACKAGED_KITS").map(PathBuf::from) {
        println!("cargo::rerun-if-changed={}", root.display());
        let mut files = Vec::new();
        walk(&root, &mut files);
        files.sort();
        for file in &files {
            let name = file.strip_prefix(&root).expect("it was found there");
            writeln!(code, "({name:?}, include_bytes!({file:?})),").unwrap();
        }
    }
    write("packaged_kits.rs", &(code + "]"));
}

fn write(name: &str, code: &str) {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join(name), code).expect("OUT_DIR is writable");
}

fn walk(path: &Path, files: &mut Vec<PathBuf>) {
    match fs::read_dir(path) {
        Ok(entries) => {
            entries.for_each(|entry| walk(&entry.expect("the sources are readable").path(), files))
        }
        Err(_) => files.push(path.to_owned()),
    }
}
