//! Existing programs in cells: their commands, and whether two cells run the same code.

use std::fs;
use std::sync::Arc;

use super::{assert_refused, one_machine, plan, source, try_plan};
use crate::model::CodeIdentity;
use crate::suite::plan::Plan;

fn identities(plan: &Plan) -> Vec<CodeIdentity> {
    let cells = plan.header().cells.into_iter();
    cells.map(|cell| cell.code.unwrap()).collect()
}

/// The identities of the programs `old` and `new`, which are scripts with these texts.
fn identities_of_scripts(old: &str, new: &str) -> Vec<CodeIdentity> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("old.sh", old), ("new.sh", new)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut source = source(
        "matrix.kernel = ['old', 'new']
        plugin.old.command = ['/bin/sh', 'old.sh']
        plugin.new.command = ['/bin/sh', 'new.sh']",
    );
    source.folder = folder.path().to_owned();
    identities(&try_plan(&source, one_machine()).unwrap())
}

/// The plan of a program that is given these words, in cells that differ in `params.n`.
fn echoing(words: &str) -> Arc<Plan> {
    plan(&format!(
        "[matrix]
        kernel = 'app'
        params.n = [1, 2]
        sizes = '1KiB'
        [plugin.app]
        command = ['/bin/echo', {words}]"
    ))
}

#[test]
fn placeholders_are_filled_in_from_the_cell() {
    let plan = echoing("'-n{params.n}', '{max_size}', '{threads}'");
    let program = plan.program(&plan.cells[1]).unwrap();
    assert_eq!(program.command(), ["/bin/echo", "-n2", "1024", "1"]);
}

#[test]
fn a_placeholder_for_a_size_is_refused_in_a_matrix_without_sizes() {
    assert_refused(
        "matrix.kernel = 'app'
        plugin.app.command = ['/bin/echo', '{min_size}']",
        "is to be given a size, but the matrix has none",
    );
}

#[test]
fn other_arguments_are_another_usage_of_the_same_code() {
    let codes = identities(&echoing("'{params.n}'"));
    assert_eq!(codes[0].sha256, codes[1].sha256);
    assert_eq!(codes[0].origin, codes[1].origin);
    assert_ne!(codes[0].usage, codes[1].usage);
}

#[test]
fn two_scripts_are_the_same_code_only_if_they_have_the_same_text() {
    let copies = identities_of_scripts("true\n", "true\n");
    assert_eq!(copies[0].sha256, copies[1].sha256);
    assert_ne!(copies[0].origin, copies[1].origin);

    let versions = identities_of_scripts("true\n", "false\n");
    assert_ne!(versions[0].sha256, versions[1].sha256);
}

#[test]
fn a_bundled_kernel_has_no_identity_of_code() {
    let header = plan("matrix.kernel = 'pingpong'").header();
    assert_eq!(header.cells[0].code, None);
}
