//! Reads, extends and writes Open MPI's classic rules file, which all of its versions read.

use std::collections::BTreeMap;

use crate::model::Collective;
use crate::site::mpi::tuning::{AlgorithmRule, Target, by_collective, by_ranks};

/// The rule that leaves the choice to the library.
const OWN_CHOICE: &str = "0 0 0";
/// A forced chain has this fan-out, where a rule's 0 would make a single chain.
const DEFAULT_FAN_OUT: u64 = 4;

/// The first major version that may take an entry's rank count for the end of its range. The branch
/// of 6.0 does so, whereas earlier versions take it for the start.
pub(super) const FIRST_WITH_UPPER_BOUNDS: u32 = 6;

/// Rules by the least bytes of the whole array. A rule is an algorithm, fan-out and segment size.
type BySize = BTreeMap<u64, String>;
/// One collective's rules, by the least rank count.
type ByRanks = BTreeMap<u64, BySize>;
/// All rules, by the collective's id.
pub(super) type RulesFile = BTreeMap<u64, ByRanks>;

/// What is wrong with a rules file.
#[derive(Debug, thiserror::Error)]
pub(super) enum InvalidRules {
    #[error("it ends before {0}")]
    EndsBefore(&'static str),
    #[error("it has {word:?} in place of {what}")]
    NotANumber { word: String, what: &'static str },
    #[error("its first rule for {ranks} ranks does not begin at size 0")]
    NoRuleForSizeZero { ranks: u64 },
    #[error("its rank counts or sizes do not ascend")]
    NotAscending,
    #[error("this version of Open MPI may read its rank counts as upper or as lower bounds")]
    AmbiguousRankCounts,
}

/// The number that stands for a collective in the file.
fn id(collective: Collective) -> u64 {
    use Collective::*;
    match collective {
        Allgather => 0,
        Allgatherv => 1,
        Allreduce => 2,
        Alltoall => 3,
        Alltoallv => 4,
        Barrier => 6,
        Bcast => 7,
        Exscan => 8,
        Gather => 9,
        Reduce => 11,
        ReduceScatter => 12,
        ReduceScatterBlock => 13,
        Scan => 14,
        Scatter => 15,
    }
}

/// Whether the file has rules for a collective.
pub(super) fn has_entry(file: &RulesFile, collective: Collective) -> bool {
    file.contains_key(&id(collective))
}

/// Adds our rules to the file. All other rank counts and sizes keep their old rules.
pub(super) fn add(file: &mut RulesFile, algorithm_rules: &[AlgorithmRule], target: &Target) {
    for algorithm_rules in by_collective(algorithm_rules) {
        let entries = file.entry(id(algorithm_rules[0].collective)).or_default();
        let old = entries.clone();
        entries.insert(1, in_force(&old, 1));
        for algorithm_rules in by_ranks(algorithm_rules) {
            let ranks = u64::from(algorithm_rules[0].ranks);
            entries.insert(
                ranks,
                overlay(algorithm_rules, &in_force(&old, ranks), target),
            );
            entries.insert(ranks + 1, in_force(&old, ranks + 1));
        }
    }
}

/// Returns the rules that govern a rank count.
///
/// An entry governs all rank counts up to the next entry. The first also governs all below it.
fn in_force(entries: &ByRanks, ranks: u64) -> BySize {
    let entry = entries.range(..=ranks).next_back();
    match entry.or(entries.first_key_value()) {
        Some((_, rules)) if !rules.is_empty() => rules.clone(),
        _ => BySize::from([(0, OWN_CHOICE.to_owned())]),
    }
}

/// Lays our rules for one rank count over its old rules, which all other sizes keep.
fn overlay(algorithm_rules: &[AlgorithmRule], old: &BySize, target: &Target) -> BySize {
    let mut rules = old.clone();
    for algorithm_rule in algorithm_rules {
        let rule = rule_for(algorithm_rule, target);
        if algorithm_rule.all_sizes {
            return BySize::from([(0, rule)]);
        }
        let blocks = if algorithm_rule.collective.has_blocks() {
            u64::from(algorithm_rule.ranks)
        } else {
            1
        };
        let from = algorithm_rule.from * blocks;
        let end = algorithm_rule.to * blocks + 1;
        rules.retain(|size, _| !(from..end).contains(size));
        rules.insert(from, rule);
        if let Some((_, old_rule)) = old.range(..=end).next_back() {
            rules.insert(end, old_rule.clone());
        }
    }
    rules
}

/// One of our rules as the file spells it, with the fan-out and segment size that it was measured
/// with.
fn rule_for(algorithm_rule: &AlgorithmRule, target: &Target) -> String {
    let collective = algorithm_rule.collective;
    let fan_out = measured_with(target, collective, "chain_fanout").unwrap_or(DEFAULT_FAN_OUT);
    let segment = measured_with(target, collective, "segmentsize").unwrap_or(0);
    let algorithm = &algorithm_rule.algorithm;
    format!(
        "{} {fan_out} {segment} # {}",
        algorithm.number, algorithm.name
    )
}

/// The value that a parameter of a collective's algorithms had when they were measured, if it was
/// set.
fn measured_with(target: &Target, collective: Collective, parameter: &str) -> Option<u64> {
    let variable = format!("OMPI_MCA_coll_tuned_{collective}_algorithm_{parameter}");
    let (_, value) = target
        .measured_with
        .iter()
        .rfind(|(name, _)| *name == variable)?;
    crate::base::text::quantity::bytes(value).ok()
}

/// Returns the file's text for a major version of Open MPI, with comments for a reader.
pub(super) fn render(file: &RulesFile, major: u32) -> String {
    let mut text = format!(
        "# A rule is: least bytes, algorithm, fan-out, segment size. Algorithm 0 is Open MPI's own choice.\n\
         {} # collectives\n",
        file.len()
    );
    for (number, entries) in file {
        let name = match Collective::all().find(|known| id(*known) == *number) {
            Some(collective) => collective.to_string(),
            None => "a collective".to_owned(),
        };
        let blocks = render_entries(entries, major);
        text += &format!("\n{number} # {name}\n{} # rank counts\n", blocks.len());
        text += &blocks.concat();
    }
    text
}

/// Returns the text of each entry for one collective.
///
/// Where a rank count may be read as the end of a range, each range's rules are written both at its
/// start and at its end. Either reading then finds the same rules.
fn render_entries(entries: &ByRanks, major: u32) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut previous = None;
    for (&ranks, rules) in entries {
        if major >= FIRST_WITH_UPPER_BOUNDS
            && let Some(previous) = previous
        {
            let remark = "the same rules again, up to below so many ranks";
            blocks.push(render_entry(ranks, previous, remark));
        }
        let remark = "from so many ranks on, so many rules";
        blocks.push(render_entry(ranks, rules, remark));
        previous = Some(rules);
    }
    blocks
}

fn render_entry(ranks: u64, rules: &BySize, remark: &str) -> String {
    let mut text = format!("{ranks} {} # {remark}\n", rules.len());
    for (from, rule) in rules {
        text += &format!("  {from} {rule}\n");
    }
    text
}

/// The words of a rules file, without its comments.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(|line| line.split('#').next().unwrap_or_default())
        .flat_map(str::split_whitespace)
}

/// Reads a rules file, and also returns whether all of its lists ascend.
///
/// The library searches each list in the file's order, which a map does not keep.
pub(super) fn parse(text: &str) -> Result<(RulesFile, bool), InvalidRules> {
    let mut parser = Parser {
        words: words(text),
        ascends: true,
    };
    let mut file = RulesFile::new();
    for _ in 0..parser.number("the number of collectives")? {
        let collective = parser.number("a collective's id")?;
        file.insert(collective, parser.rank_counts()?);
    }
    Ok((file, parser.ascends))
}

struct Parser<Words> {
    words: Words,
    /// Whether all rank counts and sizes have ascended so far.
    ascends: bool,
}

impl<'a, Words: Iterator<Item = &'a str>> Parser<Words> {
    /// Reads the next number. `what` names it in the error.
    fn number(&mut self, what: &'static str) -> Result<u64, InvalidRules> {
        let Some(word) = self.words.next() else {
            return Err(InvalidRules::EndsBefore(what));
        };
        word.parse().map_err(|_| InvalidRules::NotANumber {
            word: word.to_owned(),
            what,
        })
    }

    /// Reads the entries of one collective.
    fn rank_counts(&mut self) -> Result<ByRanks, InvalidRules> {
        let mut entries = ByRanks::new();
        for _ in 0..self.number("the number of rank counts")? {
            let ranks = self.number("a rank count")?;
            let rules = self.rules(ranks)?;
            self.ascends &= entries.range(ranks..).next().is_none();
            entries.insert(ranks, rules);
        }
        Ok(entries)
    }

    /// Reads the rules of one rank count.
    fn rules(&mut self, ranks: u64) -> Result<BySize, InvalidRules> {
        let mut rules = BySize::new();
        for _ in 0..self.number("the number of rules")? {
            let from = self.number("a message size")?;
            if from > 0 && rules.is_empty() {
                return Err(InvalidRules::NoRuleForSizeZero { ranks });
            }
            self.ascends &= rules.range(from..).next().is_none();
            let algorithm = self.number("an algorithm")?;
            let fan_out = self.number("a fan-out")?;
            let segment = self.number("a segment size")?;
            rules.insert(from, format!("{algorithm} {fan_out} {segment}"));
        }
        Ok(rules)
    }
}
