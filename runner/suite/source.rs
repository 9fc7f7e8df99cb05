//! Where something was typed, and errors that point there.

use std::fmt;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::Arc;

use miette::{
    Diagnostic, LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

use super::variables::{Expanded, Variables, expand};
use crate::text::Problem;

/// A suite file, or the argument of one flag.
#[derive(Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// What its paths are relative to.
    pub folder: PathBuf,
    pub variables: Arc<Variables>,
}

#[derive(Debug, Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

#[derive(Debug, Clone)]
pub struct Spanned<T> {
    pub span: Span,
    pub value: T,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", problem.message)]
pub struct SuiteError {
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

    pub fn part(&self, range: Range<usize>) -> Span {
        Span {
            source: self.source.clone(),
            range,
        }
    }

    pub fn with<T>(&self, value: T) -> Spanned<T> {
        Spanned {
            span: self.clone(),
            value,
        }
    }

    pub fn error(&self, message: impl Into<String>, hint: impl Into<String>) -> miette::Report {
        self.blame(Problem::new(message, hint))
    }

    pub fn blame(&self, problem: Problem) -> miette::Report {
        SuiteError {
            problem,
            span: self.clone(),
        }
        .into()
    }

    pub fn unknown<S: AsRef<str>>(
        &self,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> miette::Report {
        self.blame(Problem::unknown(what, name, known))
    }

    /// Puts an error that knows no place here. `hint` stands in if it has no help of its own.
    pub fn cause(&self, error: miette::Report, hint: &str) -> miette::Report {
        let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
        self.error(
            causes.join(": "),
            error
                .help()
                .map_or(hint.to_owned(), |help| help.to_string()),
        )
    }

    /// Text that was typed here, with its variables filled in.
    pub fn expand(&self, text: &str) -> miette::Result<Expanded> {
        expand(text, &self.source.variables).map_err(|problem| self.blame(problem))
    }

    /// The same place, where variables are what they are now, and are not remembered.
    pub fn unpinned(&self) -> Span {
        let Source {
            name, text, folder, ..
        } = &*self.source;
        let source = Source {
            name: name.clone(),
            text: text.clone(),
            folder: folder.clone(),
            ..Source::default()
        };
        Span {
            source: Arc::new(source),
            range: self.range.clone(),
        }
    }

    /// As `file:line`, for warnings.
    pub fn place(&self) -> String {
        format!(
            "{}:{}",
            self.source.name,
            1 + self.source.text[..self.range.start].matches('\n').count()
        )
    }

    /// Its part of its first line, which is all that an error shows.
    fn shown(&self) -> Range<usize> {
        let text = &self.source.text;
        let floor = |at: usize| {
            (0..=at.min(text.len()))
                .rfind(|&at| text.is_char_boundary(at))
                .unwrap_or(0)
        };
        let start = floor(self.range.start.min(text.trim_end().len()));
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |length| start + length);
        start..floor(self.range.end.clamp(start, line_end).min(start + EXCERPT))
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The most of a line that an error shows on each side of its place.
const EXCERPT: usize = 160;

impl SourceCode for Source {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (before, after) = self
            .text
            .split_at_checked(span.offset())
            .ok_or(MietteError::OutOfBounds)?;
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.split(['\r', '\n']).next().unwrap_or_default();
        let back: usize = head.chars().rev().take(EXCERPT).map(char::len_utf8).sum();
        let ahead: usize = tail.chars().take(2 * EXCERPT).map(char::len_utf8).sum();
        let shown = span.offset() - back..span.offset() + ahead;
        let (line, column) = (before.matches('\n').count(), head.chars().count());
        let bytes = &self.text.as_bytes()[shown.clone()];
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            bytes,
            shown.into(),
            line,
            column,
            1,
        )))
    }
}

impl Diagnostic for SuiteError {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&*self.span.source)
    }

    /// Where there is nothing to underline, a label is not shown.
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        self.span
            .shown()
            .is_empty()
            .then(|| Box::new(&self.problem.hint) as _)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let label = LabeledSpan::new_primary_with_span(
            self.help().is_none().then(|| self.problem.hint.clone()),
            self.span.shown(),
        );
        Some(Box::new([label].into_iter()))
    }
}
