//! Open MPI's `tuned` component, and its classic rules file, which all versions read.

use std::collections::BTreeMap;
use std::path::Path;

use super::evidence::whole;
use super::{
    Algorithm, Deployment, NO_SIZES, Readings, Selection, Target, Tunable, Variables,
    by_collective, by_ranks,
};
use crate::model::{Choices, Collective, LibraryInfo, Standing};
use crate::settings::Evidence;

pub struct OpenMpiTuning;

const DYNAMIC: &str = "coll_tuned_use_dynamic_rules";
const RULES_FILE: &str = "coll_tuned_dynamic_rules_filename";
const PRIORITY: &str = "coll_tuned_priority";
/// A component that wraps collectives sees a call only if it outranks the one that does the work. So `tuned`
/// is raised above `han` (35), but stays below `sync` (50), and below `cuda`, which stages GPU buffers.
const RAISED_PRIORITY: i128 = 49;
const GPU_STAGING_PRIORITY: i128 = 78;
/// The components that take collectives from `tuned` if their priority is higher.
const RIVALS: [&str; 6] = ["basic", "adapt", "sm", "han", "ucc", "hcoll"];
/// Those whose parameter of the same name selects components.
const FRAMEWORKS: [&str; 5] = ["btl", "coll", "pml", "mtl", "osc"];

const OWN_CHOICE: &str = "0 0 0";

/// The algorithm, fan-out and segment size, by the least bytes of the whole array.
type BySize = BTreeMap<u64, String>;
/// By the collective's id, and the least rank count.
type RulesFile = BTreeMap<u64, BTreeMap<u64, BySize>>;

fn mca(name: &str, value: impl ToString) -> (String, String) {
    (format!("OMPI_MCA_{name}"), value.to_string())
}

fn chooses_algorithms(parameter: &str) -> bool {
    parameter == RULES_FILE
        || (parameter.starts_with("coll_tuned_") && parameter.contains("_algorithm"))
}

/// By a list such as `self,tcp` or `^tuned`.
fn is_selected(framework: &str, component: &str, readings: &Readings) -> bool {
    let list = readings.text(framework).unwrap_or_default();
    let is_it = |name: &str| {
        name == component
            || [name, component]
                .iter()
                .all(|n| ["sm", "vader"].contains(n))
    };
    list.is_empty()
        || list
            .trim_start_matches('^')
            .split(',')
            .map(str::trim)
            .any(is_it)
            != list.starts_with('^')
}

fn outranking(readings: &Readings) -> Option<Evidence> {
    let (tuned, hosts) = (readings.number(PRIORITY)?, readings.hosts());
    RIVALS.iter().find_map(|&rival| {
        let priority = readings.number(&format!("coll_{rival}_priority")).filter(|theirs| *theirs > tuned)?;
        let (serves, standing) = match rival {
            "sm" => (hosts == 1, Standing::Contradicted),
            "han" => (1 < hosts && hosts < readings.observed.ranks.len(), Standing::Contradicted),
            "basic" => (true, Standing::Contradicted),
            // Whether these take a call depends on the operation or on the hardware.
            _ => (readings.number(&format!("coll_{rival}_enable")) != Some(0), Standing::Unchecked),
        };
        let detail = format!(
            "the component {rival} outranks tuned, with {priority} to {tuned}; lower coll_{rival}_priority"
        );
        (serves && is_selected("coll", rival, readings)).then_some((standing, detail))
    })
}

impl Tunable for OpenMpiTuning {
    fn algorithms(
        &self,
        collective: Collective,
        library: &LibraryInfo,
        _: Option<&Path>,
    ) -> Vec<Algorithm> {
        let Some(Choices::Enumerated(items)) = library
            .algorithms
            .get(&format!("coll_tuned_{collective}_algorithm"))
        else {
            return Vec::new();
        };
        // One of allgatherv's is called `default`, which is not the library's own choice.
        let name = |name: &str| {
            if name == "default" {
                "gatherv_bcast"
            } else {
                name
            }
            .to_owned()
        };
        let forced = items.iter().filter(|(number, _)| *number > 0);
        forced
            .map(|(number, typed)| Algorithm {
                name: name(typed),
                number: *number,
            })
            .collect()
    }

    fn variable(&self, collective: Collective) -> String {
        format!("OMPI_MCA_coll_tuned_{collective}_algorithm")
    }

    fn force(&self, collective: Collective, algorithm: &Algorithm) -> Variables {
        vec![
            (self.variable(collective), algorithm.number.to_string()),
            mca(DYNAMIC, 1),
            mca(PRIORITY, RAISED_PRIORITY),
        ]
    }

    /// Before version 5.
    fn overruling_file(&self) -> Option<String> {
        Some(format!("OMPI_MCA_{RULES_FILE}"))
    }

    fn lacks(
        &self,
        collective: Collective,
        name: &str,
        ranks: u32,
        count: u64,
    ) -> Option<&'static str> {
        use Collective::*;
        let (is_met, need) = match (collective, name) {
            (_, "two_proc") => (ranks == 2, "exactly 2 ranks"),
            (Allgather, "recursive_doubling") => {
                (ranks.is_power_of_two(), "a power of two of ranks")
            }
            (Allgather | Allgatherv, "neighbor") => {
                (ranks.is_multiple_of(2), "an even number of ranks")
            }
            (Allreduce, "ring" | "segmented_ring")
            | (Bcast, "scatter_allgather" | "scatter_allgather_ring") => {
                (count >= ranks.into(), "an element for each rank")
            }
            (Allreduce | Reduce, "rabenseifner") => {
                (count >= 1 << ranks.ilog2(), "an element for each rank")
            }
            _ => return None,
        };
        (!is_met).then_some(need)
    }

    fn has_fixed_pairs(&self) -> bool {
        true
    }

    fn companions(&self, parameter: &str) -> Vec<String> {
        let framework = FRAMEWORKS
            .iter()
            .find(|name| parameter.starts_with(&format!("{name}_")));
        let mut names = Vec::from_iter(framework.map(|name| name.to_string()));
        if chooses_algorithms(parameter) {
            names.extend(
                [
                    DYNAMIC,
                    RULES_FILE,
                    PRIORITY,
                    "coll_ucc_enable",
                    "coll_hcoll_enable",
                ]
                .map(String::from),
            );
            names.extend(RIVALS.map(|rival| format!("coll_{rival}_priority")));
        }
        names
    }

    fn obstacle(&self, parameter: &str, readings: &Readings) -> Option<Evidence> {
        let void = |why: String| {
            Some((
                Standing::Contradicted,
                format!("{parameter} has no effect: {why}"),
            ))
        };
        if let [framework, component, _] = parameter.splitn(3, '_').collect::<Vec<_>>()[..]
            && FRAMEWORKS.contains(&framework)
            && component != "base"
            && !is_selected(framework, component, readings)
        {
            return void(format!("`{framework}` is {:?}", readings.text(framework)?));
        }
        if parameter.starts_with("btl_tcp_") && readings.avoided_tcp() {
            return void("the ranks did not use TCP".to_owned());
        }
        // 0 leaves the choice to the library, so nothing can stand in its way.
        if !chooses_algorithms(parameter) || readings.number(parameter) == Some(0) {
            return None;
        }
        if readings.number(DYNAMIC) == Some(0) {
            return void(format!("{DYNAMIC} is off"));
        }
        if parameter != RULES_FILE
            && readings
                .text(RULES_FILE)
                .is_some_and(|file| !file.is_empty())
        {
            let detail =
                format!("a rules file is named too, and before version 5 it wins over {parameter}");
            return Some((Standing::Unchecked, detail));
        }
        outranking(readings)
    }

    fn names_a_file(&self, parameter: &str) -> bool {
        parameter == RULES_FILE
    }

    fn fault_in_file(&self, text: &str, library: &LibraryInfo) -> Option<String> {
        let release = library
            .version
            .split_once(" v")
            .map_or("", |(_, rest)| rest);
        let release: Vec<u32> = release
            .split(['.', ','])
            .map_while(|part| part.parse().ok())
            .collect();
        let mut words = words(text).peekable();
        match *words.peek().unwrap_or(&"") {
            "rule-file-version-2"
                if release < vec![4, 1, 8] || (vec![5]..vec![5, 0, 7]).contains(&release) =>
            {
                Some("version 2 of the format takes Open MPI 4.1.8 or 5.0.7".to_owned())
            }
            json if json.starts_with('{') && release < vec![6] => {
                Some("JSON takes Open MPI 6".to_owned())
            }
            newer if newer.starts_with('{') || newer == "rule-file-version-2" => None,
            _ => parse_rules(words).err(),
        }
    }

    fn why_no_rule(&self, collective: Collective, _: &str) -> Option<&'static str> {
        use Collective::*;
        matches!(collective, Allgatherv | Alltoallv | Scan | Exscan).then_some(NO_SIZES)
    }

    /// These go by the send count and datatype, in 4.1 and 5.0. So does alltoall, but there the two are ignored
    /// only in place, and all of its algorithms then hand the call to the same routine.
    fn lookup_may_disagree(&self, collective: Collective) -> bool {
        matches!(
            collective,
            Collective::Allgather | Collective::Gather | Collective::Scatter
        )
    }

    fn why_harmful(&self, variable: &str, value: &str) -> Option<&'static str> {
        let is_priority = variable.strip_prefix("OMPI_MCA_") == Some(PRIORITY);
        let bypasses_staging =
            is_priority && whole(value).is_some_and(|value| value >= GPU_STAGING_PRIORITY);
        bypasses_staging
            .then_some("with coll_tuned_priority at 78 or more, GPU buffers are reduced on the CPU")
    }

    fn can_outrank(&self) -> bool {
        true
    }

    fn write(&self, selections: &[Selection], target: &Target) -> Result<Deployment, String> {
        let mut deployment = Deployment::default();
        let mut all = sites_rules(&mut deployment, target).unwrap_or_default();
        for selections in by_collective(selections) {
            let entries = all.entry(id(selections[0].collective)).or_default();
            let old = entries.clone();
            // An entry governs all rank counts up to the next entry, and the first also all below it.
            let before = |ranks: u64| {
                let entry = old.range(..=ranks).next_back().or(old.first_key_value());
                let rules = entry
                    .map(|(_, rules)| rules.clone())
                    .filter(|rules| !rules.is_empty());
                rules.unwrap_or_else(|| BySize::from([(0, OWN_CHOICE.to_owned())]))
            };
            entries.insert(1, before(1));
            for selections in by_ranks(selections) {
                let ranks = u64::from(selections[0].ranks);
                entries.insert(ranks, rules(selections, &before(ranks), target));
                entries.insert(ranks + 1, before(ranks + 1));
            }
        }
        let mut text = format!(
            "# A rule is: least bytes, algorithm, fan-out, segment size. Algorithm 0 is Open MPI's own choice.\n\
             {} # collectives\n",
            all.len()
        );
        for (number, entries) in all {
            let name = Collective::all().find(|known| id(*known) == number);
            let name = name.map_or("a collective".to_owned(), |name| name.to_string());
            text += &format!("\n{number} # {name}\n{} # rank counts\n", entries.len());
            for (ranks, rules) in entries {
                text += &format!(
                    "{ranks} {} # from so many ranks on, so many rules\n",
                    rules.len()
                );
                text.extend(
                    rules
                        .iter()
                        .map(|(from, rule)| format!("  {from} {rule}\n")),
                );
            }
        }
        let path = target.folder.join("tuning.rules");
        deployment.variables = vec![mca(DYNAMIC, 1), mca(RULES_FILE, path.display())];
        if target.outrank {
            deployment.variables.push(mca(PRIORITY, RAISED_PRIORITY));
        }
        deployment.files.push((path, text));
        Ok(deployment)
    }
}

/// Those that are in force without ours.
fn sites_rules(deployment: &mut Deployment, target: &Target) -> Option<RulesFile> {
    let untouched = |name: &str| (target.untouched)(&format!("OMPI_MCA_{name}"));
    if untouched(DYNAMIC)
        .and_then(|flag| whole(&flag))
        .unwrap_or(0)
        == 0
    {
        let names =
            Collective::all().map(|collective| format!("coll_tuned_{collective}_algorithm"));
        let dormant = names
            .filter(|name| untouched(name).is_some_and(|value| value != "0" && value != "ignore"));
        deployment.notes.extend(dormant.map(|name| {
            format!("The file turns on {DYNAMIC}, and with it the site's {name}, at all ranks and sizes.")
        }));
        return None;
    }
    deployment.carry_over(&untouched(RULES_FILE)?, |text| {
        match parse_rules(words(text))? {
            (rules, true) => Ok(rules),
            (_, false) => Err("its rank counts or sizes do not ascend".to_owned()),
        }
    })
}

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

/// For one rank count. All other sizes keep their old rules.
fn rules(selections: &[Selection], old: &BySize, target: &Target) -> BySize {
    let mut rules = old.clone();
    for Selection {
        collective,
        ranks,
        from,
        to,
        all_sizes,
        algorithm,
    } in selections
    {
        let measured = |companion: &str, default: u64| {
            let name = format!("OMPI_MCA_coll_tuned_{collective}_algorithm_{companion}");
            let set = target
                .measured_with
                .iter()
                .rfind(|(known, _)| *known == name);
            set.and_then(|(_, value)| crate::text::quantity::bytes(value).ok())
                .unwrap_or(default)
        };
        // A forced chain has a fan-out of 4, where a rule's 0 would make a single one.
        let (fan_out, segment) = (measured("chain_fanout", 4), measured("segmentsize", 0));
        let rule = format!(
            "{} {fan_out} {segment} # {}",
            algorithm.number, algorithm.name
        );
        if *all_sizes {
            return BySize::from([(0, rule)]);
        }
        let blocks = if collective.has_blocks() {
            u64::from(*ranks)
        } else {
            1
        };
        let (from, end) = (from * blocks, to * blocks + 1);
        rules.retain(|size, _| !(from..end).contains(size));
        rules.insert(from, rule);
        rules.extend(
            old.range(..=end)
                .next_back()
                .map(|(_, rule)| (end, rule.clone())),
        );
    }
    rules
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| {
        line.split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
    })
}

/// With whether all lists ascend. The library searches them in their order, which a map does not keep.
fn parse_rules<'a>(mut words: impl Iterator<Item = &'a str>) -> Result<(RulesFile, bool), String> {
    let mut next = |what: &str| match words.next() {
        Some(word) => word
            .parse::<u64>()
            .map_err(|_| format!("it has {word:?} in place of {what}")),
        None => Err(format!("it ends before {what}")),
    };
    let (mut all, mut ascends) = (RulesFile::new(), true);
    for _ in 0..next("the number of collectives")? {
        let (collective, mut entries) = (next("a collective's id")?, BTreeMap::new());
        for _ in 0..next("the number of rank counts")? {
            let (ranks, mut rules) = (next("a rank count")?, BySize::new());
            for _ in 0..next("the number of rules")? {
                let from = next("a message size")?;
                if from > 0 && rules.is_empty() {
                    return Err(format!(
                        "its first rule for {ranks} ranks does not begin at size 0"
                    ));
                }
                ascends &= rules.range(from..).next().is_none();
                let (algorithm, fan_out) = (next("an algorithm")?, next("a fan-out")?);
                rules.insert(
                    from,
                    format!("{algorithm} {fan_out} {}", next("a segment size")?),
                );
            }
            ascends &= entries.range(ranks..).next().is_none();
            entries.insert(ranks, rules);
        }
        all.insert(collective, entries);
    }
    Ok((all, ascends))
}
