//! The last release beside this one. `scripts/test-upgrade` builds it, and names it in `RDMAPULSE_TEST_RELEASED`.

use rustix::process::Signal;

use crate::OK;
use crate::common::{Daemon, NodeSetup, assert_mentions, finish, rdmapulse};

const EVERY_OPERATION: &str = "probes = [{ name = 'write' }, { name = 'write-imm', op = 'write-imm' }, \
    { name = 'send', op = 'send', size = 5000 }, { name = 'read', op = 'read' }, \
    { name = 'fetch-add', op = 'fetch-add' }, { name = 'write-fetch-add', op = 'write-fetch-add' }]";

fn start_released(setup: NodeSetup) -> Daemon {
    let released = std::env::var("RDMAPULSE_TEST_RELEASED").expect("run this test with scripts/test-upgrade");
    // The shell drops the binary under test, which comes first among its arguments.
    let daemon = setup.start_under(&["sh", "-c", r#"shift; exec "$0" "$@""#, &released]);
    assert_ne!(daemon.snapshot()["version"], env!("CARGO_PKG_VERSION"));
    daemon
}

#[test]
#[ignore = "needs the last release"]
fn it_probes_and_answers_the_last_release_and_opens_the_state_that_it_stored() {
    // The delay outweighs what differs between the two builds, so that the usual thresholds can apply.
    let stateful = "state_dir = '.'\nemulated.delay = '100us'\nbaseline = { learn = '1s', window = '1s' }";
    let [old, new] =
        ["old", "new"].map(|name| NodeSetup::new(name).with_default_background().with(EVERY_OPERATION).with(stateful));
    let (old_address, new_address) = (old.address(), new.address());
    let (mut old, new) = (start_released(old.probing(&[new_address])), new.probing(&[old_address]).start());
    for node in [&old, &new] {
        node.until_is("baseline_info{state=healthy}", 6);
        let before = node.metrics();
        // Longer than it takes for a path to be proven again.
        let metrics = node.until_gains(OK, 6 * 8 * 40);
        assert_eq!([metrics.sum("pair_up"), metrics.since(&before, "errors_total")], [6.0, 0.0]);
    }
    assert_eq!(new.metrics().sum("probe_unsupported{probe=background}"), 1.0);
    new.until_says("old runs a release that has no background probe");
    let both = [old.http, new.http].map(|it| it.to_string());
    let status = finish(&mut rdmapulse(&["status", &both[0], &both[1], "--json"])).stdout;
    assert_mentions(&status, &[r#""nodes": 2"#, r#""pairs": 13"#, r#""suspects": []"#, r#""unreachable": []"#]);
    let saved = old.setup.path("saved.json").display().to_string();
    std::fs::write(&saved, old.get("/api/v1/baseline").1).unwrap();
    old.post_ok("/-/pause?for=1h");
    assert!(old.stop(Signal::TERM).success());

    old.edit("baseline.learn = '1h'");
    old.start_again();
    assert_eq!(old.snapshot()["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(old.metrics().sum("paused"), 1.0);
    old.post_ok("/-/resume");
    old.until_is("pair_up", 7);
    let metrics = old.until_gains("pings_total{probe=write,outcome=ok}", 8 * 40);
    assert_eq!([metrics.sum("baseline_info{state=healthy}"), metrics.sum("environment_changes_total")], [6.0, 0.0]);
    assert_eq!(old.setup.events("").iter().filter(|it| it.to_string().contains("damaged")).count(), 0);

    let compared = finish(&mut rdmapulse(&["compare", &saved, &old.http.to_string(), "--json"])).stdout;
    assert_mentions(&compared, &[r#""missing": []"#, r#""changes": []"#]);
    assert!(!compared.contains("not_comparable"), "{compared}");

    // The baselines that the last release learnt are the ones in use, since this one learns for an hour.
    old.reconfigure("emulated.delay = '200us'");
    old.until_is("baseline_info{state=regressed}", 6);

    // The background probe finds the upgrade by itself, and has not taken it for an outage.
    let metrics = new.until_is("pair_up{probe=background}", 1);
    assert_eq!(metrics.sum("pings_unsent_total{probe=background,reason=down}"), 0.0);
}
