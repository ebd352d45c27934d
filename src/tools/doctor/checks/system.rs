//! Checks of the libraries and limits that every engine needs.

use bytesize::{ByteSize, MIB};

use super::finding::Finding;
use crate::host::process::Limit;
use crate::tools::doctor::facts::Facts;
use crate::tools::doctor::report::Status;

/// Below this, the queues of a few pairs do not fit.
const MIN_LOCKED_BYTES: u64 = MIB;
/// Below this, large messages or many peers run out.
const AMPLE_LOCKED_BYTES: u64 = 64 * MIB;

pub(super) fn verbs(facts: &Facts) -> Finding {
    let Some(live) = facts.live else { return Finding::unknown("files do not tell whether libibverbs works") };
    if let Err(message) = &live.verbs {
        return Finding::new(Status::Fail, message).with_fix("install rdma-core, with its providers");
    }
    let any_opened = facts.usable_ports().any(|(_, _, port)| port.mtu.is_some());
    let closed = facts.usable_ports().filter(|(_, _, port)| port.mtu.is_none()).map(|(name, ..)| {
        let finding = Finding::new(if any_opened { Status::Warn } else { Status::Fail }, "libibverbs cannot open it");
        let fix = "install rdma-core's providers, load ib_uverbs, and give this process /dev/infiniband/uverbs*";
        (name, finding.with_fix(fix))
    });
    Finding::about(closed).unwrap_or_else(|| Finding::pass("libibverbs loads"))
}

pub(super) fn memlock(facts: &Facts) -> Finding {
    let bytes = match (facts.locked_memory, facts.ipc_lock) {
        (Some(Limit::Unlimited), _) => return Finding::pass("locked memory is unlimited"),
        (_, Some(true)) => return Finding::pass("CAP_IPC_LOCK lifts the limit on locked memory"),
        (None, _) => return Finding::unknown("the limit on locked memory cannot be read"),
        (Some(Limit::Bytes(bytes)), _) => bytes,
    };
    let detail = format!("locked memory is limited to {}", ByteSize(bytes));
    let status = match bytes {
        AMPLE_LOCKED_BYTES.. => return Finding::pass(detail),
        MIN_LOCKED_BYTES.. => Status::Warn,
        _ => Status::Fail,
    };
    Finding::new(status, format!("{detail}, and queues and buffers past that fail with ENOMEM"))
        .with_fix("set LimitMEMLOCK=infinity in the unit, run ulimit -l unlimited, or give the container IPC_LOCK")
}

pub(super) fn versions(facts: &Facts) -> Finding {
    let known: Vec<_> = facts.report.versions.known().map(|(name, version)| format!("{name} {version}")).collect();
    Finding::pass(known.join(", "))
}
