//! What a NIC counts, and what each counter is a sign of. Counters cover the whole port, the tenant's traffic too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::measure::counter_kind::CounterKind;

/// One file under a port's directory.
pub struct Counter {
    pub path: &'static str,
    /// What it is a sign of, or `None` if it is no sign of trouble or another counter counts the same events.
    sign: Option<CounterKind>,
    /// The width in bits of a counter that saturates at its maximum. The others wrap.
    saturates_at_bits: Option<u32>,
}

const fn wraps(path: &'static str, sign: Option<CounterKind>) -> Counter {
    Counter { path, sign, saturates_at_bits: None }
}

const fn saturates(path: &'static str, sign: CounterKind, bits: u32) -> Counter {
    Counter { path, sign: Some(sign), saturates_at_bits: Some(bits) }
}

/// The emulated NIC has this counter and the next two, under the names that a ConnectX gives them.
pub const ACK_TIMEOUTS: &str = "hw_counters/local_ack_timeout_err";
pub const FAILED_REQUESTS: &str = "hw_counters/req_cqe_error";
pub const LINK_DOWNS: &str = "counters/link_downed";

/// The reading that no file holds: the pause frames of a RoCE port's network interface.
pub const PAUSE_FRAMES: &str = "pause_frames";

/// The data that a port has sent and received, in words of four bytes.
const DATA_WORDS: [&str; 2] = ["counters/port_xmit_data", "counters/port_rcv_data"];

/// Every counter that is read.
pub const COUNTERS: &[Counter] = &[
    // Any port with a performance agent, at the widths of InfiniBand's PortCounters.
    saturates(LINK_DOWNS, CounterKind::LinkFlap, 8),
    saturates("counters/link_error_recovery", CounterKind::LinkFlap, 8),
    saturates("counters/port_xmit_wait", CounterKind::TransmitWait, 32),
    saturates("counters/symbol_error", CounterKind::Error, 16),
    saturates("counters/port_rcv_errors", CounterKind::Error, 16),
    saturates("counters/port_rcv_remote_physical_errors", CounterKind::Error, 16),
    saturates("counters/port_xmit_discards", CounterKind::Error, 16),
    saturates("counters/local_link_integrity_errors", CounterKind::Error, 4),
    saturates("counters/excessive_buffer_overrun_errors", CounterKind::Error, 4),
    wraps(DATA_WORDS[0], None),
    wraps(DATA_WORDS[1], None),
    // mlx5.
    wraps(ACK_TIMEOUTS, Some(CounterKind::Retransmit)),
    wraps("hw_counters/roce_adp_retrans", Some(CounterKind::Retransmit)),
    wraps("hw_counters/roce_adp_retrans_to", None),
    wraps("hw_counters/rnr_nak_retry_err", Some(CounterKind::Retransmit)),
    wraps("hw_counters/duplicate_request", None),
    wraps("hw_counters/out_of_sequence", Some(CounterKind::SequenceError)),
    wraps("hw_counters/packet_seq_err", Some(CounterKind::SequenceError)),
    wraps("hw_counters/implied_nak_seq_err", Some(CounterKind::SequenceError)),
    wraps("hw_counters/np_ecn_marked_roce_packets", None),
    wraps("hw_counters/np_cnp_sent", Some(CounterKind::Congestion)),
    wraps("hw_counters/rp_cnp_handled", Some(CounterKind::Congestion)),
    wraps("hw_counters/rp_cnp_ignored", Some(CounterKind::Congestion)),
    wraps("hw_counters/roce_slow_restart", None),
    wraps("hw_counters/out_of_buffer", Some(CounterKind::Error)),
    wraps("hw_counters/rx_icrc_encapsulated", Some(CounterKind::Error)),
    wraps(FAILED_REQUESTS, Some(CounterKind::Error)),
    wraps("hw_counters/resp_cqe_error", Some(CounterKind::Error)),
    // Soft-RoCE.
    wraps("hw_counters/completer_retry_err", Some(CounterKind::Retransmit)),
    wraps("hw_counters/rcvd_rnr_err", Some(CounterKind::Retransmit)),
    wraps("hw_counters/out_of_seq_request", Some(CounterKind::SequenceError)),
    wraps("hw_counters/rcvd_seq_err", Some(CounterKind::SequenceError)),
    wraps("hw_counters/link_downed", Some(CounterKind::LinkFlap)),
    wraps("hw_counters/retry_exceeded_err", Some(CounterKind::Error)),
    wraps("hw_counters/retry_rnr_exceeded_err", Some(CounterKind::Error)),
    wraps("hw_counters/send_err", Some(CounterKind::Error)),
];

/// Values by [`Counter::path`].
pub type Readings = BTreeMap<&'static str, u64>;

/// The bits that the busier direction of a port has carried between two readings. It is unknown if a counter was
/// cleared, or is stuck at the maximum of 32 bits as on a port with no extended counters.
pub fn bits_carried(before: &Readings, after: &Readings) -> Option<f64> {
    let [sent, received] = DATA_WORDS
        .map(|path| after.get(path).filter(|&&words| words != u64::from(u32::MAX))?.checked_sub(*before.get(path)?));
    Some(32.0 * sent?.max(received?) as f64)
}

/// A port's counters as they are exported. What the NIC does not count is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Counters {
    /// Sums since the first reading, which never fall even if a counter is cleared or wraps.
    pub events: BTreeMap<CounterKind, u64>,
    /// Each counter as it was last read, by the name of its file.
    pub values: BTreeMap<String, u64>,
    /// The counters that are stuck at their maximum, and so count no more.
    pub saturated: Vec<String>,
    /// The sum of pause frames, sent and received, where the port's network interface counts them.
    pub pause_frames: Option<u64>,
    /// When they were last read, in seconds since the Unix epoch.
    #[serde(skip)]
    pub read_at: Option<f64>,
    #[serde(skip)]
    last: Readings,
}

impl Counters {
    pub fn update(&mut self, readings: &Readings) {
        (self.values, self.saturated) = Default::default();
        for Counter { path, sign, saturates_at_bits } in COUNTERS {
            let Some(&value) = readings.get(path) else { continue };
            let name = path.rsplit('/').next().unwrap_or(path);
            self.values.entry(name.into()).or_insert(value);
            self.saturated.extend(saturates_at_bits.filter(|bits| value == (1 << bits) - 1).map(|_| name.into()));
            let rise = self.rise_of(path, value);
            if let Some(sum) = sign.map(|sign| self.events.entry(sign).or_default()) {
                *sum = sum.saturating_add(rise);
            }
        }
        if let Some(&value) = readings.get(PAUSE_FRAMES) {
            self.pause_frames = Some(self.pause_frames.unwrap_or(0).saturating_add(self.rise_of(PAUSE_FRAMES, value)));
        }
    }

    /// Sums start at the first reading, or a restart would read as a reset and then as a flood.
    fn rise_of(&mut self, path: &'static str, value: u64) -> u64 {
        let before = self.last.insert(path, value).map_or(value, |before| if before <= value { before } else { 0 });
        value - before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_is_that_of_the_busier_direction_unless_a_counter_is_cleared_or_stuck() {
        let readings = |words: [u64; 2]| Readings::from_iter(DATA_WORDS.into_iter().zip(words));
        let carried = |after| bits_carried(&readings([100, 100]), &readings(after));
        assert_eq!([[110, 130], [5, 130], [u32::MAX.into(), 130]].map(carried), [Some(960.0), None, None]);
        assert_eq!(bits_carried(&Readings::new(), &readings([1, 1])), None);
    }

    #[test]
    fn a_sum_outlasts_a_counter_that_is_cleared_or_misses_a_reading() {
        let mut counters = Counters::default();
        for (reading, expected) in [(Some(10), 0), (Some(12), 2), (None, 2), (Some(13), 3), (Some(1), 4)] {
            counters.update(&reading.map(|value| (ACK_TIMEOUTS, value)).into_iter().collect());
            assert_eq!(counters.events, [(CounterKind::Retransmit, expected)].into());
            assert_eq!(counters.values.get("local_ack_timeout_err"), reading.as_ref());
        }
    }
}
