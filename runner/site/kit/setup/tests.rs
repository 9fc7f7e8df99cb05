//! Runs setups in a real bash.

use std::sync::Arc;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::base::text::source::Source;
use crate::site::kit::fixtures::{set_mode, write};

/// A table whose setup is the whole text of a file in this folder.
fn table(folder: &TempDir, text: &str) -> MpiTable {
    let source = Source {
        name: "site.toml".to_owned(),
        text: text.to_owned(),
        folder: folder.path().canonicalize().unwrap(),
        ..Source::default()
    };
    let span = Span::all_of(&Arc::new(source));
    let setup = Setup {
        texts: vec![span.with(text.to_owned())],
        span,
        variables: Vec::new(),
    };
    MpiTable {
        setup: Some(setup),
        ..MpiTable::default()
    }
}

fn error_of(text: &str) -> String {
    let folder = tempdir().unwrap();
    activate(&table(&folder, text)).unwrap_err().to_string()
}

fn changes(activation: &Activation) -> Vec<(&str, &str)> {
    activation.env.changes().collect()
}

#[test]
fn a_vendors_script_may_have_failing_commands_and_gets_no_arguments() {
    let folder = tempdir().unwrap();
    let script = "false\nprobe() { false; true; }\nprobe\necho =failed\nexport ARGS=$#\nset -eu";
    write(&folder, "vendor-vars.sh", script);
    let activation = activate(&table(&folder, ". vendor-vars.sh\nexport B=$UNSET_B.")).unwrap();
    assert_eq!(changes(&activation), [("ARGS", "0"), ("B", ".")]);
}

#[test]
fn a_failure_anywhere_in_a_line_stops_the_setup() {
    for line in [
        "false",
        "false; true",
        "false && true",
        "eval \"$(false)\"",
        "if true; then\n  false\n  true\nfi",
        "read -r answer",
    ] {
        assert_eq!(
            error_of(&format!("echo before\n{line}\necho after")),
            "this line of `setup` failed with status 1:\nbefore",
            "{line}"
        );
    }
}

#[test]
fn a_line_that_ends_the_shell_is_an_error_even_with_status_0() {
    for line in ["exit 0", "exec true"] {
        assert_eq!(
            error_of(line),
            "this line of `setup` ended its shell, which exited with status 0"
        );
    }
}

#[test]
fn a_setup_whose_folder_is_gone_does_not_run_elsewhere() {
    let table = table(&tempdir().unwrap(), "true");
    assert!(activate(&table).unwrap_err().to_string().contains("gone"));
}

#[test]
fn a_line_that_hangs_or_floods_is_ended() {
    let folder = tempdir().unwrap();
    let hanging = table(&folder, "sleep 600");
    let error = activate_from(
        &hanging,
        &Environment::default(),
        Duration::from_millis(200),
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("did not end in time")
    );
    let flood = error_of("yes \"$(printf %0999d 0)\"");
    assert!(flood.starts_with("this line of `setup` printed over 16 MiB"));
}

#[test]
fn commands_of_several_lines_stay_whole_and_know_their_first_line() {
    let text = "a \\\n b\n\nfor x in 1; do\n c\ndone\ncat <<END\nd\nEND\ne &&\n f\nif";
    let setup = table(&tempdir().unwrap(), text).setup.unwrap();
    let commands = commands_in(&setup.texts[0]);
    let places = Vec::from_iter(commands.iter().map(|command| command.span.place()));
    assert_eq!(
        places,
        [1, 4, 7, 10, 12].map(|line| format!("site.toml:{line}"))
    );
}

#[test]
fn a_secret_that_a_failed_setup_has_set_is_masked_in_its_output() {
    let error = error_of("export SETUP_TOKEN=$(echo 8f3k2-j9x7q-zz41)\necho $SETUP_TOKEN; false");
    assert!(error.ends_with("\n[secret:SETUP_TOKEN]"), "{error}");
}

#[test]
fn vars_reach_the_setups_programs_but_go_further_only_if_it_exports_them() {
    let folder = tempdir().unwrap();
    let text = "export SEEN=$(printenv PRIVATE) HANDED_ON=${HANDED_ON:-other}";
    let mut table = table(&folder, text);
    let variables = &mut table.setup.as_mut().unwrap().variables;
    variables.push(("PRIVATE".to_owned(), "a".to_owned()));
    variables.push(("HANDED_ON".to_owned(), "b".to_owned()));
    let activation = activate(&table).unwrap();
    assert_eq!(changes(&activation), [("HANDED_ON", "b"), ("SEEN", "a")]);
}

#[test]
fn a_relative_folder_on_a_search_path_is_that_of_the_setup() {
    let folder = tempdir().unwrap();
    let activation = activate(&table(&folder, "PATH=mpi/bin:$PATH")).unwrap();
    let bin = folder.path().canonicalize().unwrap().join("mpi/bin");
    assert_eq!(activation.env.folders("PATH")[0], bin);
    assert_eq!(activation.folders, [bin]);
}

#[test]
fn spack_is_a_function_although_the_users_shell_did_not_hand_it_down() {
    let folder = tempdir().unwrap();
    set_mode(write(&folder, "bin/spack", "#!/bin/sh\nexit 1"), 0o700);
    let function = "spack() { export SPACK_ENV=$3; }";
    write(&folder, "share/spack/setup-env.sh", function);
    let text = "unset -f spack; PATH=$PWD/bin:$PATH\nspack env activate x";
    let activation = activate(&table(&folder, text)).unwrap();
    assert_eq!(activation.env.get("SPACK_ENV"), Some("x".into()));
}

#[test]
fn a_folder_is_promoted_if_it_is_new_repeated_or_moved_ahead() {
    let path = |text: &str| Vec::from_iter(std::env::split_paths(text));
    for (after, expected) in [
        ("a:b:c", ""),
        ("a:c", ""),
        ("a:b:c:d", "d"),
        ("a:a:b:c", "a"),
        ("c:a:b", "c"),
    ] {
        let mut promoted = String::from("abcd");
        promoted
            .retain(|name| is_promoted(name.to_string().as_ref(), &path("a:b:c"), &path(after)));
        assert_eq!(promoted, expected, "{after}");
    }
}
