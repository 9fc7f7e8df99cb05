//! Writes to standard output and standard error, with secrets masked. All printing goes through here.

use std::io::{self, IsTerminal, Write};

use miette::{GraphicalReportHandler, GraphicalTheme, Result, miette};

use crate::base::text::escape::plain;
use crate::base::text::secrets::{MaskingWriter, Scope, mask};

/// Writes results to standard output. A reader that has gone away is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = MaskingWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(miette!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Tells the user something on standard error, if that is still open.
pub fn say(message: impl std::fmt::Display) {
    let message = message.to_string();
    let _ = writeln!(io::stderr(), "{}", mask(&plain(&message), Scope::Output));
}

/// Writes a warning to standard error.
pub fn warn(message: impl std::fmt::Display) {
    let message = message.to_string();
    say(format_args!("warning: {}", mask(&message, Scope::Text)));
}

/// Writes each message as a warning.
pub fn warn_all(messages: impl IntoIterator<Item = impl std::fmt::Display>) {
    for message in messages {
        warn(message);
    }
}

/// Writes an error to standard error, with secrets masked, and in colour where that is safe.
pub fn print_error(error: &miette::Report) {
    let wants_colour = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let text = render_error(error, GraphicalTheme::none());
    let masked = mask(&text, Scope::Text);
    // Our own escape sequences are let through only if the text has no others, and no secret that
    // they could split.
    if wants_colour && plain(&masked) == text {
        let coloured = render_error(error, GraphicalTheme::ascii());
        let _ = writeln!(io::stderr(), "{}", coloured.trim());
    } else {
        say(masked.trim());
    }
}

fn render_error(error: &miette::Report, mut theme: GraphicalTheme) -> String {
    theme.characters.error = "error:".to_owned();
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .with_context_lines(0)
        .with_links(false);
    let mut text = String::new();
    match handler.render_report(&mut text, error.as_ref()) {
        Ok(()) => text,
        Err(_) => format!("error: {error}"),
    }
}
