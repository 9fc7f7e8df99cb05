//! Carries one file to hosts, in pieces that are small enough for the program that reaches them.
//!
//! Each host runs `receive.sh` once for each piece.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use miette::{Result, bail};

use super::unique_name;
use crate::base::files::cannot;
use crate::base::process::capture;
use crate::base::text::escape::quote;
use crate::base::text::script::on_one_line;
use crate::engine::execute::agent::{first_faults, is_here};
use crate::site::hosts::Host;
use crate::site::launcher::Invocation;

/// How long one command may take to copy a piece.
const TIMEOUT: Duration = Duration::from_secs(300);
/// Linux refuses an argument above 128 KiB, and by default a command above 2 MiB.
const MAX_ARGUMENT_CHARS: usize = 100_000;
const MAX_ARGUMENTS: usize = 9;

const RECEIVE: &str = include_str!("receive.sh");

/// A way to run a command on hosts and to hand it data.
pub enum Route {
    /// A batch system's launcher, which starts one task on each host and hands its input to all.
    Job {
        launcher: Invocation,
        max_input_bytes: u64,
    },
    /// A program like ssh, with its options.
    Login(Vec<String>),
    /// A program that starts a command on one host without a shell and without input.
    Arguments(Vec<String>),
}

/// Where the hosts are to put a file.
pub struct Destination<'a> {
    /// The private folder in which `copy` lies.
    pub root: &'a Path,
    pub copy: &'a Path,
}

impl Destination<'_> {
    /// The command by which a host takes a piece. Pieces are numbered from 1, and `transfer` is the
    /// same for all pieces of a file.
    fn receive(&self, transfer: &str, piece: usize, pieces: usize) -> Vec<String> {
        vec![
            "/bin/sh".to_owned(),
            "-c".to_owned(),
            on_one_line(RECEIVE),
            "receive".to_owned(),
            self.root.display().to_string(),
            self.copy.display().to_string(),
            transfer.to_owned(),
            piece.to_string(),
            pieces.to_string(),
        ]
    }
}

impl Route {
    /// Copies a file to all hosts, and says what went wrong on the way or there, if anything did.
    /// An error means that the file could not be prepared on this machine.
    pub fn copy(&self, file: &Path, to: &Destination, hosts: &[Host]) -> Result<Option<String>> {
        let transfer = unique_name();
        let whole = to.receive(&transfer, 1, 1);
        match self {
            Route::Job {
                launcher,
                max_input_bytes,
            } => copy_by_job(launcher, *max_input_bytes, file, to, &transfer),
            Route::Login(agent) => Ok(on_each_host(hosts, file, &whole, |host| {
                let quoted: Vec<_> = whole.iter().map(|word| quote(word)).collect();
                let mut login = command_of(agent);
                login.args([host.name.clone(), quoted.join(" ")]);
                run(login, file)
            })),
            Route::Arguments(starter) => {
                let commands = commands_that_hold(file, to, &transfer)?;
                Ok(on_each_host(hosts, file, &whole, |host| {
                    commands.iter().find_map(|receive| {
                        let mut start = command_of(starter);
                        start.args([&host.name]).args(receive);
                        run(start, Path::new("/dev/null"))
                    })
                }))
            }
        }
    }
}

/// Copies to each other host with `copy_to`, and to this machine by running `receive` itself.
fn on_each_host(
    hosts: &[Host],
    file: &Path,
    receive: &[String],
    copy_to: impl Fn(&Host) -> Option<String> + Sync,
) -> Option<String> {
    first_faults(hosts, |host| {
        let fault = if is_here(&host.name) {
            run(command_of(receive), file)?
        } else {
            copy_to(host)?
        };
        Some(format!("{}: {fault}", host.name))
    })
}

/// Starts a job for each piece of the file, with that piece as its input.
fn copy_by_job(
    launcher: &Invocation,
    max_input_bytes: u64,
    file: &Path,
    to: &Destination,
    transfer: &str,
) -> Result<Option<String>> {
    let source = File::open(file).map_err(cannot("read", file))?;
    let length = source.metadata().map_err(cannot("read", file))?.len();
    let pieces = length.div_ceil(max_input_bytes).max(1) as usize;
    let job_for = |piece| {
        let mut job = launcher.clone();
        job.args(to.receive(transfer, piece, pieces));
        job
    };
    if pieces == 1 {
        return Ok(run(job_for(1), file));
    }
    for piece in 1..=pieces {
        let mut input = scratch_file()?;
        std::io::copy(&mut (&source).take(max_input_bytes), &mut input)
            .map_err(cannot("copy", file))?;
        if let Some(fault) = run(job_for(piece), input.path()) {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

/// The commands that receive a file, each with a piece of it in its arguments. The file is encoded
/// by the same tools that decode it on the hosts.
fn commands_that_hold(file: &Path, to: &Destination, transfer: &str) -> Result<Vec<Vec<String>>> {
    let encoded = scratch_file()?;
    let mut encode = Invocation::new("/bin/sh".as_ref());
    encode.args(["-c", r#"gzip | base64 >"$0""#]);
    encode.args([encoded.path().display().to_string()]);
    if let Some(fault) = run(encode, file) {
        bail!("cannot encode {}: {fault}", file.display());
    }
    let mut text = fs::read(&encoded).map_err(cannot("read", encoded.path()))?;
    text.retain(|byte| !byte.is_ascii_whitespace());

    let pieces = text.chunks(MAX_ARGUMENTS * MAX_ARGUMENT_CHARS);
    let count = pieces.len();
    let mut commands = Vec::new();
    for (index, piece) in pieces.enumerate() {
        let mut command = to.receive(transfer, index + 1, count);
        for argument in piece.chunks(MAX_ARGUMENT_CHARS) {
            command.push(String::from_utf8_lossy(argument).into_owned());
        }
        commands.push(command);
    }
    Ok(commands)
}

fn scratch_file() -> Result<tempfile::NamedTempFile> {
    tempfile::NamedTempFile::new().map_err(cannot("write to", &std::env::temp_dir()))
}

/// The command that consists of these words, of which there is at least one.
fn command_of(words: &[String]) -> Invocation {
    let mut command = Invocation::new(words[0].as_ref());
    command.args(&words[1..]);
    command
}

/// Runs a command with a file as its input, and says how it failed, if it did.
fn run(mut command: Invocation, input: &Path) -> Option<String> {
    let program = command.program.display().to_string();
    let redirect = [
        "-c".to_owned(),
        r#"exec "$@" <"$0""#.to_owned(),
        input.display().to_string(),
        program.clone(),
    ];
    command.program = "/bin/sh".into();
    command.args.splice(..0, redirect);
    match capture(&mut command.command(), TIMEOUT) {
        Ok(answer) if answer.ending.success() => None,
        Ok(answer) => Some(format!(
            "{program} {}: {}",
            answer.ending.describe(),
            answer.stderr.tail(3).trim()
        )),
        Err(error) => Some(format!("cannot start {program}: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::PathBuf;

    use tempfile::TempDir;

    use super::*;
    use crate::site::hosts::from_list;
    use crate::site::launcher::nameable_launchers;

    /// A folder with a file to send, and the private folder of a host that is not this machine.
    struct Transfer {
        folder: TempDir,
        original: PathBuf,
        root: PathBuf,
        copy: PathBuf,
    }

    impl Transfer {
        /// The file has so many bytes, which do not compress.
        fn of(bytes: u64) -> Transfer {
            let folder = tempfile::tempdir().unwrap();
            let original = folder.path().join("original");
            let mut noise = File::open("/dev/urandom").unwrap().take(bytes);
            std::io::copy(&mut noise, &mut File::create(&original).unwrap()).unwrap();
            let root = folder.path().join("it's private");
            Transfer {
                copy: root.join("sent/worker"),
                folder,
                original,
                root,
            }
        }

        fn by(&self, route: Route) -> Option<String> {
            let destination = Destination {
                root: &self.root,
                copy: &self.copy,
            };
            let hosts = from_list(&["far.invalid".to_owned()]).unwrap();
            route.copy(&self.original, &destination, &hosts).unwrap()
        }

        #[track_caller]
        fn assert_arrived(&self) {
            assert!(fs::read(&self.copy).unwrap() == fs::read(&self.original).unwrap());
            assert_eq!(permissions(&self.copy), 0o700);
            assert_eq!(permissions(&self.root), 0o700);
            assert_eq!(self.root.join("sent").read_dir().unwrap().count(), 1);
        }
    }

    fn permissions(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    /// A stand-in for a program that reaches hosts. It runs its command on this machine.
    fn stand_in(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script, "stand-in"]
            .map(String::from)
            .into()
    }

    fn login() -> Route {
        Route::Login(stand_in(r#"exec /bin/sh -c "$2""#))
    }

    #[test]
    fn a_copy_arrives_whole_and_private_through_a_shell_like_that_of_a_login() {
        let transfer = Transfer::of(100);
        assert_eq!(transfer.by(login()), None);
        transfer.assert_arrived();
    }

    #[test]
    fn a_file_arrives_whole_through_jobs_that_take_only_10_mb_of_input() {
        let launcher = nameable_launchers().find(|kind| kind.is_required_under("Flux"));
        for bytes in [0, 15_000_000] {
            let transfer = Transfer::of(bytes);
            let flux = Route::Job {
                launcher: command_of(&stand_in(r#"head -c 10000000 | "$@""#)),
                max_input_bytes: launcher.unwrap().max_input_bytes(),
            };
            assert_eq!(transfer.by(flux), None);
            transfer.assert_arrived();
        }
    }

    #[test]
    fn a_file_larger_than_a_command_line_arrives_whole_without_standard_input() {
        for bytes in [0, 2_500_000] {
            let transfer = Transfer::of(bytes);
            let starter = stand_in(r#"shift; exec "$@" </dev/null"#);
            assert_eq!(transfer.by(Route::Arguments(starter)), None);
            transfer.assert_arrived();
        }
    }

    #[test]
    fn a_link_in_place_of_the_private_folder_is_refused() {
        let transfer = Transfer::of(100);
        symlink(transfer.folder.path(), &transfer.root).unwrap();
        let fault = transfer.by(login()).unwrap();
        assert!(fault.ends_with("private is another user's"), "{fault}");
        assert!(!transfer.copy.exists());
    }

    #[test]
    fn a_copy_that_cannot_be_written_is_a_fault() {
        let mut transfer = Transfer::of(100);
        transfer.copy = transfer.original.join("worker");
        let fault = transfer.by(login()).unwrap();
        assert!(fault.contains("exited with status 1"), "{fault}");
    }
}
