//! Lists the MPI modules of Lmod or Environment Modules, without loading any of those.
//!
//! In a hierarchy, an MPI's module is hidden until a compiler's is loaded. Lmod's `spider` tells
//! which. Without it, we look behind the default module of each compiler.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::base::process::{Unanswered, answer_of};

/// How long one listing may take.
const TIME_TO_LIST: Duration = Duration::from_secs(30);
/// Behind how many compilers' modules we look.
const MAX_COMPILERS: usize = 6;

/// The start of an MPI module's name: any categories, and then the MPI. A library that was only built
/// with an MPI, such as `fftw/openmpi`, does not fit.
static MPI_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)
        ^(?: (?: mpi | libs? | libraries | devel | parallel | system | tools | gcc | gnu | intel ) / )*
        (?: ( open-?mpi | mpich | mvapich | impi | intel-?mpi | intel-oneapi-mpi | cray-mpich
            | hpcx | psmpi | parastationmpi ) (?: [^a-z] | $ )
          | ( mpi ) (?: $ | /intel | /latest | /[0-9] ) )";
    Regex::new(pattern).expect("a valid pattern")
});

static COMPILER_MODULE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)
        ^(?: compilers? / )?
        (?: gcc | gnu | intel | intel-compilers | intel-oneapi-compilers | oneapi | aocc | nvhpc
          | llvm | clang | PrgEnv-[a-z]+ ) [0-9]* (?: $ | /[0-9] )";
    Regex::new(pattern).expect("a valid pattern")
});

/// What the module system offers.
#[derive(Debug, Default)]
pub struct Catalogue {
    loaded: Vec<String>,
    /// The modules that can be loaded at once.
    available: Vec<String>,
    defaults: Vec<String>,
    /// All modules of a hierarchy, if Lmod has listed them.
    spidered: Vec<String>,
    /// For each module that is not available, the compiler behind which it was seen.
    behind_compiler: BTreeMap<String, String>,
}

impl Catalogue {
    /// Asks the module system, if there is one. Each question that fails adds a line to `faults`.
    pub fn read(faults: &mut Vec<String>) -> Catalogue {
        let mut catalogue = Catalogue::default();
        if let Err(fault) = catalogue.fill(faults)
            && !fault.mentions("no module command")
        {
            faults.push(format!("MPI modules may be missing: {fault}"));
        }
        catalogue
    }

    fn fill(&mut self, faults: &mut Vec<String>) -> Result<(), Unanswered> {
        let loaded = std::env::var("LOADEDMODULES").unwrap_or_default();
        self.loaded = loaded.split_terminator(':').map(str::to_owned).collect();
        // Lmod takes options only before the command.
        self.available = list(None, &["-t", "avail"])?;
        // Environment Modules 3 cannot list the defaults.
        self.defaults = list(None, &["-t", "-d", "avail"]).unwrap_or_default();
        // The newest Environment Modules has a `spider` too, which words its answers differently.
        let version = run(None, &["--version"]).unwrap_or_default();
        if version.contains("Lua") {
            match list(None, &["-t", "spider"]) {
                Ok(all) => self.spidered = all,
                Err(fault) => faults.push(format!("MPI modules may be missing: {fault}")),
            }
        }
        if self.spidered.is_empty() {
            self.look_behind_compilers()?;
        }
        Ok(())
    }

    fn look_behind_compilers(&mut self) -> Result<(), Unanswered> {
        let compilers = self.defaults.iter().filter(|name| is_compiler(name));
        for compiler in compilers.take(MAX_COMPILERS) {
            let names = match list(Some(compiler), &["-t", "avail"]) {
                Ok(names) => names,
                Err(fault) if fault.timed_out => return Err(fault),
                // The compiler may conflict with one that is loaded.
                Err(_) => continue,
            };
            for name in names {
                if !self.available.contains(&name) {
                    self.behind_compiler.entry(name).or_insert(compiler.clone());
                }
            }
        }
        Ok(())
    }

    /// The modules of each kind of MPI. Within a kind, a loaded module is first, then a default one,
    /// then those that are available, and among equals the newest.
    pub fn mpis_by_kind(&self) -> Vec<Vec<&str>> {
        let mut kinds: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        let listed = self.loaded.iter().chain(&self.available);
        let hidden = self.spidered.iter().chain(self.behind_compiler.keys());
        for name in listed.chain(hidden) {
            if let Some(kind) = kind_of_mpi(name) {
                kinds.entry(kind).or_default().push(name);
            }
        }
        let mut kinds: Vec<Vec<&str>> = kinds.into_values().collect();
        for names in &mut kinds {
            names.sort_by_cached_key(|name| Reverse((self.rank(name), numbers_in(name), *name)));
            names.dedup();
        }
        kinds.sort_by_key(|names| Reverse(self.rank(names[0])));
        kinds
    }

    fn rank(&self, module: &str) -> [bool; 3] {
        [&self.loaded, &self.defaults, &self.available].map(|names| has(names, module))
    }

    /// The modules to load, in their order, to get this one in any shell.
    pub fn with_prerequisites(&self, module: &str) -> Result<Vec<String>, Unanswered> {
        let mut modules = Vec::new();
        if has(&self.spidered, module) {
            modules = self.best_prerequisites(&run(None, &["spider", module])?, module);
        } else if let Some(compiler) = self.behind_compiler.get(module) {
            modules.push(compiler.clone());
        } else {
            // The module may be available only because this shell has loaded a compiler.
            modules.extend(self.loaded.iter().filter(|name| is_compiler(name)).cloned());
        }
        modules.push(module.to_owned());
        Ok(modules)
    }

    /// Picks among the lines on which `module spider NAME` lists the modules that make NAME available.
    /// The text around them differs between sites and languages, so they are known by their words.
    fn best_prerequisites(&self, description: &str, module: &str) -> Vec<String> {
        let mut choices = Vec::new();
        for line in description.lines() {
            let names: Vec<&str> = line.split_whitespace().collect();
            let are_modules = names.iter().all(|name| has(&self.spidered, name));
            if are_modules && !names.is_empty() && !names.contains(&module) {
                choices.push(names);
            }
        }
        let best = choices.into_iter().max_by_key(|names| {
            let worst_rank = names.iter().map(|name| self.rank(name)).min();
            (
                worst_rank,
                Reverse(names.len()),
                numbers_in(&names.join(" ")),
            )
        });
        best.into_iter().flatten().map(str::to_owned).collect()
    }
}

fn has(names: &[String], wanted: &str) -> bool {
    names.iter().any(|name| name == wanted)
}

fn is_compiler(module: &str) -> bool {
    COMPILER_MODULE.is_match(module)
}

/// The word in a module's name that shows it to be an MPI, in lower case.
fn kind_of_mpi(module: &str) -> Option<String> {
    let found = MPI_MODULE.captures(module)?;
    let word = found.get(1).or(found.get(2))?;
    Some(word.as_str().to_ascii_lowercase())
}

/// The numbers in a module's name, by which versions are ordered.
fn numbers_in(module: &str) -> Vec<u64> {
    let words = module.split(|c: char| !c.is_ascii_digit());
    words.filter_map(|word| word.parse().ok()).collect()
}

/// What `module` prints with these arguments, in a shell that first loads `compiler`.
fn run(compiler: Option<&str>, args: &[&str]) -> Result<String, Unanswered> {
    let mut bash = Command::new("bash");
    bash.args(["-c", include_str!("module.sh"), "bash"]);
    bash.arg(compiler.unwrap_or_default()).args(args);
    bash.env("LMOD_TERM_WIDTH", "1000");
    bash.env("LMOD_COLORIZE", "no").env("MODULES_COLOR", "0");
    answer_of(&mut bash, TIME_TO_LIST)
        .map_err(|fault| fault.named(format!("module {}", args.join(" "))))
}

fn list(compiler: Option<&str>, args: &[&str]) -> Result<Vec<String>, Unanswered> {
    Ok(parse_terse(&run(compiler, args)?))
}

/// The modules in a terse listing. It also has headings that end in a colon, folders that end in a
/// slash, aliases that are marked `(@`, and marks such as `(default)` and `<L>` after a name.
fn parse_terse(listing: &str) -> Vec<String> {
    let mut names = Vec::new();
    for line in listing.lines().filter(|line| !line.contains("(@")) {
        let name = line.split(['(', ' ']).next().unwrap_or_default();
        if !name.is_empty() && !name.ends_with([':', '/']) {
            names.push(name.to_owned());
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn an_mpis_module_is_told_from_those_that_only_use_an_mpi() {
        let mpis = "OpenMPI/4.1.5-GCC-12.3.0 mpi/openmpi-x86_64 openmpi4/4.1 mvapich2/2.3 mpi/2021.11 \
                    intel-oneapi-mpi/2021 cray-mpich/8.1.28 intel/mpi/64 mpich-4.1-gcc-12-abcdefg";
        for name in words(mpis) {
            assert!(kind_of_mpi(&name).is_some(), "{name}");
        }
        for name in words("mpi4py/3 fftw/openmpi/3 hdf5/1.14-mpich mpifileutils/1 impish mpi/tools")
        {
            assert_eq!(kind_of_mpi(&name), None, "{name}");
        }
    }

    #[test]
    fn a_terse_listing_gives_only_the_names_of_modules() {
        let listing = "new(@mpi/5)\n/opt/modules:\nmpi/\nmpi/4(default) <L>\nmpi/5 <S>\nnull\n";
        assert_eq!(parse_terse(listing), ["mpi/4", "mpi/5", "null"]);
    }

    #[test]
    fn a_loaded_module_comes_before_the_default_and_that_before_the_newest() {
        let catalogue = Catalogue {
            loaded: words("openmpi/3.1"),
            available: words("mpich/4.9 mpich/4.10 openmpi/3.1 openmpi/4.1 openmpi/5.0"),
            defaults: words("openmpi/4.1"),
            ..Catalogue::default()
        };
        let kinds = catalogue.mpis_by_kind();
        assert_eq!(kinds[0], ["openmpi/3.1", "openmpi/4.1", "openmpi/5.0"]);
        assert_eq!(kinds[1], ["mpich/4.10", "mpich/4.9"]);
    }

    #[test]
    fn of_the_ways_into_a_hierarchy_the_default_compilers_is_taken() {
        let catalogue = Catalogue {
            defaults: words("gcc/12.1"),
            spidered: words("cuda/12 gcc/12.1 gcc/13.1 openmpi/5.0"),
            ..Catalogue::default()
        };
        let description = "  openmpi: openmpi/5.0\n\n  Load one line first.\n\n      \
                           gcc/12.1\n      gcc/12.1  cuda/12\n      gcc/13.1\n \n";
        let best = catalogue.best_prerequisites(description, "openmpi/5.0");
        assert_eq!(best, ["gcc/12.1"]);
    }
}
