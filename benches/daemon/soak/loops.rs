//! Two control loops beside the daemon: a listed one that stalls, and a job's that comes and goes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::harness::control_loop::build;
use crate::common::harness::{NodeSetup, Process};

pub const CONFIG: &str = "loops = [{ name = 'listed', max_miss_run = 5 }]";
/// It is far over ten deadlines, so that it is an incident.
const STALL: Duration = Duration::from_millis(50);
const ROUNDS_OF_A_JOB: u32 = 8;
/// Jobs take these many names in turn. Each new name would add a baseline, which is kept on purpose, up to a limit.
const JOB_NAMES: u32 = 3;

pub struct Loops {
    program: PathBuf,
    listed: Process,
    job: Option<(Process, PathBuf)>,
}

fn run(program: &Path, setup: &NodeSetup, name: &str) -> Process {
    let longer_than_any_soak = "1e7";
    Process(Command::new(program).envs(setup.shared_with_loops()).args([name, longer_than_any_soak]).spawn().unwrap())
}

impl Loops {
    pub fn start(setup: &NodeSetup) -> Self {
        let program = build(setup, "cc", "loop.c", include_str!("../../../examples/loop.c"));
        Self { listed: run(&program, setup, "listed"), program, job: None }
    }

    /// Stalls the listed loop. In some rounds it also kills the job, deletes its ring, and starts the next job.
    pub fn disrupt(&mut self, setup: &NodeSetup, round: u32) -> std::io::Result<()> {
        let listed = Pid::from_child(&self.listed.0);
        kill_process(listed, Signal::STOP)?;
        std::thread::sleep(STALL);
        kill_process(listed, Signal::CONT)?;
        if round.is_multiple_of(ROUNDS_OF_A_JOB) {
            if let Some((job, ring)) = self.job.take() {
                drop(job);
                std::fs::remove_file(ring)?;
            }
            let name = format!("job-{}", round / ROUNDS_OF_A_JOB % JOB_NAMES);
            self.job = Some((run(&self.program, setup, &name), setup.path(&format!("loops/{name}.ring"))));
        }
        Ok(())
    }
}
