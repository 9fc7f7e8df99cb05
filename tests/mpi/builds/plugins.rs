//! Plugins that are compiled from `source` into the cache.

use std::fs;
use std::path::PathBuf;

use crate::support::{Outcome, Sandbox, cache};

/// A plugin whose library shows which value of `MARK` it was compiled with. Its compiler is a script that
/// runs `hook` first.
struct Marked {
    sandbox: Sandbox,
    /// Unlike that of any other test's library in the cache.
    name: String,
}

impl Marked {
    fn new(hook: &str) -> Marked {
        let sandbox = Sandbox::new();
        let name = sandbox
            .path("")
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .replace('.', "");
        let suite = format!(
            "matrix = {{ kernel = 'p/trips', mpi = 'mpich' }}\nplugin.p.source = '{name}.c'"
        );
        sandbox.write("suite.toml", suite);
        let kernel = include_str!("../gate/slowed.c");
        sandbox.write(
            &format!("{name}.c"),
            format!("#include \"mark.h\"\nconst char mark[] = MARK;\n{kernel}"),
        );
        sandbox.write("mark.h", "#define MARK \"as-written\"\n");
        sandbox.script("compiler", &format!("{hook}\nexec cc \"$@\""));
        sandbox.mpitrial("prepare --mpi mpich").exits(0);
        Marked { sandbox, name }
    }

    /// Plans the suite, and returns the library that it would measure.
    #[track_caller]
    fn library(&self) -> PathBuf {
        let mut plan = self.sandbox.command("plan suite.toml");
        let printed = Outcome::of(plan.env("MPICH_CC", self.sandbox.path("compiler")))
            .exits(0)
            .stdout;
        let start = printed.find(&format!("lib{}-", self.name)).unwrap();
        let length = printed[start..].find(".so").unwrap() + ".so".len();
        cache()
            .join("plugins")
            .join(&printed[start..start + length])
    }

    fn library_has(&self, text: &str) -> bool {
        String::from_utf8_lossy(&fs::read(self.library()).unwrap()).contains(text)
    }
}

#[test]
fn a_plugin_that_is_damaged_in_the_cache_is_compiled_again() {
    let plugin = Marked::new("");
    let library = plugin.library();
    let whole = fs::read(&library).unwrap();
    fs::write(&library, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(fs::read(plugin.library()).unwrap().len(), whole.len());
}

#[test]
fn a_plugin_whose_header_is_edited_and_restored_meanwhile_is_compiled_again() {
    let plugin = Marked::new(
        r#"case " $* " in *" -c "*) if [ -e edited.h ]; then
            cp mark.h old.h; mv edited.h mark.h; cc "$@"; exec cp old.h mark.h
        fi;; esac"#,
    );
    plugin
        .sandbox
        .write("edited.h", "#define MARK \"as-edited\"\n");
    assert!(plugin.library_has("as-written"));
    assert!(!plugin.sandbox.path("edited.h").exists());
}

#[test]
fn a_plugin_is_compiled_again_for_another_compiler_or_assembly_file() {
    let plugin =
        Marked::new(r#"case " $* " in *" --version "*) cat "${0%/*}/version"; exit;; esac"#);
    let sources = format!("['{0}.c', 'extra.s']", plugin.name);
    let suite = plugin
        .sandbox
        .read("suite.toml")
        .replace(&format!("'{}.c'", plugin.name), &sources);
    plugin.sandbox.write("suite.toml", suite);
    plugin.sandbox.write("version", "1");
    plugin.sandbox.write(
        "extra.s",
        ".data\n.asciz \"first\"\n.section .note.GNU-stack\n",
    );
    let first = plugin.library();
    plugin.sandbox.write("version", "2");
    assert_ne!(plugin.library(), first);
    plugin.sandbox.write(
        "extra.s",
        ".data\n.asciz \"second-text\"\n.section .note.GNU-stack\n",
    );
    assert!(plugin.library_has("second-text"));
}

#[test]
fn a_plugin_that_embeds_the_time_is_compiled_although_the_clock_ticks_meanwhile() {
    let plugin = Marked::new(r#"case " $* " in *" -c "*) sleep 1;; esac"#);
    plugin
        .sandbox
        .write("mark.h", "#define MARK \"built at \" __TIME__\n");
    assert!(plugin.library_has("built at "));
}

#[test]
fn a_plugin_is_linked_again_when_an_archive_that_its_setup_leads_to_changes() {
    let plugin = Marked::new("");
    let sandbox = &plugin.sandbox;
    let tables = "\nplugin.p.libs = ['-Wl,-u,edition', '-ledition']\n\
                  mpi.mpich = { prefix = '/usr', setup = 'export LIBRARY_PATH=lib' }";
    sandbox.write("suite.toml", sandbox.read("suite.toml") + tables);
    for edition in ["first-edition", "second-edition"] {
        sandbox.write("lib/e.c", format!("const char edition[] = {edition:?};"));
        sandbox
            .shell("cd lib && cc -fPIC -c e.c && ar r libedition.a e.o")
            .exits(0);
        assert!(plugin.library_has(edition));
    }
}
