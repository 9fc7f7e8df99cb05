//! Builds of programs that overlap, whose sources change, or whose result is damaged in the cache.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{built_by, eventually, finish, measure, start, time_in};

#[test]
fn builds_in_one_folder_take_turns() {
    // Like `make`, it leaves the program in the folder before that is copied.
    let build = "sed s/V/{params.v}/ source > shared; touch started; until [ -e go ]; do sleep 0.02; done; \
                 cp shared {out}; chmod +x {out}";
    let sandbox = built_by(build, "params.v = [1, 5]", "inputs = ['source']");
    sandbox.script("source", "echo time: V");
    let first = start(&mut sandbox.command("run suite.toml --where params.v=1 --out one"));
    eventually("the first build starts", || {
        sandbox.path("started").exists()
    });
    let mut second = start(&mut sandbox.command("run suite.toml --where params.v=5 --out five"));
    let mut said = BufReader::new(second.stderr.as_mut().unwrap())
        .lines()
        .map(Result::unwrap);
    let line = said.find(|line| line.contains("waiting") || line.contains("building for"));
    sandbox.write("go", "");
    finish(first).exits(0);
    finish(second).exits(0);
    assert!(line.unwrap().contains("waiting for another build"));
    assert_eq!(time_in(&sandbox, "one"), 1.0);
    assert_eq!(time_in(&sandbox, "five"), 5.0);
}

#[test]
fn a_build_whose_source_changes_meanwhile_is_not_kept() {
    let build = "if [ -e edited ]; then mv edited source; fi; cp source {out}";
    let sandbox = built_by(build, "", "inputs = ['source']");
    sandbox.script("source", "echo time: 1");
    sandbox.script("edited", "echo time: 9");
    sandbox
        .run("")
        .exits(2)
        .says("source has changed during the build");
    sandbox.script("source", "echo time: 1");
    assert_eq!(measure(&sandbox, "restored"), 1.0);
}

#[test]
fn a_build_is_repeated_if_its_source_was_edited_and_restored_meanwhile() {
    let build = "if [ -e edited ]; then cp source old; mv edited source; cp source {out}; cp old source; \
                 else cp source {out}; fi";
    let sandbox = built_by(build, "", "inputs = ['source']");
    sandbox.script("source", "echo time: 1");
    sandbox.script("edited", "echo time: 9");
    assert_eq!(measure(&sandbox, "out"), 1.0);
}

#[test]
fn a_build_may_itself_rewrite_an_input_with_the_same_content() {
    let sandbox = built_by(
        "cp source old; mv old source; cp source {out}",
        "",
        "inputs = ['source']",
    );
    sandbox.script("source", "echo time: 1");
    assert_eq!(measure(&sandbox, "out"), 1.0);
}

#[test]
fn a_program_that_is_damaged_in_the_cache_is_built_again() {
    let sandbox = built_by(
        "echo {out} >> builds; cp source {out}",
        "",
        "inputs = ['source']",
    );
    sandbox.script("source", "echo time: 12");
    assert_eq!(measure(&sandbox, "first"), 12.0);
    let cached = PathBuf::from(sandbox.read("builds").trim());
    let length = cached.metadata().unwrap().len();
    File::options()
        .write(true)
        .open(&cached)
        .unwrap()
        .set_len(length - 2)
        .unwrap();
    assert_eq!(measure(&sandbox, "cut"), 12.0);
    let cached = PathBuf::from(sandbox.read("builds").lines().last().unwrap());
    fs::set_permissions(&cached, Permissions::from_mode(0o644)).unwrap();
    assert_eq!(measure(&sandbox, "no-longer-executable"), 12.0);
    sandbox.mpitrial("run --resume first --rounds 2").exits(0);
    assert_eq!(time_in(&sandbox, "first"), 12.0);
    assert_eq!(sandbox.read("builds").lines().count(), 3);
}

#[test]
fn each_file_of_a_built_folder_is_verified_and_later_files_are_not() {
    let build = "echo {out} >> builds; mkdir {out}; cp source {out}/run; echo time: 3 > {out}/data";
    let sandbox = built_by(build, "", "inputs = ['source']");
    sandbox.write(
        "suite.toml",
        sandbox
            .read("suite.toml")
            .replace("['{out}']", "['{out}/run']"),
    );
    sandbox.script("source", r#"cat "${0%/*}/data"; echo ran >> "${0%/*}/log""#);
    assert_eq!(measure(&sandbox, "first"), 3.0);
    sandbox.mpitrial("run --resume first --rounds 2").exits(0);
    fs::write(
        PathBuf::from(sandbox.read("builds").trim()).join("data"),
        "time: 8",
    )
    .unwrap();
    sandbox.mpitrial("run --resume first --rounds 5").exits(0);
    assert_eq!(time_in(&sandbox, "first"), 3.0);
    assert_eq!(sandbox.read("builds").lines().count(), 2);
}
