//! What each end of the shipped kernel adds to a ping, from a message's landing to its answering doorbell.
//! It needs a GPU. A second kernel stands in for the NIC, and takes a time of its own choosing over each message,
//! so where a queue lies changes only what the kernel pays. The floor is a bare poll and store.
#![allow(unsafe_code)]

#[path = "../../common/mod.rs"]
mod common;
mod ends;
mod stand_in;

use anyhow::{Result, ensure};
use common::{Interval, verdict};
use ends::{Case, Ends, PINGS, Place};
use rdmapulse::engine::gpu::cuda::context::Context;
use rdmapulse::engine::gpu::cuda::driver::Cuda;
use rdmapulse::engine::gpu::device::Driver;
use rdmapulse::engine::gpu::job::MAX_JOBS;
use rdmapulse::measure::ping::spec::Posting::{Built, Staged};
use rdmapulse::measure::ping::trace::End;
use stand_in::{StandIn, Timing};

const ROUNDS: u64 = 60;
/// In microseconds, for a staged ping of 8 B whose buffers are in GPU memory.
const ADDED_TARGET: f64 = 0.04;
const READING_TARGET: f64 = 0.08;

const DEFAULT: Case = Case { posting: Staged, size: 8, queue: Place::Gpu, buffers: Place::Gpu };
const CASES: [Case; 9] = [
    DEFAULT,
    Case { queue: Place::Host, ..DEFAULT },
    Case { posting: Built, ..DEFAULT },
    Case { posting: Built, queue: Place::Host, ..DEFAULT },
    Case { size: 256, ..DEFAULT },
    Case { size: 256, posting: Built, ..DEFAULT },
    Case { size: 8192, ..DEFAULT },
    Case { size: 8192, posting: Built, ..DEFAULT },
    Case { queue: Place::Host, buffers: Place::Host, ..DEFAULT },
];

/// Runs one burst of the shipped kernel. Returns what the NIC timed, and the initiator's mean reading in microseconds.
fn run_burst(context: &Context, nic: &StandIn, ends: &Ends) -> Result<(Timing, f64)> {
    let mut jobs = [0; MAX_JOBS];
    jobs[..2].copy_from_slice(&ends.jobs());
    let timing = nic.carry(ends, || {
        // SAFETY: the one parameter is the table of jobs, and `ends` holds all that they name.
        Ok(unsafe { context.run_kernel(c"rdmapulse_burst", 2, &mut [jobs.as_mut_ptr().cast()]) }?)
    })?;
    let summary = ends.initiator().job().summary;
    ensure!(summary.end() == End::Done && summary.findings.corrupt == 0, "the burst went wrong: {summary:?}");
    let total_ns: u64 = ends.initiator().records(PINGS).iter().map(|record| summary.time_of(record)).sum();
    Ok((timing, total_ns as f64 / 1e3 / f64::from(PINGS)))
}

fn describe(values: &[f64], target: Option<f64>) -> String {
    let interval = Interval::of(values);
    let judged = target.map(|most| format!(" (target {most}: {})", verdict(interval.mean <= most)));
    format!("{interval} us{}", judged.unwrap_or_default())
}

fn main() -> Result<()> {
    let gpu = Cuda::default().inventory()?.gpus.remove(0);
    let context = Cuda::context(&gpu)?;
    // What a load or a fence costs depends on its page, so each round has pages of its own.
    let rounds = (0..=ROUNDS).map(|_| Ends::allocate(&context)).collect::<Result<Vec<_>>>()?;
    let nic = StandIn::load(&context)?;
    // CUDA loads a kernel at its first launch, and may wait for others to end before it does.
    let mut idle = [rounds[0].jobs()[1]; MAX_JOBS];
    rounds[0].load(DEFAULT, 1, 0)?;
    // SAFETY: as in `run_burst`.
    unsafe { context.run_kernel(c"rdmapulse_burst", 1, &mut [idle.as_mut_ptr().cast()]) }?;

    let (mut floors, mut added, mut readings) = (Vec::new(), CASES.map(|_| Vec::new()), CASES.map(|_| Vec::new()));
    for (round, ends) in (1..).zip(&rounds[1..]) {
        ends.load(DEFAULT, round, PINGS)?;
        let floor = nic.carry(ends, || nic.run_bare_ends(ends))?;
        floors.push(floor.responder_us);
        for (index, case) in CASES.into_iter().enumerate() {
            ends.load(case, round, PINGS)?;
            let (timing, reading_us) = run_burst(&context, &nic, ends)?;
            added[index].push(timing.responder_us - floor.responder_us);
            readings[index].push(reading_us - timing.wire_us - floor.responder_us - floor.initiator_us);
        }
    }

    println!("{}, with a stand-in NIC: {ROUNDS} rounds of {PINGS} WRITEs", gpu.name);
    println!("floor: {} at each end", describe(&floors, None));
    for (index, case) in CASES.into_iter().enumerate() {
        let has_targets = case == Case { queue: case.queue, ..DEFAULT };
        println!(
            "{case}: an end adds {}; a reading is {} above wire and floor",
            describe(&added[index], has_targets.then_some(ADDED_TARGET)),
            describe(&readings[index], has_targets.then_some(READING_TARGET)),
        );
    }
    Ok(())
}
