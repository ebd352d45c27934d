//! What a config will cost, worked out without touching a device.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use super::Config;
use crate::base::text::plural;
use crate::base::units::Seconds;
use crate::engine::background::READS_AT_ONCE;
use crate::engine::kinds::Engine;
use crate::measure::ping::spec::ASSUMED_RTT;
use crate::measure::schedule::budget::SWITCH_COST;

/// Displays what a config costs each port when it probes this many peers, and warns of what will not fit.
pub struct Cost<'a>(pub &'a Config, pub usize);

impl Cost<'_> {
    fn background(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, peers) = (self.0.background.rate, self.1);
        if rate == 0 {
            return writeln!(f, "probe background: off");
        }
        // A port that has peers also reads its own memory.
        let queue_pairs = if peers == 0 { 0 } else { peers + 1 };
        let polling = ASSUMED_RTT.as_secs_f64() * queue_pairs.div_ceil(READS_AT_ONCE) as f64 * f64::from(rate);
        writeln!(
            f,
            "probe background: {} of 8 B a second, to each peer and to the port itself; {} pings/s, \
             {:.2}% of a core while polling, no GPU time",
            plural(rate.into(), "READ"),
            queue_pairs * rate as usize,
            100.0 * polling,
        )
    }

    fn gpu(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { gpu, probes, .. } = self.0;
        if gpu.engine.0 == Some(Engine::Cpu) {
            return writeln!(f, "GPU: not used");
        }
        let metered = || probes.iter().filter(|probe| !probe.continuous);
        // Probes of one interval share a launch, whatever the number of peers.
        let share_of = |interval: Duration| {
            let longest =
                metered().filter(|probe| probe.interval == interval).map(|probe| probe.spec().assumed_length()).max();
            (longest.unwrap_or_default().min(gpu.launch_limit) + SWITCH_COST).div_duration_f64(interval)
        };
        let share: f64 = metered().map(|probe| probe.interval).collect::<BTreeSet<_>>().into_iter().map(share_of).sum();
        let (wanted, budget) = (100.0 * share.abs(), 100.0 * gpu.budget);
        let stall = Seconds(gpu.policy().worst_launch().as_secs_f64());
        writeln!(
            f,
            "GPU: about {wanted:.3}% of its time, of a budget of {budget:.3}%; a launch stalls a job on that GPU for {stall} at most"
        )?;
        if share > gpu.budget {
            writeln!(
                f,
                "warning: that is over gpu.budget, so some bursts will go unsent; lengthen an interval, or raise it"
            )?;
        }
        for probe in metered().filter(|probe| probe.spec().assumed_length() > gpu.launch_limit) {
            writeln!(
                f,
                "warning: a burst of {:?} will not fit gpu.launch_limit on a GPU; lower its burst",
                probe.name
            )?;
        }
        for probe in probes.iter().filter(|probe| probe.continuous) {
            writeln!(
                f,
                "warning: {:?} is continuous, and takes a core for each pair, or without MPS the whole GPU",
                probe.name
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Cost<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Config { node, probes, .. }, peers) = (self.0, self.1);
        let queue_pairs = peers * (self.0.paths_to_a_peer() + self.0.background.probe().iter().count());
        writeln!(
            f,
            "node {node}: {} and {}, so {} out of each port",
            plural(peers as u64, "peer"),
            plural(self.0.all_probes().count() as u64, "probe"),
            plural(queue_pairs as u64, "queue pair"),
        )?;
        for probe in probes {
            let spec = probe.spec();
            let per_second = peers as f64 / spec.interval.as_secs_f64();
            writeln!(
                f,
                "probe {}: {} of {} B every {}; {:.0} pings/s, {}/s of payload each way, {:.2}% of a core while polling",
                probe.name,
                plural(spec.burst.into(), "ping"),
                spec.size,
                humantime::format_duration(spec.interval),
                per_second * f64::from(spec.burst),
                bytesize::ByteSize((per_second * f64::from(spec.burst) * f64::from(spec.size * spec.batch)) as u64),
                100.0 * per_second * spec.assumed_length().as_secs_f64(),
            )?;
        }
        self.background(f)?;
        self.gpu(f)?;
        writeln!(
            f,
            "Times assume a {} round trip. Answering peers costs as much again in CPU, and shares the launches.",
            Seconds(ASSUMED_RTT.as_secs_f64())
        )
    }
}
