//! Commands that end by themselves.

use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};

use super::{assert_mentions, eventually};

/// The binary, or the one that `RDMAPULSE_TEST_BINARY` names, out of reach of the caller's settings.
/// `wrapper` is a command that runs it, such as `prlimit`.
pub fn wrapped(wrapper: &[&str]) -> Command {
    let binary = std::env::var("RDMAPULSE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rdmapulse").into());
    let binary = std::path::absolute(binary).unwrap();
    let words = [wrapper, &[binary.to_str().unwrap()]].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).env_remove("RUST_LOG").env_remove("STATE_DIRECTORY");
    command.env("XDG_STATE_HOME", format!("{}/state/{:016x}", env!("CARGO_TARGET_TMPDIR"), fastrand::u64(..)));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("RDMAPULSE_")) {
        command.env_remove(name);
    }
    // Loops that run on this host are no part of a test.
    command.env("RDMAPULSE_LOOP_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-loops"));
    command
}

pub fn rdmapulse(arguments: &[&str]) -> Command {
    let mut command = wrapped(&[]);
    command.args(arguments);
    command
}

/// The text of a new key file.
pub fn new_key() -> String {
    finish(&mut rdmapulse(&["keygen"])).success()
}

/// A process that does not outlive its test.
pub struct Process(pub Child);

impl Process {
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        eventually("the process to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` to its end, which must not be a panic.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
    let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; see scripts/test"));
    let code = Process(child).exit().code();
    let [stdout, stderr] = files.map(|mut file| {
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
        text
    });
    assert!(!stderr.contains("panicked"), "{stderr}");
    Finished { code, stdout, stderr }
}

impl Finished {
    /// Fails unless the command succeeded, and returns its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Fails unless it exited with `code`, gave no result, and said all of `parts`.
    #[track_caller]
    pub fn assert_refused(&self, code: i32, parts: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{}", self.stderr);
        assert_mentions(&self.stderr, parts);
    }
}
