//! Turns a failed verbs call into a message with a fix.

use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::base::error::{ErrorKind, Fault, Refusal};

/// The action that failed.
#[derive(Clone, Copy, Debug, strum::Display)]
pub(super) enum Step {
    #[strum(to_string = "list the RDMA devices")]
    List,
    #[strum(to_string = "open the device")]
    Open,
    #[strum(to_string = "query the device or its port")]
    Query,
    #[strum(to_string = "create a protection domain or completion queue")]
    Allocate,
    #[strum(to_string = "create a queue pair")]
    CreateQp,
    #[strum(to_string = "register host memory")]
    RegisterHost,
    #[strum(to_string = "register GPU memory by dma-buf")]
    RegisterDmaBuf,
    #[strum(to_string = "register GPU memory through nvidia_peermem")]
    RegisterPeer,
    #[strum(to_string = "connect the queue pair")]
    Connect,
    #[strum(to_string = "post a request")]
    Post,
    #[strum(to_string = "post a receive")]
    PostReceive,
    #[strum(to_string = "get at the mlx5 queues")]
    Attach,
    #[strum(to_string = "register GPU memory for Data Direct")]
    RegisterDataDirect,
    #[strum(to_string = "use DEVX")]
    UseDevx,
    #[strum(to_string = "allocate a non-cached doorbell page")]
    AllocateUar,
    #[strum(to_string = "register the queues by dma-buf")]
    RegisterQueuesByDmaBuf,
    #[strum(to_string = "create a completion queue through DEVX")]
    CreateDevxCq,
    #[strum(to_string = "create a queue pair through DEVX")]
    CreateDevxQp,
}

/// What the last call of this thread left in errno.
pub(super) fn last_errno() -> i32 {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

impl Step {
    /// For a call that returned null and set errno.
    pub(super) fn failed(self, device: &str) -> Fault {
        self.failed_with(device, last_errno())
    }

    pub(super) fn failed_with(self, device: &str, errno: i32) -> Fault {
        let errno = errno.saturating_abs();
        let fix = self.fix(errno, getrlimit(Resource::Memlock).current);
        let message = format!("{device}: cannot {self}: {}{fix}", io::Error::from_raw_os_error(errno));
        Fault { refusal: self.found_no_route(errno).then_some(Refusal::NoRoute), ..ErrorKind::Device.because(message) }
    }

    fn found_no_route(self, errno: i32) -> bool {
        let of_routes = [Errno::TIMEDOUT, Errno::NETUNREACH, Errno::HOSTUNREACH].map(Errno::raw_os_error);
        matches!(self, Self::Connect) && of_routes.contains(&errno)
    }

    fn fix(self, errno: i32, memlock: Option<u64>) -> String {
        let is = |wanted: Errno| wanted.raw_os_error() == errno;
        // Linux refuses a limit of zero outright, before it counts any pages.
        let may_not_lock = is(Errno::PERM) && memlock == Some(0) && !matches!(self, Self::List | Self::Open);
        let fix = match (self, memlock) {
            (_, Some(limit)) if is(Errno::NOMEM) || may_not_lock => {
                return format!(
                    "; locked memory is limited to {} KiB: set LimitMEMLOCK=infinity, or grant CAP_IPC_LOCK",
                    limit / 1024
                );
            }
            _ if is(Errno::MFILE) => "raise the limit on open files",
            (Self::List, _) => "load the ib_uverbs module",
            (Self::Open, _) => "give this user or container access to /dev/infiniband",
            (Self::CreateQp, _) if is(Errno::INVAL) => "try a smaller rdma.inline or batch",
            (Self::RegisterDmaBuf, _) => "it needs NVIDIA's open kernel modules, Linux 5.12 and rdma-core 34",
            (Self::RegisterDataDirect, _) => {
                "it needs Linux 6.12 or DOCA-OFED, and the NIC's Data Direct function in this host"
            }
            (Self::UseDevx, _) => "it needs a ConnectX-5 or later, and firmware and an mlx5_ib module that offer DEVX",
            (Self::RegisterQueuesByDmaBuf, _) => "it needs NVIDIA's open kernel modules, Linux 6.1 and rdma-core 43",
            (Self::RegisterPeer, _) => "load the nvidia_peermem module",
            _ if self.found_no_route(errno) => {
                "the peer's address does not resolve from this port: check the route, or set rdma.gid_index"
            }
            _ => return String::new(),
        };
        format!("; {fix}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_names_its_fix() {
        let fix = |step: Step, errno: Errno, limit| step.fix(errno.raw_os_error(), limit);
        assert!(fix(Step::Allocate, Errno::NOMEM, Some(65536)).contains("64 KiB: set LimitMEMLOCK=infinity"));
        assert!(fix(Step::RegisterHost, Errno::PERM, Some(0)).contains("0 KiB: set LimitMEMLOCK=infinity"));
        assert!(fix(Step::Open, Errno::PERM, Some(0)).contains("/dev/infiniband"));
        assert_eq!(fix(Step::Allocate, Errno::NOMEM, None), "", "no limit to blame");
        assert!(fix(Step::RegisterDmaBuf, Errno::PROTONOSUPPORT, None).contains("open kernel modules"));
        assert!(fix(Step::RegisterPeer, Errno::FAULT, None).contains("nvidia_peermem"));
        assert!(fix(Step::Connect, Errno::TIMEDOUT, None).contains("gid_index"));
    }
}
