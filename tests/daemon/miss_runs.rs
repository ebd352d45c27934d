//! Runs of misses of a paced probe.

use crate::common::{NodeSetup, alone, eventually, finish};
use crate::{OK, pair};

#[test]
fn a_run_over_the_limit_is_counted_at_once_and_logged_when_it_ends() {
    let _alone = alone();
    let (mut a, _b) = pair("probes = [{ pace = '5ms', burst = 4, deadline = '2ms', max_miss_run = 11 }]");
    assert_eq!(a.until_gains(OK, 4).sum("miss_run_limit"), 11.0);
    a.reconfigure("emulated.delay = '3ms'");
    let during = a.until("a run", |it| it.sum("miss_runs_total") > 0.0 && it.sum("longest_miss_run") > 30.0);
    a.reconfigure("emulated.delay = '0us'");
    let is_that_run = |it: &serde_json::Value| it["length"].as_f64() >= Some(during.sum("longest_miss_run"));
    let logged = eventually("its line", || a.setup.events("a run of misses").into_iter().find(is_that_run));
    assert_eq!(logged["subject"], "emulated:1 > b write");
    let age = a.snapshot()["time"].as_f64().unwrap() - during.sum("longest_miss_run_timestamp_seconds");
    assert!((0.0..130.0).contains(&age), "{age}");
}

#[test]
fn check_refuses_a_paced_burst_that_cannot_fit_a_launch_unless_no_gpu_is_wanted() {
    let check = |config: &str| {
        let setup = NodeSetup::new("a").with_probes("pace = '100us'\nburst = 32").with(config);
        finish(&mut setup.command(&[], "check"))
    };
    check("gpu.engine = 'auto'").assert_refused(2, &["3.2ms", "gpu.launch_limit, 2ms", "set burst to 19 or less"]);
    for fix in ["", "gpu = { engine = 'auto', launch_limit = '5ms' }", "gpu.engine = 'auto'\nprobes = [{ burst = 19 }]"]
    {
        check(fix).success();
    }
}
