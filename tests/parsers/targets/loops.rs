//! The reader of a loop's ring, whose bytes change between looks as a hostile writer likes.

use std::time::Duration;

use rdmapulse::base::clock::Moment;
use rdmapulse::measure::loops::judge::CycleJudge;
use rdmapulse::measure::loops::layout::{Cycle, HEADER_BYTES, Header, RECORDED_AT, SAMPLE_BYTES};
use rdmapulse::measure::loops::reader::{BATCH_SAMPLES, RingBytes, RingReader, Start, read_header};
use rdmapulse::measure::recorder::{BurstDetails, Recorder, Settings, Source};
use rdmapulse::measure::stats::counts::Counts;
use rdmapulse::measure::verdict::Objective;

/// The part of the header that is in use. The input begins with it.
const HEAD: usize = 80;
/// Each step is a kind, a count of cycles and a sample.
const STEP: usize = 1 + 8 + SAMPLE_BYTES;
const POLL: Duration = Duration::from_millis(100);

struct Ring(Vec<u8>);

impl RingBytes for Ring {
    fn read(&self, offset: u64, into: &mut [u8]) -> bool {
        self.0.get(offset as usize..offset as usize + into.len()).map(|it| into.copy_from_slice(it)).is_some()
    }
}

impl Ring {
    fn put(&mut self, offset: u64, bytes: &[u8]) {
        self.0.iter_mut().skip(offset as usize).zip(bytes).for_each(|(old, new)| *old = *new);
    }

    /// The kind's bits say whether the sample gets a valid check, and whether the file shrinks.
    fn apply(&mut self, header: &Header, step: &[u8; STEP]) {
        let word = |at: usize| u64::from_le_bytes(step[at..at + 8].try_into().unwrap());
        let cycle = Cycle { number: word(1).wrapping_sub(1), start_ns: word(9), round_trip_ns: word(17) as u32 };
        self.put(header.offset_of(cycle.number), &if step[0] & 1 == 0 { cycle.encode() } else { step[9..].into() });
        self.put(RECORDED_AT, &step[1..9]);
        self.0.truncate(if step[0] & 2 == 0 { usize::MAX } else { usize::from(step[0]) * 16 });
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let period = Some(Duration::from_nanos(100));
    let header = Header { capacity: 1024, period, deadline: None, opened_ns: 1, gpu_uuid: None, mps_control: None };
    let step = |count: u64| {
        let cycle = Cycle { number: count - 1, start_ns: count * 500, round_trip_ns: 70 };
        [&[0][..], &count.to_le_bytes(), &cycle.encode()].concat()
    };
    vec![[header.encode()[..HEAD].into(), step(1), step(2), step(3), step(5000), step(5001)].concat()]
}

pub fn check(input: &[u8]) -> bool {
    let (head, steps) = input.split_at(input.len().min(HEAD));
    let mut ring = Ring(head.into());
    ring.0.resize(HEADER_BYTES + 8192 * SAMPLE_BYTES, 0);
    let Ok(header) = read_header(&ring) else { return false };
    let mut reader = RingReader::new(
        &ring,
        header,
        if steps.len() % 2 == 0 { Start::Backlog { at_least: 0 } } else { Start::At(0) },
    )
    .unwrap();
    let (now, mut judge) = (Moment::now(), CycleJudge::new(header.period, Duration::from_micros(1)));
    let objective = Objective::new(Some(0.999), Some(0));
    let mut recorder = Recorder::new(Settings {
        source: Source::Loop,
        window: POLL,
        buckets: vec![POLL],
        pace: header.period,
        objective,
    });
    for step in steps.as_chunks().0 {
        ring.apply(&header, step);
        judge.begin(POLL);
        let newest = reader.look(&ring, POLL);
        newest.iter().flatten().for_each(|cycle| judge.set_clock(cycle, now));
        let (mut batches, mut lost, mut skipped) = (0, 0, 0);
        while let Ok(Some(batch)) = reader.take(&ring) {
            assert!(batch.cycles.is_sorted_by(|a, b| a.number < b.number));
            let judged = judge.judge(&batch.cycles);
            for time in batch.cycles.iter().map(|cycle| judge.time_of(cycle)).chain([judged.skipped_time]) {
                assert!(
                    Duration::try_from_secs_f64(time).is_ok_and(|it| it.as_secs() < 1 << 33),
                    "{time} cannot be logged"
                );
            }
            if !batch.cycles.is_empty() {
                recorder.add_burst(
                    &judged.burst,
                    BurstDetails::default(),
                    |index| judge.time_of(&batch.cycles[index]),
                    now,
                );
            }
            recorder.add_unseen(batch.lost.all(), now);
            skipped += Counts::of(&judged.burst).scheduled() + u64::from(judged.skipped_before);
            (batches, lost) = (batches + 1, lost + batch.lost.all());
            assert!(batches <= header.capacity / BATCH_SAMPLES + 3, "one look takes a bounded time");
        }
        assert!(lost < 1 << 32 && skipped < 1 << 24, "no counter can be made to overflow: {lost}, {skipped}");
    }
    recorder.figures(now.instant);
    recorder.judge(now.instant);
    true
}
