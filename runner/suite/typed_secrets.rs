//! Gets back the secrets that were typed into a stored suite's files, since no variable holds those.
//!
//! The files are read again, and may have changed. A secret's mask has only its name and its number
//! among those of that name, so it is taken only if its line still stands in the same table.

use std::collections::HashSet;
use std::path::Path;

use miette::{Result, bail};

use super::site_file::{NO_SITE, refuse_if_strangers_write};
use super::{Suite, attach_site, bundled, load};
use crate::model::SuiteSource;
use crate::store::masking;

/// A line of a file, with the heading of the table that it stands in.
type PlacedLine<'a> = (&'a str, &'a str);

/// Learns the secrets of a stored suite from its files. Its folders must be those of today.
pub(super) fn learn_typed_secrets(stored: &SuiteSource) -> Result<()> {
    let mut lacking = placed_lines(stored);
    lacking.retain(|(_, line)| masking::restore_text(line).is_err());

    let mut typed = read_again(stored)?;
    // Parsing and masking the files make their secrets known. Errors are ignored, since the files
    // may have gained any other fault by now.
    let _ = Suite::parse(&typed);
    masking::mask_suite(&mut typed);

    let unchanged: HashSet<PlacedLine> = placed_lines(&typed).into_iter().collect();
    for (table, line) in lacking {
        if masking::restore_text(line).is_ok() && !unchanged.contains(&(table, line)) {
            bail!(
                help = "put the file back as it was, or set the environment variable that the mask names",
                "the run was stored without the secret in `{line}`, and that line has moved or changed"
            );
        }
    }
    Ok(())
}

/// Reads the files of a stored suite as they are now, as far as they can be read.
fn read_again(stored: &SuiteSource) -> Result<SuiteSource> {
    let file_name = Path::new(&stored.name).file_name().unwrap_or_default();
    let file = stored.folder.join(file_name);
    let is_bundled = bundled().any(|(name, _)| name == stored.name) && !file.is_file();
    let name = if is_bundled {
        stored.name.as_str().into()
    } else {
        file.to_string_lossy()
    };
    let mut typed = load(&name).unwrap_or_default();
    typed.variables = stored.variables.clone();
    let choice = stored.site.as_ref().map(|site| site.choice());
    let _ = attach_site(&mut typed, Some(choice.as_deref().unwrap_or(NO_SITE)), None);

    // A secret may become a part of a shell line.
    let was_searched_for = stored
        .site
        .as_ref()
        .is_some_and(|site| site.was_searched_for);
    if was_searched_for && let Some(site) = &typed.site {
        refuse_if_strangers_write(Path::new(&site.file))?;
        for included in site.included.keys() {
            refuse_if_strangers_write(&site.folder.join(included))?;
        }
    }
    Ok(typed)
}

/// Each line of a suite's files.
fn placed_lines(source: &SuiteSource) -> Vec<PlacedLine<'_>> {
    let mut texts = vec![&source.text];
    texts.extend(source.included.values());
    if let Some(site) = &source.site {
        texts.push(&site.text);
        texts.extend(site.included.values());
    }
    let mut lines = Vec::new();
    for text in texts {
        let mut table = "";
        for line in text.lines().map(str::trim) {
            if line.starts_with('[') {
                table = line;
            }
            lines.push((table, line));
        }
    }
    lines
}
