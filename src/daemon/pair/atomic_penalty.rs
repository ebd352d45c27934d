//! Whether an atomic waits a round trip behind a WRITE, from three probes on one pair.

use super::snapshot::PairSnapshot;
use crate::measure::ping::spec::Op;

/// The penalty in round trips, from three medians. Each end of a `write-fetch-add` ping-pong waits once.
/// `writes` is the median of a ping-pong of plain WRITEs, and `round_trip` is that of an atomic alone.
pub fn penalty(write_fetch_add: f64, writes: f64, round_trip: f64) -> f64 {
    (write_fetch_add - writes) / (2.0 * round_trip)
}

/// Gives each `write-fetch-add` probe its penalty, if the other two run beside it. `pairs` are sorted by labels.
pub fn fill_in(pairs: &mut [PairSnapshot]) {
    for probes in pairs.chunk_by_mut(PairSnapshot::has_ends_of) {
        for index in 0..probes.len() {
            probes[index].atomic_penalty_round_trips = penalty_of(&probes[index], probes);
        }
    }
}

fn penalty_of(probe: &PairSnapshot, beside: &[PairSnapshot]) -> Option<f64> {
    let median = |pair: &PairSnapshot| pair.method.is_some().then_some(pair.figures.rtt_seconds.median);
    let find = |op, size, batch| {
        let conditions = |it: &PairSnapshot| (it.service_level, it.traffic_class, it.method.clone());
        beside
            .iter()
            .find(|it| (it.op, it.size_bytes, it.batch) == (op, size, batch) && conditions(it) == conditions(probe))
            .and_then(median)
    };
    let own = median(probe).filter(|_| (probe.op, probe.batch) == (Op::WriteFetchAdd, 1))?;
    // Two WRITEs for one doorbell, so that the cost of a second request cancels out.
    Some(penalty(own, find(Op::Write, probe.size_bytes, 2)?, find(Op::FetchAdd, 8, 1)?))
}
