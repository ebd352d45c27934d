//! A maintenance window in which the wire becomes slower.

use rustix::process::Signal;

use crate::common::{Daemon, assert_mentions, eventually, finish, rdmapulse};
use crate::guest::{CPU, Guest};

/// Only medians are judged, and by so much that no busy guest blurs it.
const WATCHING: &str = "state_dir = 'state'
    baseline = { learn = '1s', window = '1s' }
    baseline.thresholds = { median = '300%', p99 = '1000000%', jitter = '99999999%', miss_rate = '100%' }";

#[test]
#[ignore = "needs Soft-RoCE"]
fn added_delay_is_a_regression_until_it_goes() {
    let guest = Guest::take();
    let delay = |delay: &str| guest.run(&format!("tc qdisc replace dev veth0 root netem delay {delay}"));
    let run = |a: &Daemon, line: String| {
        finish(rdmapulse(&line.split_whitespace().collect::<Vec<_>>()).current_dir(a.setup.path("")))
    };
    delay("5ms");
    let b = guest.node("b", CPU).start();
    let a = WATCHING.lines().fold(guest.node("a", CPU), |setup, line| setup.with(line));
    // A READ that cannot meet its deadline is never set aside as preempted. The ACK timeout is longer than the delay.
    let a = a
        .with("rdma.ack_timeout = 17")
        .with_probes("name = 'read'\nop = 'read'\nburst = 2\ninterval = '250ms'\ndeadline = '1us'");
    let mut a = a.probing(&[b.address()]).start();
    a.until_is("regressed", 0);
    // So few pings can prove a regression, but could never rule one out.
    let saved = run(&a, format!("baseline save --from {} --output before.json", a.http));
    saved.assert_refused(3, &["Pairs saved to before.json: 1", "too few to compare"]);

    delay("100ms");
    a.until_is("regressed{peer=b}", 1);
    let compare = format!("compare before.json {} --median 300% --jitter 99999999% --miss-rate 100%", a.http);
    let found = eventually("compare to be sure", || Some(run(&a, compare.clone())).filter(|it| it.code != Some(3)));
    assert_eq!(found.code, Some(1), "{found:?}");
    assert_mentions(&found.stdout, &["a rxe0:1 > b rxe1:1 read\n  FAIL: regressed", "The NIC is Soft-RoCE"]);

    assert!(a.stop(Signal::TERM).success());
    a.start_again();
    a.until_is("pair_up", 1);
    // By then a whole window has been judged anew.
    assert_eq!(a.until_gains("pings_total", 56).sum("regressed"), 1.0);

    delay("5ms");
    a.until_is("regressed", 0);
}
