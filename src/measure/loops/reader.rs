//! Follows a ring that another process writes, and trusts none of it.
//!
//! The writer uses no fence and never waits. So its count may be seen before the samples that it counts, and a sample
//! may be overwritten while it is copied. Each sample's check tells both.

use std::time::Duration;

use super::layout::{Cycle, HEADER_BYTES, Header, RECORDED_AT, SAMPLE_BYTES, TWO_WRITERS_AT};
use crate::base::clock::nanos;

/// The most samples in one [`Batch`].
pub const BATCH_SAMPLES: u64 = 4096;

/// The bytes of a ring. They are copied, because reading a mapping of a file that has shrunk would end the process.
pub trait RingBytes {
    /// Fills all of `into`, or returns false.
    fn read(&self, offset: u64, into: &mut [u8]) -> bool;
}

fn read(ring: &impl RingBytes, offset: u64, into: &mut [u8]) -> Result<(), String> {
    ring.read(offset, into)
        .then_some(())
        .ok_or_else(|| "its file has been cut short; restart the loop's program".into())
}

/// The header of a ring whose file is as long as it says.
pub fn read_header(ring: &impl RingBytes) -> Result<Header, String> {
    let mut bytes = [0; HEADER_BYTES];
    read(ring, 0, &mut bytes)?;
    let header = Header::decode(&bytes)?;
    read(ring, header.file_bytes() - 1, &mut [0]).map(|()| header)
}

/// A copy may tear even one word, so the count is the median of three copies.
fn read_count(ring: &impl RingBytes) -> Result<u64, String> {
    let mut counts = [0; 3];
    for count in &mut counts {
        let mut bytes = [0; 8];
        read(ring, RECORDED_AT, &mut bytes)?;
        *count = u64::from_le_bytes(bytes);
    }
    counts.sort_unstable();
    Ok(counts[1])
}

/// The samples that cannot be judged, by their cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    /// They were overwritten, or their checks are wrong.
    pub unreadable: u64,
    /// They ended before they began.
    pub backwards: u64,
}

impl Lost {
    pub fn all(self) -> u64 {
        self.unreadable + self.backwards
    }
}

/// Consecutive samples.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Those that were whole, in order.
    pub cycles: Vec<Cycle>,
    pub lost: Lost,
}

/// Where a reader begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the cycle with this number. If the ring no longer holds it, the cycles in between are lost.
    At(u64),
    /// In the newer half of what the ring holds, if it has recorded `at_least` so many. Otherwise it is at the next.
    Backlog { at_least: u64 },
}

impl Start {
    /// Leaves out all that a ring holds so far.
    pub const NEXT: Self = Self::At(u64::MAX);
}

/// A position in one ring.
pub struct RingReader {
    pub header: Header,
    next: u64,
    /// The writer's count at the last look.
    recorded: u64,
    /// Its count at the look before that. Those samples have had time to arrive.
    settled: u64,
    /// The newest cycle of the last look that found one. With one writer, its sample never changes.
    newest: Option<Cycle>,
    /// Why its counts can no longer be trusted.
    damage: Option<&'static str>,
}

impl RingReader {
    pub fn new(ring: &impl RingBytes, header: Header, start: Start) -> Result<Self, String> {
        let recorded = read_count(ring)?;
        let next = match start {
            Start::At(number) => number.min(recorded),
            // The writer goes on meanwhile, and would overwrite the oldest before they are read.
            Start::Backlog { at_least } if recorded >= at_least => recorded.saturating_sub(header.capacity / 2),
            Start::Backlog { .. } => recorded,
        };
        Ok(Self { header, next, recorded: next, settled: next, newest: None, damage: None })
    }

    /// The number of the first cycle that has not been taken.
    pub fn position(&self) -> u64 {
        self.next
    }

    fn cycle(&self, ring: &impl RingBytes, number: u64) -> Result<Option<Cycle>, String> {
        let mut bytes = [0; SAMPLE_BYTES];
        read(ring, self.header.offset_of(number), &mut bytes)?;
        Ok(Cycle::decode(number, &bytes))
    }

    /// Whether a writer has noted another, or a sample has been written twice.
    fn has_two_writers(&self, ring: &impl RingBytes) -> Result<bool, String> {
        let mut noted = [0; 8];
        read(ring, TWO_WRITERS_AT, &mut noted)?;
        let Some(newest) = self.newest.filter(|_| noted == [0; 8]) else { return Ok(noted != [0; 8]) };
        Ok(self.cycle(ring, newest.number)?.is_some_and(|again| again != newest))
    }

    /// Reads the writer's count, `elapsed` after the last look. Returns the newest cycle, if it is new and whole.
    /// Once the count is shown to be wrong, no more is read from this ring.
    pub fn look(&mut self, ring: &impl RingBytes, elapsed: Duration) -> Result<Option<Cycle>, String> {
        let (before, recorded) = (self.recorded, read_count(ring)?);
        // No loop records more than once in a nanosecond.
        let most = nanos(elapsed).saturating_add(self.header.capacity);
        if self.has_two_writers(ring)? {
            self.damage = Some("two recorders have written to it; let only one thread record into a ring");
        } else if recorded.checked_sub(before).is_none_or(|new| new > most) {
            self.damage = Some("its count of cycles has jumped; let only one thread record into a ring");
        }
        if let Some(damage) = self.damage {
            self.next = self.recorded;
            return Err(damage.into());
        }
        (self.settled, self.recorded) = (before, recorded);
        if recorded == before {
            return Ok(None);
        }
        self.newest = self.cycle(ring, recorded - 1)?;
        Ok(self.newest)
    }

    /// The next samples up to the last look, or `None` if no more can be had before another.
    pub fn take(&mut self, ring: &impl RingBytes) -> Result<Option<Batch>, String> {
        let capacity = self.header.capacity;
        let first = self.next.max(self.recorded.saturating_sub(capacity));
        let count = (self.recorded - first).min(BATCH_SAMPLES).min(capacity - first % capacity);
        let mut bytes = vec![0; count as usize * SAMPLE_BYTES];
        read(ring, self.header.offset_of(first), &mut bytes)?;
        let samples = (first..first + count).zip(bytes.as_chunks().0);
        let mut cycles = Vec::with_capacity(count as usize);
        cycles.extend(samples.filter_map(|(number, bytes)| Cycle::decode(number, bytes)));

        // The newest samples may still be on their way, and get until the next look.
        let after_last = cycles.last().map_or(first, |cycle| cycle.number + 1);
        let is_newest = first + count == self.recorded || count < BATCH_SAMPLES;
        let end = if is_newest { after_last.max(self.settled.min(first + count)) } else { first + count };
        let taken = end - std::mem::replace(&mut self.next, end);
        let lost = taken - cycles.len() as u64;
        let to_look_at = (first..end).zip(bytes.as_chunks().0).take_while(|_| lost > 0);
        let backwards = to_look_at.filter(|(number, bytes)| Cycle::is_backwards(*number, bytes)).count() as u64;
        Ok((taken > 0).then(|| Batch { lost: Lost { unreadable: lost - backwards, backwards }, cycles }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header =
        Header { capacity: 1024, period: None, deadline: None, opened_ns: 0, gpu_uuid: None, mps_control: None };

    struct Ring(Vec<u8>);

    impl RingBytes for Ring {
        fn read(&self, offset: u64, into: &mut [u8]) -> bool {
            self.0.get(offset as usize..offset as usize + into.len()).map(|it| into.copy_from_slice(it)).is_some()
        }
    }

    impl Ring {
        fn new() -> (Self, RingReader) {
            let ring = Self([HEADER.encode(), vec![0; 1024 * SAMPLE_BYTES]].concat());
            let reader = RingReader::new(&ring, read_header(&ring).unwrap(), Start::At(0)).unwrap();
            (ring, reader)
        }

        fn put(&mut self, offset: u64, bytes: &[u8]) {
            self.0[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }

        fn record(&mut self, numbers: std::ops::Range<u64>, count: u64) {
            for number in numbers {
                self.put(
                    HEADER.offset_of(number),
                    &Cycle { number, start_ns: number * 1000, round_trip_ns: 7 }.encode(),
                );
            }
            self.put(RECORDED_AT, &count.to_le_bytes());
        }

        /// The numbers of the cycles that one look gives, and how many were lost.
        fn poll(&self, reader: &mut RingReader) -> Result<(Vec<u64>, u64), String> {
            reader.look(self, Duration::from_millis(100))?;
            let (mut numbers, mut lost) = (Vec::new(), 0);
            while let Some(batch) = reader.take(self)? {
                numbers.extend(batch.cycles.iter().map(|cycle| cycle.number));
                lost += batch.lost.all();
            }
            Ok((numbers, lost))
        }
    }

    #[test]
    fn every_cycle_is_read_once_or_counted_as_overwritten() {
        let (mut ring, mut reader) = Ring::new();
        ring.record(0..1000, 1000);
        assert_eq!(ring.poll(&mut reader), Ok(((0..1000).collect(), 0)));
        ring.record(1000..1100, 1100);
        assert_eq!(ring.poll(&mut reader), Ok(((1000..1100).collect(), 0)));
        ring.record(1100..5000, 5000);
        assert_eq!(ring.poll(&mut reader), Ok(((3976..5000).collect(), 2876)));
        assert_eq!(ring.poll(&mut reader), Ok((vec![], 0)));
    }

    #[test]
    fn a_sample_that_trails_its_count_is_waited_for_once() {
        let (mut ring, mut reader) = Ring::new();
        ring.record(0..2, 4);
        assert_eq!(ring.poll(&mut reader), Ok((vec![0, 1], 0)));
        ring.record(2..3, 4);
        assert_eq!(ring.poll(&mut reader), Ok((vec![2], 1)));
    }

    #[test]
    fn a_sample_with_any_one_byte_torn_is_lost() {
        for byte in 0..SAMPLE_BYTES {
            let (mut ring, mut reader) = Ring::new();
            ring.record(0..3, 3);
            ring.0[HEADER.offset_of(1) as usize + byte] ^= 0x80;
            assert_eq!(ring.poll(&mut reader), Ok((vec![0, 2], 1)), "{byte}");
        }
    }

    #[test]
    fn a_count_that_jumps_or_a_file_that_shrinks_is_an_error() {
        let (mut ring, mut reader) = Ring::new();
        for count in [u64::MAX, 3] {
            let (mut ring, mut reader) = Ring::new();
            ring.record(0..5, 5);
            assert!(ring.poll(&mut reader).is_ok());
            ring.record(0..0, count);
            assert!(ring.poll(&mut reader).unwrap_err().contains("jumped"));
            ring.record(5..6, 6);
            assert!(ring.poll(&mut reader).is_err());
        }
        ring.record(6..7, 7);
        ring.0.truncate(HEADER_BYTES);
        assert!(ring.poll(&mut reader).unwrap_err().contains("cut short") && read_header(&ring).is_err());
    }

    #[test]
    fn a_sample_that_is_written_twice_shows_a_second_writer_for_good() {
        let (mut ring, mut reader) = Ring::new();
        ring.record(0..5, 5);
        assert!(ring.poll(&mut reader).is_ok());
        ring.put(HEADER.offset_of(4), &Cycle { number: 4, start_ns: 4001, round_trip_ns: 7 }.encode());
        for count in [6, 2000] {
            ring.record(5..count, count);
            assert!(ring.poll(&mut reader).unwrap_err().contains("two recorders"));
        }
    }
}
