//! The key `include`.

use super::{has_key, origin, origins, with_files};

#[test]
fn a_file_overrides_what_it_includes_and_one_that_is_included_twice_counts_once() {
    let sandbox = with_files(&[
        (
            "suite.toml",
            "include = ['lib/a.toml', 'lib/b.toml']\nmatrix.kernel = 'barrier'",
        ),
        (
            "lib/a.toml",
            "\u{feff}include = 'base.toml'\r\nname = 'a'\r\nmeasure.rounds = 3\r\n",
        ),
        (
            "lib/b.toml",
            "include = '../lib/base.toml'\nmatrix = { kernel = 'bcast', ranks = 2 }",
        ),
        (
            "lib/base.toml",
            "measure = { rounds = 2, tolerate = 1 }\nlimit = { metric = 'time', max = '1s' }",
        ),
    ]);
    let rows = origins(&sandbox, "plan").exits(0).rows();
    assert_eq!(origin(&rows, "matrix.kernel"), "barrier from suite.toml:2");
    assert_eq!(origin(&rows, "matrix.ranks"), "2 from lib/b.toml:2");
    assert_eq!(origin(&rows, "measure.rounds"), "3 from lib/a.toml:3");
    assert_eq!(origin(&rows, "measure.tolerate"), "1 from lib/base.toml:1");
    assert_eq!(origin(&rows, "limit.max"), "1s from lib/base.toml:2");
    assert!(!has_key(&rows, "name"));
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    for (included, place, cause) in [
        ("\n\nmeasure.round = 3", "lib/a.toml:3", "unknown key"),
        ("\nmatrix.kernel = 'pingpongg'", "lib/a.toml:2", "pingpongg"),
        ("\n[measure", "lib/a.toml:2", "not valid TOML"),
        ("\ninclude = 'none.toml'", "lib/a.toml:2", "none.toml"),
        (
            "\ninclude = '../suite.toml'",
            "lib/a.toml:2",
            "suite.toml -> lib/a.toml -> suite.toml",
        ),
        ("\ninclude = 'self/a.toml'", "a.toml:2", "in a circle"),
    ] {
        let sandbox = with_files(&[
            (
                "suite.toml",
                "include = 'lib/a.toml'\ndefaults.kernel = 'barrier'",
            ),
            ("lib/a.toml", included),
        ]);
        let outcome = sandbox.shell("ln -s . lib/self; mpitrial plan suite.toml");
        outcome.exits(2).says(place).says(cause);
    }
}

#[test]
fn an_included_program_is_found_beside_its_own_file() {
    let sandbox = with_files(&[
        (
            "suite.toml",
            "include = '${LIB}/app.toml'\nmatrix.kernel = 'app'",
        ),
        ("sites/a.toml", "match = '*'\nvars.LIB = 'lib'"),
        ("lib/app.toml", "plugin.app.command = './app'"),
    ]);
    sandbox.script("lib/app", "true");
    sandbox
        .mpitrial("plan suite.toml")
        .exits(0)
        .says("/lib/app");
}
