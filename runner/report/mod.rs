//! Reports: HTML, Markdown and plain text.

pub mod units;
