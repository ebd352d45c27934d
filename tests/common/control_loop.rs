//! Programs that include `rdmapulse.h`, and an MPS control daemon for them.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::command::{Process, finish};
use super::daemon::NodeSetup;

/// Compiles `source` in the node's directory, and returns the program. `compiler` is the command with its flags.
pub fn build(setup: &NodeSetup, compiler: &str, file: &str, source: &str) -> PathBuf {
    fs::write(setup.path("rdmapulse.h"), include_str!("../../include/rdmapulse.h")).unwrap();
    fs::write(setup.path(file), source).unwrap();
    let (words, program) = (Vec::from_iter(compiler.split(' ')), setup.path(&file.replace('.', "-")));
    let mut command = Command::new(words[0]);
    finish(command.args(&words[1..]).args(["-O2", "-I.", file, "-o"]).arg(&program).current_dir(setup.path("")))
        .success();
    program
}

/// Puts the node's `loop_dir` in shared memory, since CUDA cannot pin the pages of a file on a disk.
pub fn loops_in_memory(setup: &NodeSetup) -> TempDir {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    std::os::unix::fs::symlink(directory.path(), setup.path("loops")).unwrap();
    directory
}

/// A private MPS control daemon for one node. It changes no setting of the GPU.
pub struct Mps([(&'static str, PathBuf); 2]);

impl Mps {
    pub fn start(setup: &NodeSetup) -> Self {
        let mps =
            Self([("CUDA_MPS_PIPE_DIRECTORY", setup.path("mps")), ("CUDA_MPS_LOG_DIRECTORY", setup.path("mps-log"))]);
        mps.0.iter().for_each(|(_, directory)| fs::create_dir_all(directory).unwrap());
        finish(mps.control().arg("-d")).success();
        mps
    }

    fn control(&self) -> Command {
        let mut command = Command::new("nvidia-cuda-mps-control");
        command.envs(self.0.clone());
        command
    }

    /// What its server has logged.
    pub fn server_log(&self) -> String {
        fs::read_to_string(self.0[1].1.join("server.log")).unwrap()
    }
}

impl Drop for Mps {
    /// The control daemon quits only once its clients have left.
    fn drop(&mut self) {
        let mut control = Process(self.control().stdin(Stdio::piped()).spawn().unwrap());
        writeln!(control.0.stdin.take().unwrap(), "quit").unwrap();
        if !std::thread::panicking() {
            control.exit();
        }
    }
}
