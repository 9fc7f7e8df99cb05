//! Where something was typed, and errors that point there.
//!
//! Every key and value of a suite carries a [`Span`], so that any layer can blame it.

use std::fmt;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::Arc;

use miette::{
    Diagnostic, LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

use super::Problem;
use super::variables::{Expanded, Variables};

/// A suite file, a site file, or the argument of one flag.
#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The folder that paths in the text are relative to.
    pub folder: PathBuf,
    pub layer: Layer,
    pub variables: Arc<Variables>,
}

/// Whose word a source is. An included file is in the layer of the file that includes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Layer {
    Site,
    #[default]
    Suite,
    Flag,
}

/// A range of bytes in a source.
#[derive(Debug, Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

/// A value, with the place where it was typed.
#[derive(Debug, Clone)]
pub struct Spanned<T> {
    pub span: Span,
    pub value: T,
}

/// A problem that is shown with the line where it was typed.
#[derive(Debug, thiserror::Error)]
#[error("{}", problem.message)]
pub struct SourceError {
    problem: Problem,
    span: Span,
}

impl Span {
    pub fn all_of(source: &Arc<Source>) -> Span {
        Span {
            source: source.clone(),
            range: 0..source.text.len(),
        }
    }

    /// Another range of the same source. The range counts from the start of the source.
    pub fn part(&self, range: Range<usize>) -> Span {
        Span {
            source: self.source.clone(),
            range,
        }
    }

    /// The text that the span covers.
    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// Marks a value as having been typed here.
    pub fn with<T>(&self, value: T) -> Spanned<T> {
        Spanned {
            span: self.clone(),
            value,
        }
    }

    /// An error that points here. The hint says what to do about it.
    pub fn error(&self, message: impl Into<String>, hint: impl Into<String>) -> miette::Report {
        self.blame(Problem::new(message, hint))
    }

    /// Turns a problem into an error that points here.
    pub fn blame(&self, problem: Problem) -> miette::Report {
        SourceError {
            problem,
            span: self.clone(),
        }
        .into()
    }

    /// An error for a name that is not among the known ones. `what` is a noun, such as "key".
    pub fn unknown<S: AsRef<str>>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> miette::Report {
        self.blame(Problem::unknown(what, name, known))
    }

    /// Makes an error that has no place point here. `hint` is used if the error has no help of its
    /// own.
    pub fn cause(&self, error: miette::Report, hint: &str) -> miette::Report {
        let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
        let hint = match error.help() {
            Some(help) => help.to_string(),
            None => hint.to_owned(),
        };
        self.error(causes.join(": "), hint)
    }

    /// Fills in the variables of a text that was typed here.
    pub fn expand(&self, text: &str) -> miette::Result<Expanded> {
        let expanded = self.source.variables.expand(text);
        expanded.map_err(|problem| self.blame(problem))
    }

    /// Whether this was typed in a site file, or in a file that one includes.
    pub fn is_in_site_file(&self) -> bool {
        self.source.layer == Layer::Site
    }

    /// The folder that a shell line or a program which was typed here runs in. That is its file's
    /// folder, and `None`, which stands for the suite's, for a flag or a stored file whose folder is gone.
    pub fn folder_to_run_in(&self) -> Option<PathBuf> {
        let is_in_file = self.source.layer != Layer::Flag && self.source.folder.is_dir();
        is_in_file.then(|| self.source.folder.clone())
    }

    /// The place as `file:line`, for warnings.
    pub fn place(&self) -> String {
        let before = &self.source.text[..self.range.start];
        let line = 1 + before.matches('\n').count();
        format!("{}:{line}", self.source.name)
    }

    /// The part of the span that an error underlines, which is never more than its first line.
    fn underlined(&self) -> Range<usize> {
        let text = &self.source.text;
        let start = floor_char_boundary(text, self.range.start.min(text.trim_end().len()));
        let line_end = match text[start..].find(['\r', '\n']) {
            Some(length) => start + length,
            None => text.len(),
        };
        let end = self
            .range
            .end
            .clamp(start, line_end)
            .min(start + MAX_EXCERPT);
        start..floor_char_boundary(text, end)
    }
}

/// The last boundary between characters at or before an index.
fn floor_char_boundary(text: &str, index: usize) -> usize {
    let mut index = index.min(text.len());
    while !text.is_char_boundary(index) {
        index -= 1;
    }
    index
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// How much of a long line an error shows before its place, of the place, and after it.
const MAX_EXCERPT: usize = 160;

impl SourceCode for Source {
    /// Gives an excerpt of the span's first line, whatever lines of context are asked for.
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let offset = span.offset();
        let Some((before, after)) = self.text.split_at_checked(offset) else {
            return Err(MietteError::OutOfBounds);
        };
        let line_head = before.rsplit('\n').next().unwrap_or_default();
        let line_tail = after.split(['\r', '\n']).next().unwrap_or_default();
        let bytes_before: usize = line_head
            .chars()
            .rev()
            .take(MAX_EXCERPT)
            .map(char::len_utf8)
            .sum();
        let bytes_after: usize = line_tail
            .chars()
            .take(2 * MAX_EXCERPT)
            .map(char::len_utf8)
            .sum();
        let shown = offset - bytes_before..offset + bytes_after;

        let line = before.matches('\n').count();
        let column = line_head.chars().count();
        let line_count = 1;
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            &self.text.as_bytes()[shown.clone()],
            shown.into(),
            line,
            column,
            line_count,
        )))
    }
}

impl Diagnostic for SourceError {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&*self.span.source)
    }

    /// The hint is usually the label of the underlined text. Where there is nothing to underline,
    /// no label is shown, so the hint becomes the help.
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        if self.span.underlined().is_empty() {
            Some(Box::new(&self.problem.hint))
        } else {
            None
        }
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let underlined = self.span.underlined();
        let text = if underlined.is_empty() {
            None
        } else {
            Some(self.problem.hint.clone())
        };
        let label = LabeledSpan::new_primary_with_span(text, underlined);
        Some(Box::new([label].into_iter()))
    }
}
