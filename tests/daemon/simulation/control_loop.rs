//! A program whose loop reports a cycle in each millisecond, as `rdmapulse.h` would.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use rdmapulse::base::clock::{Moment, nanos, now_ns};
use rdmapulse::measure::loops::layout::{Cycle, Header, RECORDED_AT};
use tokio::time::sleep;

pub const IN_TIME_NS: u32 = 20_000;
pub const LATE_NS: u32 = 300_000;
const PERIOD_NS: u64 = 1_000_000;
/// It writes this many cycles at a time.
const BATCH: u64 = 50;

pub struct Program {
    ring: File,
    header: Header,
    recorded: u64,
    next_start_ns: u64,
}

impl Program {
    /// Opens a new ring for the loop `name`, in the place of any older one.
    pub fn start(loop_dir: &Path, name: &str) -> Self {
        let header = Header {
            capacity: 1 << 14,
            period: Some(Duration::from_nanos(PERIOD_NS)),
            deadline: Some(Duration::from_micros(100)),
            opened_ns: Moment::now().wall_ns as u64,
            gpu_uuid: None,
            mps_control: None,
        };
        let draft = tempfile::NamedTempFile::new_in(loop_dir).unwrap();
        draft.as_file().set_len(header.file_bytes()).unwrap();
        draft.as_file().write_all_at(&header.encode(), 0).unwrap();
        let ring = draft.persist(loop_dir.join(format!("{name}.ring"))).unwrap();
        Self { ring, header, recorded: 0, next_start_ns: now_ns() }
    }

    /// Runs `cycles` cycles, each of which takes about `round_trip_ns`.
    pub async fn run(&mut self, mut cycles: u64, round_trip_ns: u32) {
        while cycles > 0 {
            // A batch ends where the ring does, so that one write holds it.
            let count = cycles.min(BATCH).min(self.header.capacity - self.recorded % self.header.capacity);
            sleep(Duration::from_nanos(count * PERIOD_NS)).await;
            let offset = self.header.offset_of(self.recorded);
            let mut bytes = Vec::new();
            for _ in 0..count {
                let round_trip_ns = round_trip_ns + fastrand::u32(..1000);
                bytes.extend(Cycle { number: self.recorded, start_ns: self.next_start_ns, round_trip_ns }.encode());
                self.recorded += 1;
                self.next_start_ns += PERIOD_NS;
            }
            self.ring.write_all_at(&bytes, offset).unwrap();
            self.ring.write_all_at(&self.recorded.to_le_bytes(), RECORDED_AT).unwrap();
            cycles -= count;
        }
    }

    /// Runs one cycle that takes `length`, and records it at its end. The next cycle is due after that.
    pub async fn stall(&mut self, length: Duration) {
        sleep(length).await;
        self.run(1, nanos(length) as u32).await;
        self.next_start_ns += nanos(length);
    }

    /// Stands still between two cycles.
    pub async fn freeze(&mut self, length: Duration) {
        sleep(length).await;
        self.next_start_ns += nanos(length);
    }

    pub async fn run_in_time(&mut self, seconds: u64) {
        self.run(1000 * seconds, IN_TIME_NS).await;
    }
}
