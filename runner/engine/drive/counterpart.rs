//! Finds the earlier run that a labelled run is meant to be compared with.
//!
//! Two calibrations never give the same number, and cells that did different work get no ratio. So a
//! labelled run takes over the amount of work of such a run, as after a boot into another kernel. It
//! still calibrates, to know how long that work should take now.

use std::fs;
use std::path::PathBuf;

use crate::model::Header;
use crate::store::{Run, read_header};

/// The facts of the provenance on which the speed of calibrated work depends, apart from the plugins.
const DECISIVE_FACTS: [&str; 3] = ["host.name", "host.cpu", "mpitrial.version"];

/// The runs in the same folder as `run` that differ from it only as labels are meant to, the oldest first.
pub(super) fn counterparts(run: &Run) -> Vec<(PathBuf, Header)> {
    let mut found = Vec::new();
    if run.header.labels.is_empty() {
        return found;
    }
    for entry in fs::read_dir(run.folder.join("..")).into_iter().flatten() {
        // Most entries may be no runs at all, so errors are passed over.
        if let Ok(entry) = entry
            && let Ok(header) = read_header(&entry.path())
            && is_counterpart(&run.header, &header)
        {
            found.push((run.folder.with_file_name(entry.file_name()), header));
        }
    }
    found.sort_by(|(_, one), (_, other)| one.started.cmp(&other.started));
    found
}

/// Whether two runs have one suite, the same names of labels, and the same hosts and code.
fn is_counterpart(ours: &Header, theirs: &Header) -> bool {
    let (Some(our_suite), Some(their_suite)) = (&ours.suite, &theirs.suite) else {
        return false;
    };
    let has_same_facts = ours
        .provenance
        .iter()
        .filter(|(key, _)| DECISIVE_FACTS.contains(&key.as_str()) || key.starts_with("plugin."))
        .all(|(key, value)| theirs.provenance.get(key) == Some(value));
    ours.id != theirs.id
        && ours.labels.keys().eq(theirs.labels.keys())
        && our_suite.text == their_suite.text
        && our_suite.set == their_suite.set
        && our_suite.variables == their_suite.variables
        && has_same_facts
}
