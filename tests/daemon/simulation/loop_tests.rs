//! How the cycles of a loop are counted when its program or its daemon comes and goes.

use std::path::PathBuf;
use std::time::Duration;

use rdmapulse::daemon::health::state::Health;
use rdmapulse::daemon::loops::snapshot::LoopSnapshot;
use rdmapulse::measure::stats::counts::Slo;
use rdmapulse::measure::verdict::Verdict;
use tokio::time::sleep;

use crate::control_loop::{IN_TIME_NS, LATE_NS, Program};
use crate::fleet::{Fleet, simulate, wait};

/// Starts one node that lists the loop `mirror`, and returns its `loop_dir`.
async fn start(fleet: &mut Fleet) -> PathBuf {
    fleet.start(1, |_| "[[loops]]\nname = 'mirror'\nmax_miss_run = 10".into()).await;
    wait(1).await;
    fleet.daemons[0].loop_dir()
}

/// The only loop, once the daemon has read all of it.
async fn read(fleet: &Fleet) -> LoopSnapshot {
    wait(1).await;
    fleet.daemons[0].snapshot().loops.pop().unwrap()
}

fn longest_run(control_loop: &LoopSnapshot) -> u64 {
    control_loop.figures.miss_runs.as_ref().unwrap().longest_length()
}

#[test]
fn the_gap_between_two_programs_is_missed_cycles_of_a_listed_loop_only() {
    simulate(async |fleet| {
        let folder = start(fleet).await;
        let with_a_gap = async |name| {
            Program::start(&folder, name).run_in_time(5).await;
            wait(25).await;
            Program::start(&folder, name).run_in_time(5).await;
        };
        tokio::join!(with_a_gap("mirror"), with_a_gap("stray"));
        wait(1).await;
        let [listed, unlisted] = &fleet.daemons[0].snapshot().loops[..] else { panic!() };
        assert!(listed.skipped.abs_diff(25_000) <= 100 && longest_run(listed) == listed.skipped, "{listed:?}");
        assert_eq!((listed.cycles.met, unlisted.cycles), (10_000, Slo { met: 10_000, missed: 0, unjudged: 0 }));
        let text = fleet.status_text();
        assert!(text.starts_with("FAIL: loop mirror on n0: missing deadlines."), "{text}");
    });
}

#[test]
fn a_stall_is_a_run_of_misses_even_if_the_daemon_reads_the_stalled_cycle_before_the_next() {
    for is_restarted in [false, true] {
        simulate(async |fleet| {
            let folder = start(fleet).await;
            let mut program = Program::start(&folder, "mirror");
            program.run_in_time(2).await;
            program.stall(Duration::from_secs(3)).await;
            sleep(Duration::from_millis(200)).await;
            if is_restarted {
                program = Program::start(&folder, "mirror");
            }
            program.run_in_time(2).await;
            let run = longest_run(&read(fleet).await);
            assert!((3000..3400).contains(&run), "{run} misses in a row; restarted: {is_restarted}");
        });
    }
}

#[test]
fn misses_are_counted_once_whichever_side_of_a_restart_of_the_daemon_they_fall_on() {
    simulate(async |fleet| {
        let mut program = Program::start(&start(fleet).await, "mirror");
        program.run(7, LATE_NS).await;
        program.run_in_time(3).await;
        assert_eq!(read(fleet).await.cycles, Slo { met: 3000, missed: 7, unjudged: 0 });
        let meanwhile = async {
            program.run(50, LATE_NS).await;
            program.run_in_time(2).await;
        };
        fleet.restart(0, meanwhile).await;
        let after = read(fleet).await;
        assert_eq!((after.cycles, longest_run(&after)), (Slo { met: 2000, missed: 50, unjudged: 0 }, 50));
        assert_eq!(after.status.health.verdict(), Some(Verdict::Fail));
        fleet.restart(0, async {}).await;
        assert_eq!(read(fleet).await.cycles, Slo::default());
    });
}

#[test]
fn cycles_that_were_overwritten_while_no_daemon_ran_lower_the_coverage() {
    simulate(async |fleet| {
        let mut program = Program::start(&start(fleet).await, "mirror");
        program.run_in_time(3).await;
        wait(1).await;
        fleet.restart(0, program.run_in_time(20)).await;
        wait(1).await;
        program.run_in_time(1).await;
        let after = read(fleet).await;
        assert_eq!(after.cycles, Slo { met: (1 << 14) + 1000, missed: 0, unjudged: 20_000 - (1 << 14) });
        assert_eq!(after.status.health, Health::Uncovered);
    });
}

#[test]
fn a_program_that_runs_for_fifty_milliseconds_is_counted_with_or_without_a_daemon() {
    simulate(async |fleet| {
        let folder = start(fleet).await;
        Program::start(&folder, "mirror").run(50, LATE_NS).await;
        assert_eq!(read(fleet).await.cycles.missed, 50);
        fleet.restart(0, async { Program::start(&folder, "mirror").run(50, LATE_NS).await }).await;
        let after = read(fleet).await;
        assert_eq!((after.cycles.missed, longest_run(&after)), (50, 50));
    });
}

#[test]
fn cycles_that_waited_in_the_ring_are_counted_and_do_not_show_that_the_loop_runs() {
    simulate(async |fleet| {
        let folder = start(fleet).await;
        let earlier = async {
            Program::start(&folder, "mirror").run(50, IN_TIME_NS).await;
            wait(10).await;
        };
        fleet.restart(0, earlier).await;
        let after = read(fleet).await;
        assert_eq!((after.cycles.met, after.status.health), (50, Health::Stopped));
    });
}

#[test]
fn programs_that_replace_each_other_within_a_moment_are_all_counted() {
    simulate(async |fleet| {
        let folder = start(fleet).await;
        for _ in 0..5 {
            Program::start(&folder, "stray").run(50, LATE_NS).await;
            Program::start(&folder, "stray").run(50, IN_TIME_NS).await;
        }
        assert_eq!(read(fleet).await.cycles, Slo { met: 250, missed: 250, unjudged: 0 });
    });
}

#[test]
fn a_ring_whose_program_ended_long_before_the_daemon_began_is_not_counted() {
    simulate(async |fleet| {
        let folder = start(fleet).await;
        let long_ago = async {
            Program::start(&folder, "mirror").run(50, LATE_NS).await;
            wait(3600).await;
        };
        fleet.restart(0, long_ago).await;
        let after = read(fleet).await;
        assert_eq!((after.cycles, after.status.health), (Slo::default(), Health::Stopped));
    });
}
