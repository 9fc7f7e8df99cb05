//! Chooses the legal MPI calls with which `safety` tests the rules of a tuning file.

use std::collections::BTreeSet;

use crate::model::{CallStyle, Collective, LegalCall};
use crate::site::mpi::tuning::AlgorithmRule;

/// The block sizes that stand for all sizes: the least, one that is sent at once, and an odd one
/// that is too large for that.
const ANY_SIZES: [u64; 3] = [1, 512, 65_537];
/// The largest array, in bytes, for a collective that has a rule. Its counts must fit into an `int`.
const MAX_ARRAY: u64 = 1 << 30;
/// The largest array, in bytes, for a collective that has no rule, but may call one that has.
const MAX_INDIRECT_ARRAY: u64 = 16 << 20;
/// The block size at which settings that hold for every call are tested with one rank less.
const NEIGHBOUR_SIZE: u64 = 4096;

/// The calls that a tuning file may change at one rank count.
pub struct Reach<'a> {
    pub ranks: u32,
    /// The file's rules for that rank count.
    pub algorithm_rules: &'a [AlgorithmRule],
    /// Whether the file also has settings that hold for every call.
    pub is_global: bool,
    /// Whether the user vouches that all ranks pass the same counts and datatypes.
    pub assume_uniform_calls: bool,
}

impl Reach<'_> {
    /// The calls of the collectives that have a rule, in every style and at both ends of each rule.
    pub fn direct_calls(&self) -> Vec<LegalCall> {
        let mut calls = Vec::new();
        for collective in Collective::all() {
            let sizes = self.direct_sizes(collective);
            calls.extend(self.calls(collective, self.ranks, &sizes, true));
        }
        calls
    }

    /// The block sizes at which a collective's own rules are tested.
    fn direct_sizes(&self, collective: Collective) -> BTreeSet<u64> {
        let mut sizes = BTreeSet::new();
        for rule in self.algorithm_rules {
            if rule.collective != collective {
                continue;
            }
            let max_size = MAX_ARRAY / self.blocks(collective);
            // Measured sizes are round, so the size just above the first is odd.
            let between = (rule.from | 1).min(rule.to);
            for size in [0, rule.from, between, rule.to] {
                sizes.insert(size.min(max_size));
            }
            if rule.all_sizes {
                sizes.extend(ANY_SIZES);
            }
        }
        sizes
    }

    /// The direct calls, and the calls of every collective that may reach a rule indirectly.
    pub fn all_calls(&self) -> Vec<LegalCall> {
        let mut calls = self.direct_calls();
        for collective in Collective::all() {
            let sizes = self.indirect_sizes(collective);
            let mut indirect = self.calls(collective, self.ranks, &sizes, false);
            indirect.retain(|call| !calls.contains(call));
            calls.extend(indirect);
            // One rank less is tested too, so that one of the two rank counts is odd.
            if self.is_global && self.ranks > 2 {
                let sizes = BTreeSet::from([NEIGHBOUR_SIZE]);
                calls.extend(self.calls(collective, self.ranks - 1, &sizes, false));
            }
        }
        calls
    }

    /// The block sizes at which a collective may reach the rules of other collectives. A library
    /// builds one collective from others, and passes its whole array on, so these sizes give arrays
    /// as large as those at the ends of each rule.
    fn indirect_sizes(&self, collective: Collective) -> BTreeSet<u64> {
        let blocks = self.blocks(collective);
        let mut sizes = BTreeSet::new();
        for rule in self.algorithm_rules {
            if rule.collective != collective {
                let blocks_of_rule = self.blocks(rule.collective);
                sizes.insert((rule.from * blocks_of_rule).div_ceil(blocks));
                sizes.insert(rule.to * blocks_of_rule / blocks);
            }
        }
        if self.is_global || self.algorithm_rules.iter().any(|rule| rule.all_sizes) {
            sizes.extend(ANY_SIZES.map(|size| size.div_ceil(blocks)));
        }
        sizes.retain(|size| size * blocks <= MAX_INDIRECT_ARRAY);
        sizes
    }

    /// The number of blocks in a collective's array.
    fn blocks(&self, collective: Collective) -> u64 {
        if collective.has_blocks() {
            self.ranks.into()
        } else {
            1
        }
    }

    /// The calls of one collective for each size, style and range of roots.
    fn calls(
        &self,
        collective: Collective,
        ranks: u32,
        sizes: &BTreeSet<u64>,
        with_combined_styles: bool,
    ) -> Vec<LegalCall> {
        let mut styles = CallStyle::all_for(collective);
        if !with_combined_styles {
            styles.retain(|style| !style.is_combined());
        }
        if self.assume_uniform_calls {
            styles.retain(|style| style.is_uniform(collective));
        }
        let mut calls = Vec::new();
        for &size in sizes {
            let bytes = if collective == Collective::Barrier {
                0
            } else {
                size
            };
            for &style in &styles {
                // An empty block has no elements that a derived datatype could describe.
                if bytes == 0 && style.datatypes != Default::default() {
                    continue;
                }
                for roots in root_ranges(collective, ranks) {
                    calls.push(LegalCall {
                        collective,
                        ranks,
                        bytes,
                        roots,
                        style,
                    });
                }
            }
        }
        calls.dedup();
        calls
    }
}

/// The ranges of roots to test: the first rank, those in between, and the last. They are tested
/// apart so that a fault which the library's default has in one range hides no fault in the others.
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
