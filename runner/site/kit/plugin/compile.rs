//! Building a plugin from its `source`, into a library that the cache names after all that went
//! into it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{Result, bail, miette};
use tempfile::TempDir;

use crate::base::files::{cannot, hash, hash_file, write_whole};
use crate::base::process::capture_build;
use crate::base::snapshot::Snapshot;
use crate::site::kit::cache::{self, Seal};
use crate::site::kit::environment::Environment;
use crate::site::kit::program::describe_compiler;
use crate::site::kit::steady::{BuildOutcome, repeat_until_steady};
use crate::site::kit::{Compiler, Mpi};
use crate::site::tables::{Language, PluginSource};

const HEADER: &str = include_str!("../../../../plugins/include/mpitrial.h");
const TIMEOUT: Duration = Duration::from_secs(600);
/// These variables decide which libraries a plugin gets, and show neither in the preprocessed text
/// nor in the wrapper's options.
const LINKER_VARIABLES: [&str; 2] = ["LIBRARY_PATH", "LD_RUN_PATH"];

/// Builds a library, unless the cache has it intact. `folder` is what flags' paths are relative to.
pub fn compile(source: &PluginSource, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
    let compilation = Compilation::new(source, folder, mpi)?;
    let help = "run it again once the sources are at rest";
    repeat_until_steady("the plugin's sources", help, || compilation.attempt())
}

/// The build of one plugin for one MPI.
struct Compilation<'a> {
    source: &'a PluginSource,
    folder: &'a Path,
    mpi: &'a Mpi,
    compiler: &'a Compiler,
    /// The cache's folder for plugins.
    plugins: PathBuf,
    /// The folder that holds `mpitrial.h`.
    include: PathBuf,
    scratch: TempDir,
}

/// What the C and C++ compilers and the linker will read.
struct Ingredients {
    digest: String,
    files: BTreeSet<PathBuf>,
}

impl<'a> Compilation<'a> {
    fn new(source: &'a PluginSource, folder: &'a Path, mpi: &'a Mpi) -> Result<Compilation<'a>> {
        let Some(compiler) = &mpi.compiler else {
            bail!(
                help = "give its table an `mpicc`, or give the plugin a `library`",
                "the MPI {} has no mpicc",
                mpi.name
            );
        };
        compiler.check().map_err(|lack| miette!("{lack}"))?;
        let plugins = cache::folder()?.join("plugins");
        let include = plugins.join(format!("include-{}", &hash([HEADER])[..16]));
        let header = include.join("mpitrial.h");
        if !fs::read_to_string(&header).is_ok_and(|cached| cached == HEADER) {
            write_whole(&header, HEADER.as_bytes())?;
        }
        if let Some(file) = source.files.iter().find(|file| !file.is_file()) {
            bail!("there is no file {}", file.display());
        }
        let scratch = tempfile::tempdir_in(&plugins).map_err(cannot("write in", &plugins))?;
        Ok(Compilation {
            source,
            folder,
            mpi,
            compiler,
            plugins,
            include,
            scratch,
        })
    }

    /// Returns the library from the cache, or builds it.
    fn attempt(&self) -> Result<BuildOutcome<PathBuf>> {
        let fortran_objects = self.compile_fortran()?;
        let ingredients = self.ingredients()?;
        let library = self.library_path(&ingredients, fortran_objects);
        let seal_path = library.with_extension("built");
        let is_intact = || Seal::read(&seal_path).is_some_and(|seal| seal.matches(&library));
        if is_intact() {
            return Ok(BuildOutcome::Steady(library));
        }
        // A second run must not replace the library while the first is measuring it.
        let _lock = cache::lock_file(&library.with_extension("lock"), &self.plugins)?;
        if is_intact() {
            return Ok(BuildOutcome::Steady(library));
        }

        let snapshot = Snapshot::of(&ingredients.files);
        let draft = self.compile_and_link()?;
        if self.ingredients()?.digest != ingredients.digest || !snapshot.touched().is_empty() {
            let notice = "the plugin's sources were written to while it was compiled, so it is compiled again";
            return Ok(BuildOutcome::Disturbed(notice.to_owned()));
        }
        fs::rename(&draft, &library).map_err(cannot("write", &library))?;
        Seal::of(&library)?.write(&seal_path)?;
        Ok(BuildOutcome::Steady(library))
    }

    /// The library's path in the cache, which has a hash of all that goes into it.
    fn library_path(&self, ingredients: &Ingredients, fortran_objects: Vec<String>) -> PathBuf {
        let PluginSource {
            files,
            cflags,
            fflags,
            libs,
        } = self.source;
        let mut parts = vec![
            self.mpi.kit.folder.display().to_string(),
            ingredients.digest.clone(),
        ];
        parts.extend(fortran_objects);
        parts.extend([cflags, fflags, libs].map(|flags| flags.join("\0")));
        for name in LINKER_VARIABLES {
            let value = self.mpi.env.get(name).unwrap_or_default();
            parts.push(value.to_string_lossy().into_owned());
        }
        for language in self.languages() {
            if let Some(wrapper) = self.compiler.wrapper(language) {
                parts.extend(describe_compiler(&wrapper, self.mpi));
            }
        }
        let stem = files[0].file_stem().unwrap_or_default().to_string_lossy();
        self.plugins
            .join(format!("lib{stem}-{}.so", &hash(parts)[..16]))
    }

    /// Compiles the Fortran files, and returns the hashes of their objects. Fortran has no
    /// preprocessed text that covers its modules, so it is always compiled, and its objects stand
    /// for it in the cache key.
    fn compile_fortran(&self) -> Result<Vec<String>> {
        let mut hashes = Vec::new();
        for (index, file) in self.source.files.iter().enumerate() {
            if language(file) != Language::Fortran {
                continue;
            }
            let is_gnu = self
                .run(Language::Fortran, ["--version"])
                .is_ok_and(|text| text.contains("GNU"));
            let module_flag = if is_gnu { "-J" } else { "-module" };
            let modules = self.scratch.path();
            let object = self.object(index);
            self.run_on(
                file,
                &[
                    "-c".as_ref(),
                    module_flag.as_ref(),
                    modules.as_ref(),
                    "-o".as_ref(),
                    object.as_ref(),
                ],
            )?;
            hashes.push(hash_file(&object)?);
        }
        Ok(hashes)
    }

    /// Preprocesses the C and C++ files, and hashes them along with the files to be linked.
    fn ingredients(&self) -> Result<Ingredients> {
        let mut parts = Vec::new();
        let mut files = BTreeSet::new();
        for file in &self.source.files {
            if language(file) == Language::Fortran {
                continue;
            }
            // The preprocessed text covers every header, but is empty for plain assembly and for an
            // object.
            let text = self.run_on(file, &["-E".as_ref()])?;
            files.extend(included_files(&text).map(|name| self.folder.join(name)));
            parts.push(text);
            parts.push(hash_file(file)?);
            files.insert(file.value.clone());
        }
        for file in linked_files(self.source, self.folder, &self.mpi.env) {
            parts.extend(hash_file(&file).ok());
            files.insert(file);
        }
        // Our own header may be written by several runs at once, always with the same text.
        files.retain(|file| !file.starts_with(&self.include));
        Ok(Ingredients {
            digest: hash(parts),
            files,
        })
    }

    /// Builds the library, and returns its path in the scratch folder.
    fn compile_and_link(&self) -> Result<PathBuf> {
        let mut words: Vec<PathBuf> = Vec::new();
        for (index, file) in self.source.files.iter().enumerate() {
            let object = self.object(index);
            match Language::of(file) {
                None => words.push(file.value.clone()),
                Some(Language::Fortran) => words.push(object),
                Some(Language::C | Language::Cxx) => {
                    self.run_on(file, &["-c".as_ref(), "-o".as_ref(), object.as_ref()])?;
                    words.push(object);
                }
            }
        }
        let languages = self.languages();
        let linker = languages.last().copied().unwrap_or(Language::C);
        words.extend(self.flags(linker).iter().map(PathBuf::from));
        words.extend(self.source.libs.iter().map(PathBuf::from));
        if linker == Language::Fortran && languages.contains(&Language::Cxx) {
            words.push("-lstdc++".into());
        }
        let draft = self.scratch.path().join("plugin.so");
        words.extend(["-shared".into(), "-o".into(), draft.clone()]);
        self.run(linker, words)?;
        Ok(draft)
    }

    fn languages(&self) -> BTreeSet<Language> {
        self.source
            .files
            .iter()
            .map(|file| language(file))
            .collect()
    }

    /// The path of the object for the source file with this index.
    fn object(&self, index: usize) -> PathBuf {
        self.scratch.path().join(format!("{index}.o"))
    }

    fn flags(&self, language: Language) -> &[String] {
        if language == Language::Fortran {
            &self.source.fflags
        } else {
            &self.source.cflags
        }
    }

    /// Runs the compiler of a file's language on that file, with the suite's flags and then `more`.
    fn run_on(&self, file: &Path, more: &[&OsStr]) -> Result<String> {
        let mut args = Vec::from_iter(self.flags(language(file)).iter().map(OsStr::new));
        args.push(file.as_os_str());
        args.extend(more);
        self.run(language(file), args)
    }

    /// Runs a language's compiler, and returns its standard output.
    fn run(
        &self,
        language: Language,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<String> {
        let Some(wrapper) = self.compiler.wrapper(language) else {
            let name = if language == Language::Cxx {
                "mpicxx"
            } else {
                "mpifort"
            };
            bail!(
                "the MPI {} has no {name} beside {}",
                self.mpi.name,
                self.compiler.mpicc.display()
            );
        };
        let mut command = self.compiler.command(&wrapper);
        command
            .current_dir(self.folder)
            .args(["-O2", "-fPIC", "-I"])
            .arg(&self.include)
            .args(args);
        if command.get_args().any(|arg| arg == "-E") {
            // This fixes `__TIME__`, so that the same sources always give the same preprocessed
            // text.
            command.env("SOURCE_DATE_EPOCH", "0");
        }
        let outcome = capture_build(&mut command, TIMEOUT).map_err(cannot("start", &wrapper))?;
        if !outcome.ending.success() {
            bail!(
                "{} {}:\n{}",
                wrapper.display(),
                outcome.ending.describe(),
                outcome.stderr.tail(30)
            );
        }
        Ok(outcome.stdout)
    }
}

/// A file's language. Files of other kinds, such as assembly, go to the C compiler, which knows
/// them.
fn language(file: &Path) -> Language {
    Language::of(file).unwrap_or(Language::C)
}

/// The files that the preprocessor names in lines like `# 12 "ring.h" 2`. With `-g` it names the
/// working folder too, which ends in slashes.
fn included_files(preprocessed: &str) -> impl Iterator<Item = &str> {
    let markers = preprocessed.lines().filter(|line| line.starts_with("# "));
    markers
        .filter_map(|line| line.split('"').nth(1))
        .filter(|name| !name.ends_with('/'))
}

/// The archives and objects that a plugin's flags may copy into its library.
fn linked_files(source: &PluginSource, folder: &Path, env: &Environment) -> Vec<PathBuf> {
    let flags = source
        .cflags
        .iter()
        .chain(&source.fflags)
        .chain(&source.libs);
    let mut words = Vec::new();
    for flag in flags {
        match flag.strip_prefix("-Wl,") {
            Some(for_linker) => words.extend(for_linker.split(',')),
            None => words.push(flag.as_str()),
        }
    }
    let mut places = Vec::from_iter(values_of("-L", &words).into_iter().map(PathBuf::from));
    if let Some(list) = env.get("LIBRARY_PATH") {
        places.extend(std::env::split_paths(&list));
    }
    let mut files = Vec::from_iter(words.iter().map(|word| folder.join(word)));
    for name in values_of("-l", &words) {
        let archive = match name.strip_prefix(':') {
            Some(file) => file.to_owned(),
            None => format!("lib{name}.a"),
        };
        files.extend(places.iter().map(|place| folder.join(place).join(&archive)));
    }
    files.retain(|file| file.is_file());
    files
}

/// The values of an option that is given as `-Lfolder` or as `-L folder`.
fn values_of<'w>(option: &str, words: &[&'w str]) -> Vec<&'w str> {
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.strip_prefix(option) {
            Some("") => values.extend(words.get(index + 1)),
            Some(value) => values.push(value),
            None => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::write;

    #[test]
    fn the_preprocessors_markers_name_the_included_files() {
        let text = "# 1 \"ring.c\"\n# 1 \"/work//\"\nchar *name = \"ring\";\n# 12 \"ring.h\" 2\n";
        assert_eq!(Vec::from_iter(included_files(text)), ["ring.c", "ring.h"]);
    }

    #[test]
    fn archives_and_objects_are_found_however_the_flags_name_them() {
        let temporary = tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap();
        let object = write(&folder, "extra.o", "");
        let archive = write(&folder, "lib/libacme.a", "");
        let exact = write(&folder, "lib/exact.a", "");
        let libs = [
            "-L",
            "lib",
            "-lacme",
            "-Wl,-l:exact.a,extra.o",
            "-lno-such-archive",
        ];
        let source = PluginSource {
            libs: libs.map(String::from).into(),
            ..PluginSource::default()
        };
        assert_eq!(
            linked_files(&source, &folder, &Environment::default()),
            [object, archive, exact]
        );
    }
}
