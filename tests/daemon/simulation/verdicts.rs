//! Every kind of fault against every place that gives a verdict. None may pass a fault that it is meant to see, and
//! none may fail a sound fleet. A new kind of fault gets a row here, and a new place gets a column.

use std::path::PathBuf;
use std::time::Duration;

use rdmapulse::export::node_report;
use rdmapulse::measure::verdict::Verdict;

use crate::bench::{self, bench, client_host};
use crate::control_loop::{LATE_NS, Program};
use crate::fabric::{self, slow_down};
use crate::fleet::{BACKGROUND, Fleet, PROBE, now, simulate, wait};
use crate::rules::{SCRAPE_SECONDS, Scrapes};

const NODES: usize = 5;
/// The node that has the fault, if one has. It runs a loop that its config lists.
const VICTIM: usize = 2;
const SOUND_SECONDS: u64 = 120;
const FAULTY_SECONDS: u64 = 270;

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    /// Its probe has a deadline, and says nothing of an objective.
    EveryPingLate,
    /// The objective is 0.99, and about 8% of the victim's pings are late.
    NicMissesSome,
    /// One request in 200 stalls for 300 ms at the victim.
    RareStalls,
    /// The victim's round trips are longer by 40%, and within the deadline.
    NicSlower,
    /// Every path stands still for 300 ms in each 3.5 s.
    PathStalls,
    /// The victim sends large messages at a tenth of the speed, and small ones as quickly as ever.
    NicNarrow,
    PortDown,
    NodeDead,
    LoopStopped,
    /// Five cycles in a row are late, once, against a limit of three.
    LoopMissesInARow,
    LoopHangsAndIsRestarted,
    LoopCrashesEveryTwoSeconds,
    /// A loop that no config lists is always late, and then stops. That fails no node, but it is an incident.
    UnlistedLoopFails,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Pass,
    Fail,
    /// It may fail or be undecided.
    NoPass,
    /// The place is not meant to see this fault, or not this soon.
    Any,
}

const PLACES: [&str; 9] =
    ["page", "status.txt", "status", "status --since", "probe", "node-check", "compare", "bench", "rules"];

/// For the rules, a failure is a critical alert. They page only for a burn over 14.4 times the allowed. A lower one
/// warns after 45 minutes, which `tests/monitoring/test_warnings.py` checks.
#[rustfmt::skip]
fn expected(fault: Fault) -> [Expected; PLACES.len()] {
    use Expected::{Any, Fail, NoPass, Pass};
    match fault {
        //                                   page    text    status since   probe   check   compare bench   rules
        Fault::None =>                       [Pass,   Pass,   Pass,  Pass,   Pass,   Pass,   Pass,   Pass,   Pass],
        Fault::EveryPingLate =>              [Fail,   Fail,   Fail,  Fail,   Fail,   NoPass, Fail,   Fail,   Fail],
        Fault::NicMissesSome =>              [Fail,   Fail,   Fail,  Fail,   Fail,   Fail,   Fail,   Fail,   Any],
        Fault::RareStalls =>                 [Fail,   Fail,   Fail,  Fail,   Fail,   Fail,   Fail,   Fail,   Any],
        Fault::NicSlower =>                  [Any,    Any,    Fail,  Any,    Any,    Any,    Fail,   Any,    Pass],
        Fault::PathStalls =>                 [Fail,   Fail,   Fail,  Fail,   NoPass, NoPass, Fail,   NoPass, Fail],
        Fault::NicNarrow =>                  [Any,    Any,    Any,   Any,    Fail,   Fail,   Any,    Any,    Any],
        Fault::PortDown =>                   [Fail,   Fail,   Fail,  Fail,   Fail,   Fail,   Fail,   Fail,   Fail],
        Fault::NodeDead =>                   [Fail,   Fail,   Fail,  Fail,   NoPass, NoPass, Fail,   Fail,   Fail],
        Fault::LoopStopped =>                [Fail,   Fail,   Fail,  Fail,   Pass,   Pass,   NoPass, Pass,   Fail],
        Fault::LoopMissesInARow =>           [Fail,   Fail,   Fail,  Fail,   Pass,   Pass,   Fail,   Pass,   Fail],
        Fault::LoopHangsAndIsRestarted =>    [Fail,   Fail,   Fail,  Fail,   Pass,   Pass,   Fail,   Pass,   Fail],
        Fault::LoopCrashesEveryTwoSeconds => [Fail,   Fail,   Fail,  Fail,   Pass,   Pass,   Fail,   Pass,   Fail],
        Fault::UnlistedLoopFails =>          [Pass,   Pass,   Pass,  Fail,   Pass,   Pass,   Pass,   Pass,   Pass],
    }
}

fn inject(fault: Fault, fleet: &Fleet) {
    match fault {
        Fault::EveryPingLate => (0..NODES).chain([bench::CLIENT]).for_each(|number| slow_down(number, 1.0, 3)),
        Fault::NicMissesSome => slow_down(VICTIM, 0.04, 15),
        Fault::RareStalls => slow_down(VICTIM, 0.005, 300),
        Fault::NicSlower => slow_down(VICTIM, 1.0, 1),
        Fault::PathStalls => fabric::stall_paths(3500, 300),
        Fault::NicNarrow => fabric::NARROW.set(Some(VICTIM)),
        Fault::PortDown => fabric::DOWN.set(Some(VICTIM)),
        Fault::NodeDead => fleet.daemons[VICTIM].kill(),
        _ => {}
    }
}

/// Runs the victim's loops for ever.
async fn run_loops(fault: Fault, folder: PathBuf) {
    let mut program = Program::start(&folder, "mirror");
    program.run_in_time(SOUND_SECONDS + 30).await;
    match fault {
        Fault::LoopStopped => return,
        Fault::LoopMissesInARow => program.run(5, LATE_NS).await,
        Fault::LoopHangsAndIsRestarted => {
            wait(25).await;
            program = Program::start(&folder, "mirror");
        }
        Fault::LoopCrashesEveryTwoSeconds => loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            Program::start(&folder, "mirror").run(1800, crate::control_loop::IN_TIME_NS).await;
        },
        Fault::UnlistedLoopFails => {
            let mut unlisted = Program::start(&folder, "stray");
            tokio::join!(unlisted.run(20_000, LATE_NS), program.run_in_time(20));
        }
        _ => {}
    }
    program.run_in_time(86_400).await;
}

async fn scrape_for(seconds: u64, fleet: &Fleet, scrapes: &mut Scrapes) {
    for _ in 0..seconds / SCRAPE_SECONDS {
        wait(SCRAPE_SECONDS).await;
        scrapes.take(fleet);
    }
}

/// The verdict of each place but the rules, and the scrapes for those.
async fn observe(fault: Fault, fleet: &mut Fleet) -> ([Verdict; PLACES.len() - 1], Scrapes) {
    let share = if matches!(fault, Fault::NicMissesSome) { 0.99 } else { 0.999 };
    let objective = if share == 0.99 { "objective = 0.99\n" } else { "" };
    let listed = |number| if number == VICTIM { "[[loops]]\nname = 'mirror'\nmax_miss_run = 3" } else { "" };
    fleet
        .start(NODES, |number| format!("metrics.detail = 'fleet'\n{BACKGROUND}{PROBE}{objective}{}", listed(number)))
        .await;
    let loops = run_loops(fault, fleet.daemons[VICTIM].loop_dir());
    let loops = tokio::task::spawn_local(crate::runtime::as_host(Default::default(), loops));

    let mut scrapes = Scrapes::default();
    scrape_for(SOUND_SECONDS, fleet, &mut scrapes).await;
    let before = fleet.save();
    let since = now() - 60.0;
    inject(fault, fleet);
    scrape_for(FAULTY_SECONDS, fleet, &mut scrapes).await;

    let snapshots = Vec::from_iter(fleet.daemons.iter().filter(|it| it.is_running()).map(|it| it.snapshot()));
    let of_page = |snapshot| serde_json::from_value(serde_json::json!(snapshot)["verdict"]["result"].clone()).unwrap();
    let of_text = |snapshot| {
        let text = node_report::whole(snapshot);
        let all = [Verdict::Pass, Verdict::Undecided, Verdict::Fail];
        all.into_iter().find(|verdict| text.contains(&format!("\n{}: ", verdict.capitals()))).unwrap()
    };
    println!("{}", fleet.status_text());
    let page = snapshots.iter().map(of_page).max().unwrap();
    let text = snapshots.iter().map(of_text).max().unwrap();
    let status = fleet.status().verdict;
    let history = fleet.history(since, now()).verdict;
    let compare = fleet.compare(&before).verdict.verdict();
    let probe = fleet.probe().await.verdict;
    let node_check = fleet.node_check(VICTIM).await.verdict;
    // The command exits with 1 if it cannot reach its server.
    let bench = bench(client_host(), VICTIM, &bench::plan(share)).await.map_or(Verdict::Fail, |report| report.result);
    loops.abort();
    ([page, text, status, history, probe, node_check, compare, bench], scrapes)
}

fn check_row(fault: Fault) {
    let (verdicts, scrapes) = simulate(async |fleet| observe(fault, fleet).await);
    let row = expected(fault);
    let mut wrong = Vec::new();
    for ((place, expected), verdict) in PLACES.into_iter().zip(row).zip(verdicts) {
        let is_right = match expected {
            Expected::Pass => verdict == Verdict::Pass,
            Expected::Fail => verdict == Verdict::Fail,
            Expected::NoPass => verdict != Verdict::Pass,
            Expected::Any => true,
        };
        if !is_right {
            wrong.push(format!("{place} says {verdict}, and {expected:?} was expected"));
        }
    }
    let [.., of_rules] = row;
    if of_rules != Expected::Any {
        wrong.extend(scrapes.expect_critical_alert(of_rules == Expected::Fail).err());
    }
    assert!(wrong.is_empty(), "{fault:?}: {wrong:#?}");
}

macro_rules! rows {
    ($($name:ident: $fault:ident,)*) => {$(
        #[test]
        fn $name() {
            check_row(Fault::$fault);
        }
    )*};
}

rows! {
    a_sound_fleet: None,
    every_ping_late: EveryPingLate,
    a_nic_that_misses_some: NicMissesSome,
    rare_stalls: RareStalls,
    a_slower_nic: NicSlower,
    paths_that_stall: PathStalls,
    a_nic_with_little_bandwidth: NicNarrow,
    a_port_that_is_down: PortDown,
    a_dead_node: NodeDead,
    a_loop_that_has_stopped: LoopStopped,
    a_loop_that_misses_in_a_row: LoopMissesInARow,
    a_loop_that_hangs_and_is_restarted: LoopHangsAndIsRestarted,
    a_loop_that_crashes_every_two_seconds: LoopCrashesEveryTwoSeconds,
    an_unlisted_loop_that_fails: UnlistedLoopFails,
}
