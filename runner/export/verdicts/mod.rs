//! The outcome of `compare`, for terminals, pull requests, scripts and CI systems.

mod junit;
mod rows;
mod sections;

use crate::analysis::{Comparison, Dataset, Judgement, LimitCheck, Verdict};
use crate::model::Exit;

pub struct Verdicts<'a> {
    /// The run or runs under judgement.
    pub dataset: &'a Dataset<'a>,
    pub comparisons: &'a [Comparison<'a>],
    pub limits: &'a [LimitCheck<'a>],
    pub judgement: Judgement,
}

impl Verdicts<'_> {
    /// The outcome in a few words.
    pub fn headline(&self) -> &'static str {
        let is_gate = !self.limits.is_empty() || self.comparisons.iter().any(|each| each.margin.is_some());
        let is_open = self
            .comparisons
            .iter()
            .any(|each| each.margin.is_some() && each.count(Verdict::Inconclusive) > 0)
            || self.limits.iter().flat_map(|check| &check.points).any(|point| point.doubt().is_some());
        match self.judgement.exit {
            Exit::Ok if is_gate && is_open => "The gate passed, though some points are inconclusive",
            Exit::Ok if is_gate => "The gate passed",
            Exit::Ok => "Compared without a margin, so nothing was gated",
            Exit::GateFailed => "The gate failed",
            Exit::Undecided => "The gate could not decide",
            _ => "Not every cell ran as it should",
        }
    }
}
