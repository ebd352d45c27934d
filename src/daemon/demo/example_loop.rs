//! The loop that the demo shows: a CPU thread that works for a moment in each period, and reports like any other.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use crate::base::clock::{Moment, nanos, now_ns};
use crate::measure::loops::layout::{Cycle, Header, RECORDED_AT};

const PERIOD: Duration = Duration::from_millis(10);
const WORK: Duration = Duration::from_micros(20);

/// Starts the loop, which runs until the process ends, and returns its ring.
pub fn start() -> io::Result<File> {
    let header = Header {
        capacity: 1024,
        period: Some(PERIOD),
        deadline: Some(5 * WORK),
        opened_ns: Moment::now().wall_ns as u64,
        gpu_uuid: None,
        mps_control: None,
    };
    let ring = File::from(memfd_create("demo.ring", MemfdFlags::CLOEXEC)?);
    ring.set_len(header.file_bytes())?;
    ring.write_all_at(&header.encode(), 0)?;
    let writer = ring.try_clone()?;
    let run_cycle = move |number: u64| {
        std::thread::sleep(Duration::from_nanos(nanos(PERIOD) - now_ns() % nanos(PERIOD)));
        let start_ns = now_ns();
        while now_ns() < start_ns + nanos(WORK) {}
        let cycle = Cycle { number, start_ns, round_trip_ns: (now_ns() - start_ns).min(4_000_000_000) as u32 };
        writer.write_all_at(&cycle.encode(), header.offset_of(number))?;
        writer.write_all_at(&(number + 1).to_le_bytes(), RECORDED_AT)
    };
    std::thread::Builder::new().name("demo-loop".into()).spawn(|| (0..).try_for_each(run_cycle))?;
    Ok(ring)
}
