//! Whether the probe can run beside the control loops of this host.

use super::finding::Finding;
use crate::base::error::Problem;
use crate::tools::doctor::facts::Facts;
use crate::tools::doctor::mps_facts::MpsFacts;
use crate::tools::doctor::report::Status;

pub(super) fn sharing(facts: &Facts) -> Finding {
    let Some((live, inventory)) = facts.live.zip(facts.inventory()) else {
        return Finding::unknown("only the driver tells whether MPS is in use");
    };
    let MpsFacts { pipe_directory, control, objection, avoided } = &live.mps;
    let place = pipe_directory.display();
    let server = match (control, objection) {
        _ if inventory.gpus.iter().any(|gpu| gpu.mps.is_some()) => {
            Finding::pass(format!("this process is a client of the MPS control daemon in {place}"))
        }
        (None, _) => {
            Finding::pass(format!("there is no MPS control daemon in {place}, so kernels take turns with other jobs"))
        }
        (_, Some(Problem { cause, fix })) => {
            Finding::warn(format!("the MPS control daemon in {place} is not joined: {cause}"), fix)
        }
        (_, None) => Finding::warn(
            format!("{place} has a control socket, but CUDA does not say that this process is an MPS client"),
            "start nvidia-cuda-mps-control -d again, and use driver 545 or later",
        ),
    };
    let avoided = avoided.iter().map(|why| Finding::of_problem(Status::Warn, why));
    Finding::merge([server].into_iter().chain(avoided)).expect("there is a finding")
}
