//! Tunes Open MPI through its `tuned` component: forces algorithms, tells when a parameter can have
//! no effect, and writes a rules file.

use std::path::Path;

use super::rivals;
use super::rules::{self, InvalidRules, RulesFile};
use crate::model::axes::{Evidence, contradicted, unchecked};
use crate::model::{Choices, Collective, LibraryInfo};
use crate::site::mpi::tuning::{
    Algorithm, AlgorithmRule, CannotWriteRules, Deployment, NO_SIZES, Readings, Target, Tunable,
    Variables, parse_integer,
};

pub struct OpenMpiTuning;

const DYNAMIC: &str = "coll_tuned_use_dynamic_rules";
const RULES_FILE: &str = "coll_tuned_dynamic_rules_filename";
pub(super) const PRIORITY: &str = "coll_tuned_priority";
/// A component that wraps collectives sees a call only if it outranks the one that does the work.
/// So `tuned` is raised above `han` (35), but stays below `sync` (50), and below `cuda`, which
/// stages GPU buffers.
const RAISED_PRIORITY: i128 = 49;
const GPU_STAGING_PRIORITY: i128 = 78;
/// The frameworks whose components are selected by a parameter with the framework's name.
const FRAMEWORKS: [&str; 5] = ["btl", "coll", "pml", "mtl", "osc"];

/// The variable and value that set an MCA parameter.
fn mca(name: &str, value: impl ToString) -> (String, String) {
    (format!("OMPI_MCA_{name}"), value.to_string())
}

fn chooses_algorithms(parameter: &str) -> bool {
    parameter == RULES_FILE
        || (parameter.starts_with("coll_tuned_") && parameter.contains("_algorithm"))
}

/// Whether the ranks' list for a framework lets a component run.
pub(super) fn is_selected(framework: &str, component: &str, readings: &Readings) -> bool {
    admits(readings.text(framework).unwrap_or_default(), component)
}

/// Whether a framework's list, such as `self,tcp` or `^tuned`, lets a component run.
pub(super) fn admits(list: &str, component: &str) -> bool {
    if list.is_empty() {
        return true;
    }
    let mut names = list.trim_start_matches('^').split(',').map(str::trim);
    let is_listed = names.any(|name| is_same_component(name, component));
    if list.starts_with('^') {
        !is_listed
    } else {
        is_listed
    }
}

/// The component for shared memory has two names.
fn is_same_component(one: &str, other: &str) -> bool {
    one == other || matches!((one, other), ("sm", "vader") | ("vader", "sm"))
}

/// The collectives of a launch whose algorithm a parameter chooses.
fn chosen_collectives(parameter: &str, readings: &Readings) -> Vec<Collective> {
    let mut collectives = Vec::from_iter(Collective::all());
    if parameter != RULES_FILE {
        collectives.retain(|one| parameter.starts_with(&format!("coll_tuned_{one}_algorithm")));
        return collectives;
    }
    if let Some(path) = readings.text(RULES_FILE)
        && let Ok(bytes) = crate::base::files::read_regular(path)
        && let Ok((file, _)) = rules::parse(&String::from_utf8_lossy(&bytes))
    {
        collectives.retain(|&one| rules::has_entry(&file, one));
    }
    // Of a kernel's launch, only the collective that is timed matters.
    if let Some(timed) = readings.collective {
        collectives.retain(|&one| one == timed);
    }
    collectives
}

fn no_effect(parameter: &str, reason: &str) -> Evidence {
    let detail = format!("{parameter} has no effect: {reason}");
    contradicted(detail)
}

/// The numbers of the library's release, without a suffix: `[5, 0, 8]` for `Open MPI v5.0.8amzn1, ...`.
fn release(library: &LibraryInfo) -> Vec<u32> {
    let Some((_, rest)) = library.version.split_once(" v") else {
        return Vec::new();
    };
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
    rest[..end.unwrap_or(rest.len())]
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

/// The first number of the library's release, or 0 if its version text has none.
pub(super) fn major_version(library: &LibraryInfo) -> u32 {
    release(library).first().copied().unwrap_or(0)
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
        let mut algorithms = Vec::new();
        for (number, name) in items {
            if *number <= 0 {
                continue;
            }
            // One of allgatherv's algorithms is called `default`, but is not the library's own
            // choice.
            let name = if name == "default" {
                "gatherv_bcast"
            } else {
                name
            };
            algorithms.push(Algorithm {
                name: name.to_owned(),
                number: *number,
            });
        }
        algorithms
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

    fn offload_switches(&self, collective: Collective, library: &LibraryInfo) -> Variables {
        let offloads = rivals::offloads(collective, library);
        Vec::from_iter(offloads.iter().map(|offload| mca(&offload.switch(), 0)))
    }

    /// A rules file wins over a forced algorithm before version 5.
    fn overruling_file(&self) -> Option<String> {
        Some(format!("OMPI_MCA_{RULES_FILE}"))
    }

    fn unmet_requirement(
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
        if is_met { None } else { Some(need) }
    }

    fn has_fixed_pairs(&self) -> bool {
        true
    }

    fn companions(&self, parameter: &str) -> Vec<String> {
        let mut names = Vec::new();
        for framework in FRAMEWORKS {
            if parameter.starts_with(&format!("{framework}_")) {
                names.push(framework.to_owned());
            }
        }
        if chooses_algorithms(parameter) {
            names.extend([DYNAMIC, RULES_FILE, PRIORITY].map(String::from));
            names.extend(rivals::parameters());
        }
        names
    }

    fn obstacle(&self, parameter: &str, readings: &Readings) -> Option<Evidence> {
        if let [framework, component, _] = parameter.splitn(3, '_').collect::<Vec<_>>()[..]
            && FRAMEWORKS.contains(&framework)
            && component != "base"
            && !is_selected(framework, component, readings)
        {
            let reason = format!("`{framework}` is {:?}", readings.text(framework)?);
            return Some(no_effect(parameter, &reason));
        }
        if parameter.starts_with("btl_tcp_") && readings.avoided_tcp() {
            return Some(no_effect(parameter, "the ranks did not use TCP"));
        }
        // The value 0 leaves the choice to the library, so nothing can stand in its way.
        if !chooses_algorithms(parameter) || readings.number(parameter) == Some(0) {
            return None;
        }
        if readings.number(DYNAMIC) == Some(0) {
            return Some(no_effect(parameter, &format!("{DYNAMIC} is off")));
        }
        if parameter != RULES_FILE
            && readings
                .text(RULES_FILE)
                .is_some_and(|file| !file.is_empty())
        {
            let detail =
                format!("a rules file is named too, and before version 5 it wins over {parameter}");
            return Some(unchecked(detail));
        }
        rivals::outranking(&chosen_collectives(parameter, readings), readings)
    }

    fn names_a_file(&self, parameter: &str) -> bool {
        parameter == RULES_FILE
    }

    fn fault_in_file(&self, text: &str, library: &LibraryInfo) -> Option<String> {
        let release = release(library);
        let first_word = rules::words(text).next().unwrap_or("");
        if first_word == "rule-file-version-2" {
            if release < vec![4, 1, 8] || (vec![5]..vec![5, 0, 7]).contains(&release) {
                return Some("version 2 of the format takes Open MPI 4.1.8 or 5.0.7".to_owned());
            }
            return None;
        }
        if first_word.starts_with('{') {
            if release < vec![6] {
                return Some("JSON takes Open MPI 6".to_owned());
            }
            return None;
        }
        rules::parse(text).err().map(|fault| fault.to_string())
    }

    fn why_no_rule(&self, collective: Collective, _name: &str) -> Option<&'static str> {
        use Collective::*;
        match collective {
            Allgatherv | Alltoallv | Scan | Exscan => Some(NO_SIZES),
            _ => None,
        }
    }

    /// In 4.1 and 5.0, these collectives look up their rule by the send count and datatype. So does
    /// alltoall, but MPI ignores those arguments only in place, and all of alltoall's algorithms
    /// then hand the call to the same routine.
    fn lookup_may_disagree(&self, collective: Collective) -> bool {
        matches!(
            collective,
            Collective::Allgather | Collective::Gather | Collective::Scatter
        )
    }

    fn why_harmful(&self, variable: &str, value: &str) -> Option<&'static str> {
        let is_priority = variable.strip_prefix("OMPI_MCA_") == Some(PRIORITY);
        if is_priority && parse_integer(value).is_some_and(|value| value >= GPU_STAGING_PRIORITY) {
            return Some(
                "with coll_tuned_priority at 78 or more, GPU buffers are reduced on the CPU",
            );
        }
        if variable == "OMPI_MCA_osc" && !admits(value, "sm") {
            return Some("without the osc component sm, programs cannot allocate shared windows");
        }
        None
    }

    fn can_outrank(&self) -> bool {
        true
    }

    fn write(
        &self,
        algorithm_rules: &[AlgorithmRule],
        target: &Target,
    ) -> Result<Deployment, CannotWriteRules> {
        let mut deployment = Deployment::default();
        let mut file = sites_rules(&mut deployment, target).unwrap_or_default();
        rules::add(&mut file, algorithm_rules, target);
        let path = target.folder.join("tuning.rules");
        deployment.variables = vec![mca(DYNAMIC, 1), mca(RULES_FILE, path.display())];
        let switches = turn_offloads_off(&mut deployment, algorithm_rules, target);
        deployment.outranks = target.outrank || !switches.is_empty();
        if deployment.outranks {
            deployment.variables.push(mca(PRIORITY, RAISED_PRIORITY));
        }
        deployment.variables.extend(switches);
        let text = rules::render(&file, major_version(target.library));
        deployment.files.push((path, text));
        Ok(deployment)
    }
}

/// Returns the variables that turn off each offloading component which would take calls from the
/// rules, and notes that.
fn turn_offloads_off(
    deployment: &mut Deployment,
    algorithm_rules: &[AlgorithmRule],
    target: &Target,
) -> Variables {
    let mut switches = Variables::new();
    for rule in algorithm_rules {
        for offload in rivals::offloads(rule.collective, target.library) {
            let switch = mca(&offload.switch(), 0);
            if rivals::is_in_use(offload, target) && !switches.contains(&switch) {
                switches.push(switch);
                deployment.notes.push(format!(
                    "The file turns off {offload} for all collectives, since it would take the calls."
                ));
            }
        }
    }
    switches
}

/// Reads the rules that are in force without ours, and notes what our file does to the site's
/// setup.
fn sites_rules(deployment: &mut Deployment, target: &Target) -> Option<RulesFile> {
    let untouched = |name: &str| (target.untouched)(&format!("OMPI_MCA_{name}"));
    let dynamic_rules = untouched(DYNAMIC).and_then(|flag| parse_integer(&flag));
    if dynamic_rules.unwrap_or(0) == 0 {
        for collective in Collective::all() {
            let name = format!("coll_tuned_{collective}_algorithm");
            if untouched(&name).is_some_and(|value| value != "0" && value != "ignore") {
                deployment.notes.push(format!(
                    "The file turns on {DYNAMIC}, and with it the site's {name}, at all ranks and sizes."
                ));
            }
        }
        return None;
    }
    deployment.carry_over(&untouched(RULES_FILE)?, |text| {
        let (file, ascends) = rules::parse(text)?;
        if !ascends {
            return Err(InvalidRules::NotAscending);
        }
        let has_ranges = file.values().any(|entries| entries.len() > 1);
        if has_ranges && major_version(target.library) >= rules::FIRST_WITH_UPPER_BOUNDS {
            return Err(InvalidRules::AmbiguousRankCounts);
        }
        Ok(file)
    })
}

#[cfg(test)]
mod tests;
