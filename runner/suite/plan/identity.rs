//! Which code each cell runs, so that a gate can tell when its two sides are one and the same
//! program.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::{CellProgram, LaunchSpec, Plan, PlannedCell, is_script, libraries};
use crate::base::files::hash;
use crate::model::protocol::Request;
use crate::model::{CodeIdentity, StoredCell};
use crate::site::kit::{Mpi, hash_library};
use crate::suite::{MatrixKey, Origin, placeholder};

/// Gives each stored cell that runs the user's own program or plugin its [`CodeIdentity`].
///
/// A program that is not yet built or cannot be read gets no identity. When a run calls this, it
/// has already built and read all of its programs.
pub fn identify(plan: &Plan, stored: &mut [StoredCell]) {
    let mut identifier = Identifier {
        plan,
        hashes: HashMap::new(),
        numbers: HashMap::new(),
    };
    for (cell, stored) in plan.cells.iter().zip(stored) {
        stored.code = identifier.identify(cell).ok().flatten();
    }
}

/// Works out identities, and remembers what several cells share.
struct Identifier<'p> {
    plan: &'p Plan,
    /// By file and MPI: the hash of the file and of the libraries that it loads.
    hashes: HashMap<(PathBuf, String), String>,
    /// A number for each distinct description. The run stores only the numbers, since a
    /// description may hold a secret.
    numbers: HashMap<String, usize>,
}

/// What the three fields of a [`CodeIdentity`] are made of.
#[derive(Default)]
struct Description {
    content: Vec<String>,
    origin: Vec<String>,
    usage: Vec<String>,
}

impl Identifier<'_> {
    fn identify(&mut self, cell: &PlannedCell) -> Result<Option<CodeIdentity>> {
        let (Origin::Plugin(plugin) | Origin::Program(plugin, _)) = &cell.kernel.origin else {
            return Ok(None);
        };
        let Ok(spec) = LaunchSpec::new(self.plan, cell) else {
            return Ok(None);
        };
        let mut description = Description::default();
        description.origin.push(plugin.clone());
        if let Some((_, kernel)) = cell.kernel.name.split_once('/') {
            description.usage.push(kernel.to_owned());
        }
        self.describe_settings(&spec, &mut description);
        if let Some(program) = self.plan.program(cell) {
            self.describe_program(program, &mut description)?;
        } else if let Some(library) = self.plan.resolver.file(&cell.kernel, spec.mpi) {
            let content = self.hash_with_libraries(&library, &self.plan.suite.folder, spec.mpi)?;
            description.content.push(content);
            description.usage.push(format!("{:?}", cell.params));
        }
        Ok(Some(CodeIdentity {
            sha256: hash(description.content),
            origin: self.number(description.origin),
            usage: self.number(description.usage),
        }))
    }

    /// Parameters and the user's own axes count only through what they do to the launch.
    fn describe_settings(&self, spec: &LaunchSpec, description: &mut Description) {
        let cell = spec.cell;
        let columns = self.plan.columns.iter();
        let settings = columns.filter(|key| {
            !matches!(
                key,
                MatrixKey::Kernel | MatrixKey::Param(_) | MatrixKey::Axis(_)
            )
        });
        description.usage.push(cell.describe(settings));
        let launcher = spec.invocation(&Request::Start(Default::default()));
        description.usage.push(format!("{launcher:?}"));
        for value in cell.axes.iter().filter(|value| value.has_commands()) {
            let assignment = format!("{}={}", value.axis, value.name);
            description.usage.push(assignment);
        }
    }

    fn describe_program(
        &mut self,
        program: CellProgram,
        description: &mut Description,
    ) -> Result<()> {
        if let Some(build) = program.build()? {
            let Some(digest) = build.digest() else {
                bail!("the program is not built");
            };
            description.content.push(digest);
            description.origin.push(build.command);
        }
        self.describe_command(program, description)?;

        let table = &program.program.table;
        for template in &table.templates {
            description.usage.push(program.fill_values(&template.text));
        }
        for pattern in &table.patterns {
            description.usage.push(pattern.regex.to_string());
        }
        description.usage.push(format!("{:?}", program.stdin()));
        // Only in a fresh folder do the inputs decide which files the program finds.
        let has_fresh_folder = table.output.is_some() || !table.templates.is_empty();
        if has_fresh_folder {
            for input in &table.inputs {
                description.usage.push(input.display().to_string());
            }
        }
        Ok(())
    }

    /// Describes each word of a program's command, with the content of any code that it names.
    fn describe_command(
        &mut self,
        program: CellProgram,
        description: &mut Description,
    ) -> Result<()> {
        let words = program.typed_words().zip(program.command());
        for (index, (typed, word)) in words.enumerate() {
            if placeholder::names(&typed).any(|name| name == "out") {
                description.usage.push(program.fill_values(&typed));
                continue;
            }
            let file = program.folder.join(&word);
            let is_binary = is_elf(&file);
            let is_code = index == 0 || is_binary || is_script(&word);
            if is_code && file.is_file() {
                let content = self.hash_with_libraries(&file, program.folder, program.mpi)?;
                description.content.push(content);
                description.origin.push(word.clone());
            }
            // Two copies of a script may each run what lies beside them, so a script's path is
            // part of its usage.
            if !is_binary {
                description.usage.push(word);
            }
        }
        Ok(())
    }

    fn hash_with_libraries(&mut self, file: &Path, folder: &Path, mpi: &Mpi) -> Result<String> {
        let key = (file.to_owned(), mpi.name.clone());
        if let Some(known) = self.hashes.get(&key) {
            return Ok(known.clone());
        }
        let mut parts = vec![hash_library(file)?];
        for library in libraries(self.plan, file, folder, mpi) {
            parts.push(hash_library(&library)?);
        }
        let whole = hash(parts);
        self.hashes.insert(key, whole.clone());
        Ok(whole)
    }

    /// The number of a description. Equal descriptions get the same number.
    fn number(&mut self, parts: Vec<String>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(hash(parts)).or_insert(next)
    }
}

fn is_elf(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else {
        return false;
    };
    let mut magic = [0; 4];
    file.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF"
}
