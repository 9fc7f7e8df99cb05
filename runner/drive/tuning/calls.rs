//! Which legal calls a file's rules are tested with.

use std::collections::BTreeSet;

use crate::model::{CallStyle, Collective, LegalCall};
use crate::mpi::tuning::Selection;

/// The block sizes that stand for all sizes: the least, one that is sent at once, and an odd one that is not.
const ANY_SIZES: [u64; 3] = [1, 512, 65_537];
/// The largest array, in bytes, for a collective that has a rule. Its counts must fit into an `int`.
const MAX_ARRAY: u64 = 1 << 30;
/// The same for a collective that may only call one that has a rule.
const MAX_INDIRECT_ARRAY: u64 = 16 << 20;

/// What a file may change on one rank count.
pub struct Reach<'a> {
    pub ranks: u32,
    /// Its rules for that rank count.
    pub selections: &'a [Selection],
    /// Whether it also has settings that hold for every call.
    pub is_global: bool,
    pub assume_uniform_calls: bool,
}

impl Reach<'_> {
    /// The calls of the collectives that have a rule, in every style and at both ends of each rule.
    pub fn direct_calls(&self) -> Vec<LegalCall> {
        let mut calls = Vec::new();
        for collective in Collective::all() {
            let mut sizes = BTreeSet::new();
            for selection in self
                .selections
                .iter()
                .filter(|selection| selection.collective == collective)
            {
                let most = MAX_ARRAY / self.blocks(collective);
                // Measured sizes are round, so the size just above the first is odd.
                let between = (selection.from | 1).min(selection.to);
                sizes.extend([0, selection.from, between, selection.to].map(|size| size.min(most)));
                if selection.all_sizes {
                    sizes.extend(ANY_SIZES);
                }
            }
            calls.extend(self.calls(collective, self.ranks, &sizes, true));
        }
        calls
    }

    /// The direct calls, and those of all other collectives. A library builds one collective from others,
    /// and passes its whole array on, so these have arrays as large as those at the ends of each rule.
    pub fn all_calls(&self) -> Vec<LegalCall> {
        let mut calls = self.direct_calls();
        for collective in Collective::all() {
            let blocks = self.blocks(collective);
            let mut sizes = BTreeSet::new();
            for selection in self
                .selections
                .iter()
                .filter(|selection| selection.collective != collective)
            {
                let their_blocks = self.blocks(selection.collective);
                sizes.insert((selection.from * their_blocks).div_ceil(blocks));
                sizes.insert(selection.to * their_blocks / blocks);
            }
            if self.is_global || self.selections.iter().any(|selection| selection.all_sizes) {
                sizes.extend(ANY_SIZES.map(|size| size.div_ceil(blocks)));
            }
            sizes.retain(|size| size * blocks <= MAX_INDIRECT_ARRAY);
            let mut indirect = self.calls(collective, self.ranks, &sizes, false);
            indirect.retain(|call| !calls.contains(call));
            calls.extend(indirect);
            // Of two neighbouring rank counts, one is odd.
            if self.is_global && self.ranks > 2 {
                calls.extend(self.calls(
                    collective,
                    self.ranks - 1,
                    &BTreeSet::from([4096]),
                    false,
                ));
            }
        }
        calls
    }

    fn blocks(&self, collective: Collective) -> u64 {
        if collective.has_blocks() {
            self.ranks.into()
        } else {
            1
        }
    }

    fn calls(
        &self,
        collective: Collective,
        ranks: u32,
        sizes: &BTreeSet<u64>,
        combined: bool,
    ) -> Vec<LegalCall> {
        let mut styles = CallStyle::all_for(collective);
        styles.retain(|style| combined || !style.is_combined());
        styles.retain(|style| !self.assume_uniform_calls || style.is_uniform(collective));
        let mut calls = Vec::new();
        for &size in sizes {
            let bytes = if collective == Collective::Barrier {
                0
            } else {
                size
            };
            for &style in &styles {
                // An empty block has no elements that a derived datatype could describe.
                if bytes > 0 || style.datatypes == Default::default() {
                    let ranges = root_ranges(collective, ranks).into_iter();
                    calls.extend(ranges.map(|roots| LegalCall {
                        collective,
                        ranks,
                        bytes,
                        roots,
                        style,
                    }));
                }
            }
        }
        calls.dedup();
        calls
    }
}

/// The first rank, those in between, and the last. They are apart so that a fault which the library's
/// default has at one of them hides none at the others.
fn root_ranges(collective: Collective, ranks: u32) -> Vec<(u32, u32)> {
    let mut ranges = vec![(0, 0)];
    if collective.has_root() && ranks > 2 {
        ranges.push((1, ranks - 2));
    }
    if collective.has_root() && ranks > 1 {
        ranges.push((ranks - 1, ranks - 1));
    }
    ranges
}
