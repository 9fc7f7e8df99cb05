//! Repeating a cell from what its report offers.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::{Json, Outcome, Sandbox};

#[test]
#[ignore = "makes two runs"]
fn the_copied_line_repeats_its_cell_in_a_folder_that_has_only_the_saved_suite() {
    let Some(mut browser) = Browser::start() else {
        return;
    };
    let ours = Sandbox::new();
    let matrix = "kernel = ['spin', 'pingpong']\nparams.work = ['1ms', '1500us']\naxis.way = ['plain', 'a, b']\nmpi = 'mpich'";
    ours.write(
        "private/my suite.toml",
        format!("\n[matrix]\n{matrix}\n[axis.way.plain]\n[axis.way.'a, b']\nenv.A = '${{WAY}}'\n"),
    );
    let mut run = ours.command(
        "run 'private/my suite.toml' --out out --rounds 1 --set sizes=8 --where kernel=spin",
    );
    Outcome::of(run.env("WAY", "it's far")).exits(0);

    browser.open(&ours.path("out/report.html"));
    browser.call(
        "Browser.grantPermissions",
        json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
    );
    browser.press("#cell-3 > summary", "Enter");
    browser.press("#cell-3 .tools:has(+ pre) button", "Enter");
    let line = browser
        .eval("navigator.clipboard.readText()")
        .as_str()
        .unwrap()
        .to_owned();
    assert!(!line.contains("private"), "{line}");
    let theirs = Sandbox::new();
    let (name, suite) = browser.download("#cell-3 a[data-file] + button", &ours);
    assert_eq!(suite, ours.read("private/my suite.toml").as_bytes());
    theirs.write(&name, suite);
    theirs.shell(&format!("{line} --out out")).exits(0);
    let keys = |row: &Json| ["kernel", "params.work", "axis.way"].map(|key| row[key].clone());
    let repeated = theirs.export("point");
    assert!(repeated.iter().all(
        |row| keys(row) == [json!("spin"), json!(0.0015), json!("a, b")] && row["status"] == "ok"
    ));
    assert!(!repeated.is_empty());
}
