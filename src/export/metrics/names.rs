//! The name and the help of every metric.

use super::families::Name;

pub(super) const RTT: Name = (
    "rtt_seconds",
    "Round trips. Timeouts and errors enter at the timeout, and an interrupted ping by what is known of it.",
);
pub(super) const WINDOW: Name =
    ("rtt_window_seconds", "Round trips over the sliding window. NaN while there are too few.");
pub(super) const FIRST: Name =
    ("rtt_first_window_seconds", "The same for the first ping of each burst, which meets cold caches.");
pub(super) const LATER: Name = ("rtt_later_window_seconds", "The same for all pings but the first of each burst.");
pub(super) const JITTER: Name = ("jitter_seconds", "Jitter of round trips over the sliding window.");
pub(super) const WAIT: Name =
    ("wait_seconds", "Waits before a burst, for its launch and for the other end. Never part of a round trip.");
pub(super) const PINGS: Name = ("pings_total", "Pings sent, by outcome.");
pub(super) const UNSENT: Name = ("pings_unsent_total", "Pings scheduled and not sent, by reason.");
pub(super) const ERRORS: Name =
    ("errors_total", "Corrupt payloads, and errors that ended a connection or an attempt at one, by kind.");
pub(super) const DEADLINE: Name = ("deadline_seconds", "A slower round trip is late.");
pub(super) const OBJECTIVE: Name = ("objective_ratio", "The share of pings that should meet the deadline.");
pub(super) const UP: Name = ("pair_up", "Whether the pair is connected and its path has been proven.");
pub(super) const PAIR_PAUSED: Name =
    ("pair_paused", "Whether the pair is not up because either end is paused or restarting.");
pub(super) const RECONNECTS: Name = ("reconnects_total", "Times that the pair came up again.");
pub(super) const MTU: Name = ("path_mtu_bytes", "The MTU that both ends agreed on.");
pub(super) const MISS_RUN: Name =
    ("longest_miss_run", "The most consecutive slots that a paced probe missed, over the sliding window.");
pub(super) const UNSUPPORTED: Name = (
    "probe_unsupported",
    "1 if a NIC or the peer's release lacks what the probe needs, or nothing joins the two ports. It then has no other series.",
);
pub(super) const PENALTY: Name = (
    "atomic_penalty_round_trips",
    "How many round trips an atomic waits behind a WRITE, from medians over the window.",
);
pub(super) const PLACEMENTS: Name =
    ("placements_total", "Arrivals of WRITEs in several pieces, by whether a piece was seen to overtake another.");
pub(super) const FARTHEST: Name = ("placement_farthest_pieces", "The most pieces that one has been seen to overtake.");
pub(super) const RECEIVES: Name = ("receives_total", "Receives that completed, by whether that was in the order sent.");
pub(super) const TORN: Name =
    ("torn_arrivals_total", "Arrivals whose data was not whole when a completion or an atomic announced it.");
pub(super) const NIC_ORDERING: Name =
    ("nic_ordering_info", "What the local NIC says of the queue pair's ordering, and how it was asked.");
pub(super) const PATHS: Name = ("paths", "Paths of a probe that spreads over flow labels, by whether they are up.");
pub(super) const WORST_LABEL: Name = ("worst_path_flow_label", "The flow label of the worst of those paths.");
pub(super) const WORST_MEDIAN: Name = ("worst_path_median_seconds", "Its median round trip over the sliding window.");
pub(super) const WORST_MISSES: Name =
    ("worst_path_miss_ratio", "The share of its pings that missed, over the sliding window.");
pub(super) const LOOPBACK_WINDOW: Name = (
    "loopback_rtt_window_seconds",
    "The port's READs of its own memory over the sliding window. They cross no switch.",
);
pub(super) const LOOPBACK_IDLE: Name = (
    "loopback_idle_median_seconds",
    "The median of those READs since the port last had a job or a load. Ports of like conditions are compared by it.",
);
pub(super) const LOOPBACK_PINGS: Name =
    ("loopback_pings_total", "Those READs, by whether they met the background probe's deadline.");
pub(super) const GPU_CLOCK: Name = ("gpu_clock_hertz", "The clock of the SMs of the port's GPU.");
pub(super) const GPU_JOB: Name = ("gpu_has_job", "Whether other kernels keep the port's GPU busy.");
pub(super) const CPU_CLOCK: Name =
    ("cpu_clock_hertz", "The clock of the cores near the port, where a CPU thread posts its pings.");
pub(super) const LOAD: Name =
    ("port_load_ratio", "All traffic of the port's busier direction, as a share of its link's rate.");
pub(super) const CONDITIONS: Name = (
    "pair_conditions_info",
    "The conditions that held for most of the window. Only pairs of like conditions are compared.",
);
pub(super) const BUSY: Name =
    ("gpu_busy_seconds_total", "GPU time taken by launches, with the cost of switching to them.");
pub(super) const LAUNCHES: Name = ("gpu_launches_total", "Kernel launches.");
pub(super) const BUDGET: Name = ("gpu_budget_ratio", "The share of each GPU's time that the daemon may take.");
pub(super) const PORT_STATE: Name = ("port_state", "1 for the state that the port is in.");
pub(super) const ENVIRONMENT: Name =
    ("environment_info", "What a port runs on. A label is empty if unknown or not in use.");
pub(super) const FALLBACK: Name =
    ("fallback", "1 for each better engine or memory registration that was tried and is not used.");
pub(super) const POOR_PAIRING: Name =
    ("poor_pairing", "Whether traffic between the NIC and its GPU crosses host bridges.");
pub(super) const BUILD: Name = ("build_info", "The version of rdmapulse.");
pub(super) const RELOAD: Name =
    ("config_last_reload_successful", "Whether the last config that was read is the one in force.");
pub(super) const PAUSED: Name = ("paused", "Whether the whole node is paused.");
pub(super) const ANSWERED: Name = ("control_connections", "Connections from peers that are being answered.");
pub(super) const REFUSED: Name =
    ("control_refused_total", "Control connections that were closed before they proved a key, by reason.");

pub(super) const SLO: Name =
    ("slo_pings_total", "Every scheduled ping, by whether it met the deadline, missed it, or was not judged.");
pub(super) const PATH_ERRORS: Name = ("path_errors_total", "Completion errors, stalls and corrupt payloads.");
pub(super) const STAGES: Name = ("stage_seconds_total", "Time of answered round trips, by stage.");
pub(super) const STAGED: Name = ("stage_pings_total", "The pings whose stages are summed.");
pub(super) const REGRESSED: Name =
    ("regressed", "Whether the pair is worse than its baseline. Absent while that cannot be said.");
pub(super) const BASELINE: Name =
    ("baseline_info", "How the pair stands against its baseline, and what has changed since.");
pub(super) const RATIO: Name = ("baseline_ratio", "The latest bursts over the baseline, by statistic.");
pub(super) const PAIR_ENVIRONMENT: Name =
    ("pair_environment_info", "What the path was set up with, and what the peer's port runs on.");
pub(super) const CHANGES: Name =
    ("environment_changes_total", "Fields that have changed at a port, on its paths or at its peers.");
pub(super) const LAST_CHANGE: Name =
    ("environment_last_change_timestamp_seconds", "When a port or one of its paths last changed, and how.");
pub(super) const NIC_EVENTS: Name =
    ("nic_events_total", "The port's counters summed by kind. They cover all traffic, not only the daemon's.");
pub(super) const NIC_COUNTER: Name = ("nic_raw_total", "Each of the port's counters, as sysfs has it.");
pub(super) const NIC_STUCK: Name = ("nic_raw_saturated", "1 for each counter that is stuck at its maximum.");
pub(super) const NIC_STUCK_COUNT: Name =
    ("nic_counters_saturated", "How many of the port's counters are stuck at their maximum.");
pub(super) const PAUSED_GPUS: Name = ("paused_gpus", "GPUs that are paused by themselves.");
pub(super) const MEMBERS: Name = ("members", "Nodes in the fleet as this one knows it, with itself.");
pub(super) const SOURCE: Name =
    ("peer_source_up", "Whether a source of peers is good. If not, its last good answer stands.");
pub(super) const STORED: Name =
    ("state_last_write_successful", "Whether the last attempt to write to state_dir worked.");
pub(super) const STUCK: Name = ("stuck_workers", "Threads that a driver or a disk has not given back.");
pub(super) const CPU: Name = ("process_cpu_seconds_total", "CPU time of the process.");
pub(super) const RESIDENT: Name = ("process_resident_bytes", "Its resident memory.");
pub(super) const POLLING: Name = ("polling_seconds_total", "The part of its CPU time that was spent within bursts.");
pub(super) const MISS_RUN_TIME: Name = ("longest_miss_run_timestamp_seconds", "When that run began.");
pub(super) const MISS_RUN_LIMIT: Name = ("miss_run_limit", "The most misses in a row that are allowed.");
pub(super) const MISS_RUNS: Name = ("miss_runs_total", "Runs of misses that were longer than the limit.");
pub(super) const LOOPS_REFUSED: Name =
    ("loops_refused", "Files of loops that are not read, because they are damaged or too many.");
pub(super) const LOOP_UP: Name = ("loop_up", "Whether the control loop is recording its cycles.");
pub(super) const LOOP_INFO: Name = ("loop_info", "Whether the config lists the loop, and what it runs on.");
pub(super) const LOOP_CYCLES: Name =
    ("loop_cycles_total", "Every cycle, by whether it met the deadline, missed it, or its sample was lost.");
pub(super) const LOOP_SKIPPED: Name = ("loop_cycles_skipped_total", "The missed cycles that never ran.");
pub(super) const LOOP_RTT: Name = ("loop_rtt_seconds", "Round trips, as the loop timed them.");
pub(super) const LOOP_WINDOW: Name =
    ("loop_rtt_window_seconds", "The loop's round trips over the sliding window. NaN while there are too few.");
pub(super) const LOOP_JITTER: Name =
    ("loop_jitter_seconds", "Jitter of the loop's round trips over the sliding window.");
pub(super) const LOOP_DEADLINE: Name = ("loop_deadline_seconds", "A slower cycle is missed.");
pub(super) const LOOP_OBJECTIVE: Name = ("loop_objective_ratio", "The share of cycles that should meet the deadline.");
pub(super) const LOOP_PERIOD: Name =
    ("loop_period_seconds", "The time from one cycle to the next, as the loop declared it.");
pub(super) const LOOP_MISS_RUN: Name =
    ("loop_longest_miss_run", "The most consecutive cycles that were missed, over the sliding window.");
pub(super) const LOOP_MISS_RUN_TIME: Name = ("loop_longest_miss_run_timestamp_seconds", "When that run began.");
pub(super) const LOOP_MISS_RUN_EVER: Name =
    ("loop_longest_miss_run_since_start", "The most consecutive cycles that were missed since its series began.");
pub(super) const LOOP_MISS_RUN_LIMIT: Name =
    ("loop_miss_run_limit", "The most missed cycles in a row that are allowed.");
pub(super) const LOOP_MISS_RUNS: Name =
    ("loop_miss_runs_total", "Runs of missed cycles that were longer than the limit.");
pub(super) const LOOP_REGRESSED: Name =
    ("loop_regressed", "Whether the loop is worse than its baseline. Absent while that cannot be said.");
pub(super) const LOOP_BASELINE: Name =
    ("loop_baseline_info", "How the loop stands against its baseline, and what has changed since.");
pub(super) const LOOP_RATIO: Name = ("loop_baseline_ratio", "The latest cycles over the baseline, by statistic.");
pub(super) const LAST_INCIDENT: Name =
    ("last_incident_timestamp_seconds", "When the latest incident of the port or of one of its pairs began.");
pub(super) const LOOP_LAST_INCIDENT: Name =
    ("loop_last_incident_timestamp_seconds", "When the latest incident of the loop began.");
