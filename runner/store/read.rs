//! Reads a run folder's header and launches, of any format so far, and checks that they fit each
//! other.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use miette::{Result, bail, miette};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{HEADER_FILE, LAUNCHES_FILE, Run, masking};
use crate::base::files::{cannot, hash};
use crate::base::text::secrets::mask_output;
use crate::base::text::units::plural;
use crate::model::{FORMAT, Header, Launch};

const BUFFER_BYTES: usize = 1 << 16;

/// The part of a header that every format has, future ones too.
#[derive(Deserialize)]
struct Version {
    format: u32,
}

/// Reads and checks `run.json`, and masks its secrets.
pub fn read_header(folder: &Path) -> Result<Header> {
    let path = folder.join(HEADER_FILE);
    if !path.exists() {
        let lack = if folder.exists() {
            format!("it has no {HEADER_FILE}")
        } else {
            "it does not exist".into()
        };
        bail!("{} is not a run folder: {lack}", folder.display());
    }
    let bytes = fs::read(&path).map_err(cannot("read", &path))?;
    let Version { format } = parse_json(&bytes, &path)?;
    if !(1..=FORMAT).contains(&format) {
        bail!(
            help = "upgrade mpitrial",
            "{} has format {format}, and this mpitrial reads formats 1 to {FORMAT}",
            path.display()
        );
    }
    let mut header: Header = parse_json(&bytes, &path)?;
    if header.id.is_empty() {
        header.id = derived_id(&header);
    }
    check_references(&header, &path)?;
    masking::mask_header(&mut header);
    masking::mask_all_fields(&mut header)?;
    Ok(header)
}

fn parse_json<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T> {
    serde_json::from_slice(without_bom(bytes))
        .map_err(|error| miette!("{}: {error}", path.display()))
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// An id for a run of format 1, which stores none. It is a hash of the fields that stay as they are
/// when a run is resumed or shrunk to a baseline.
fn derived_id(header: &Header) -> String {
    let provenance: Vec<_> = header
        .provenance
        .iter()
        .filter(|(key, _)| !key.starts_with("resumed."))
        .collect();
    let lasting = (
        &header.name,
        &header.started,
        header.seed,
        &header.labels,
        provenance,
    );
    let json = serde_json::json!(lasting).to_string();
    hash([json])[..16].to_owned()
}

/// Fails if the header refers to a kernel or a cell that it lacks.
fn check_references(header: &Header, path: &Path) -> Result<()> {
    let file = path.display();
    for (index, cell) in header.cells.iter().enumerate() {
        if header.kernel_of(cell).is_none() {
            bail!("{file}: the kernel of cell {index} is not described");
        }
    }
    let controlled = header.parallel.controls.iter().map(|control| control.cell);
    let disturbed = header.parallel.disturbances.iter().map(|found| found.cell);
    if let Some(cell) = controlled
        .chain(disturbed)
        .find(|&cell| cell >= header.cells.len())
    {
        bail!("{file}: the run has no cell {cell}");
    }
    Ok(())
}

/// Reads a run, passing each launch through `keep`. It also returns the length of the undamaged
/// part of the launches' file.
pub fn read_run(
    folder: &Path,
    mut keep: impl FnMut(&Header, Launch) -> Launch,
) -> Result<(Run, u64)> {
    let mut run = Run {
        folder: folder.to_owned(),
        header: read_header(folder)?,
        ..Run::default()
    };
    let path = folder.join(LAUNCHES_FILE);
    let name = path.display();
    let file = File::open(&path).map_err(cannot("read", &path))?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file);
    let mut line = Vec::new();
    let mut intact_length = 0;
    let mut seen = HashSet::new();
    let mut stray_lines = Vec::new();
    for number in 1.. {
        line.clear();
        let length = reader
            .read_until(b'\n', &mut line)
            .map_err(cannot("read", &path))?;
        if length == 0 {
            break;
        }
        match serde_json::from_slice::<Launch>(&mask_output(without_bom(&line))) {
            Ok(launch) if !belongs_to(&run.header, &launch) => stray_lines.push(number),
            Ok(mut launch) => {
                let Launch { cell, round, .. } = launch;
                if cell >= run.header.cells.len() || round == 0 {
                    bail!("{name}:{number}: the run has no cell {cell} in round {round}");
                }
                if seen.insert((cell, round, launch.attempt)) {
                    masking::mask_launch(&mut launch);
                    run.excuse_last_if(launch.excuses);
                    run.launches.push(compact(keep(&run.header, launch)));
                } else {
                    stray_lines.push(number);
                }
            }
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) if !line.ends_with(b"\n") => {
                let warning = "the last line is torn, so its launch is left out";
                run.warnings.push(format!("{name}:{number}: {warning}"));
                break;
            }
            Err(error) => bail!("{name}:{number}: not a launch: {error}"),
        }
        intact_length += length as u64;
    }
    // A crash of the machine can lose the last lines, whose places a resume gives to other launches.
    let count = run.launches.len();
    run.header.parallel.recount(|earlier| earlier.min(count));
    run.header.parallel.set_aside(&mut run.launches);
    run.warnings.extend(stray_warning(&path, &stray_lines));
    Ok((run, intact_length))
}

/// Whether a launch is of this run. In format 1, launches do not name their run.
fn belongs_to(header: &Header, launch: &Launch) -> bool {
    launch.run == header.id || (header.format == 1 && launch.run.is_empty())
}

/// The warning about the lines that were left out, if there are any.
fn stray_warning(path: &Path, line_numbers: &[usize]) -> Option<String> {
    let first = line_numbers.first()?;
    let lines = plural(line_numbers.len(), "line");
    Some(format!(
        "{}:{first}: left out {lines} of another run, or repeating a launch",
        path.display()
    ))
}

/// Frees the memory that a parsed launch does not need. Parsing leaves room for four items in each
/// list, which in a run of many small launches is a third of its memory.
fn compact(mut launch: Launch) -> Launch {
    for measurement in &mut launch.sizes {
        reallocate_exactly(&mut measurement.series);
    }
    launch.run = String::new();
    reallocate_exactly(&mut launch.sizes);
    reallocate_exactly(&mut launch.evidence);
    launch
}

/// Moves a list to an allocation of its exact size. Shrinking it in place would leave holes that
/// the next launch's lists do not fit into.
fn reallocate_exactly<T>(list: &mut Vec<T>) {
    let mut exact = Vec::with_capacity(list.len());
    exact.append(list);
    *list = exact;
}
