//! Emulated hosts with a kernel of their own, real verbs and NUMA nodes. `boot.sh` describes them.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::*;

/// What n1 runs: it reads the names of scripts, and answers each with the script's exit code.
const SERVE: &str = r#"
echo ready
while read -r script && [ "$script" != off ]; do
    timeout -k 5 900 bash "$script" </dev/null >"$script.out" 2>"$script.err"
    echo $?
done
"#;

/// Which hosts are booted.
#[derive(Clone, Copy)]
pub enum Layout {
    /// The hosts `n1` and `n2`, with ssh and the RDMA devices `rxe0` and `rxe1`.
    Pair,
    /// One host with two sockets, hardware threads, and a NUMA node without CPUs.
    Numa,
    /// One host with two CPUs.
    One,
}

/// Debian's kernels.
#[derive(Clone, Copy)]
pub enum Kernel {
    Linux6_1,
    Linux6_12,
}

/// Running guests. They are powered off when this is dropped.
pub struct Guests {
    /// The one folder in which the guests' changes last.
    pub sandbox: Sandbox,
    console: Console,
    scripts_run: Cell<u32>,
}

/// `boot.sh`, whose input and output are those of [`SERVE`].
struct Console {
    boot: Child,
    answers: RefCell<BufReader<ChildStdout>>,
}

impl Guests {
    /// Boots the newer kernel in a new sandbox. Returns `None` if QEMU is not unpacked.
    pub fn boot(layout: Layout) -> Option<Guests> {
        Guests::boot_in(Sandbox::new(), layout, Kernel::Linux6_12)
    }

    pub fn boot_in(sandbox: Sandbox, layout: Layout, kernel: Kernel) -> Option<Guests> {
        needs::guests()?;
        // A guest would take far too long to build a kit.
        for mpi in MPIS {
            sandbox.mpitrial(&format!("prepare --mpi {mpi}")).exits(0);
        }
        let layout = match layout {
            Layout::Pair => "pair",
            Layout::Numa => "numa",
            Layout::One => "one",
        };
        let kernel = match kernel {
            Kernel::Linux6_1 => "6.1",
            Kernel::Linux6_12 => "6.12",
        };
        let programs = Path::new(env!("CARGO_BIN_EXE_mpitrial")).parent().unwrap();
        let search_path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        // The guests end with the test, even if that is killed.
        let mut boot = Command::new("setpriv")
            .args(["--pdeathsig", "KILL"])
            .arg(checkout().join("tests/mpi/guest/boot.sh"))
            .args(["--kernel", kernel, layout])
            .arg(sandbox.write("rig/serve", SERVE))
            .current_dir(sandbox.path(""))
            .env("PATH", search_path)
            .env("MPITRIAL_CACHE", cache())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = RefCell::new(BufReader::new(boot.stdout.take().unwrap()));
        let console = Console { boot, answers };
        assert_eq!(console.answer(), "ready");
        Some(Guests {
            sandbox,
            console,
            scripts_run: Cell::new(0),
        })
    }

    /// Runs bash text on n1, in the sandbox, with `mpitrial` on the path.
    pub fn shell(&self, text: &str) -> Outcome {
        self.scripts_run.set(self.scripts_run.get() + 1);
        let script = format!("rig/{}.sh", self.scripts_run.get());
        self.sandbox.write(&script, text);
        self.console.send(&script).unwrap();
        let code = self.console.answer();
        Outcome {
            code: code.parse().ok(),
            stdout: self.sandbox.read(&format!("{script}.out")),
            stderr: self.sandbox.read(&format!("{script}.err")),
        }
    }

    /// Ends the guests, and returns the sandbox with what they have written.
    pub fn power_off(self) -> Sandbox {
        self.sandbox
    }
}

impl Console {
    fn send(&self, line: &str) -> std::io::Result<()> {
        writeln!(self.boot.stdin.as_ref().unwrap(), "{line}")
    }

    /// Waits for the next line. It is empty if the guest has ended.
    fn answer(&self) -> String {
        let mut line = String::new();
        self.answers.borrow_mut().read_line(&mut line).unwrap();
        line.trim().to_owned()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.send("off");
        let _ = self.boot.wait();
    }
}
