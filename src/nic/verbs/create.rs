//! Creates the queue pair itself, through libmlx5 where it needs one of that driver's options.
#![allow(unsafe_code)]

use rustix::io::Errno;

use super::errors::{Step, last_errno};
use super::resources::Resources;
use super::sys;
use crate::fault::{ErrorKind, Result};
use crate::nic::{Needs, Poster};

/// An RC queue pair on the domain and completion queues of `parts`, with room for `receives`.
pub(super) fn queue_pair(parts: &Resources, needs: &Needs, receives: u32) -> Result<*mut sys::ibv_qp> {
    let context = &parts.context;
    let failed = |errno| Step::CreateQp.failed_with(&context.device, errno);
    let unsupported =
        |why: &str| ErrorKind::Unsupported.because(format!("{} has no out-of-order placement: {why}", context.device));
    let attributes = || attributes(parts, needs, receives);
    let flags = mlx5_flags(needs);
    let Some(mlx5) = (flags != 0).then(|| context.mlx5()).flatten() else {
        if needs.out_of_order {
            return Err(unsupported("it is not a ConnectX or BlueField"));
        }
        // SAFETY: the domain and the completion queues are live.
        return or_errno(unsafe { (context.verbs.ibv_create_qp)(parts.pd, &mut attributes()) }).map_err(failed);
    };

    let create = |create_flags| {
        let sys::ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all } = attributes();
        let mut extended = sys::ibv_qp_init_attr_ex {
            qp_context,
            send_cq,
            recv_cq,
            srq,
            cap,
            qp_type,
            sq_sig_all,
            comp_mask: sys::IBV_QP_INIT_ATTR_PD,
            pd: parts.pd as usize,
            ..Default::default()
        };
        let comp_mask = sys::MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
        let mut options = sys::mlx5dv_qp_init_attr { comp_mask, create_flags, ..Default::default() };
        // SAFETY: the context is libmlx5's, and the domain and the completion queues are live.
        or_errno(unsafe { (mlx5.mlx5dv_create_qp)(context.raw, &mut extended, &mut options) })
    };
    match create(flags) {
        Err(errno) if needs.out_of_order && errno == Errno::OPNOTSUPP.raw_os_error() => {
            Err(unsupported("the NIC, its firmware or the mlx5_ib module lacks MLX5DV_QP_CREATE_OOO_DP"))
        }
        // An unknown flag and an impossible size give the same error. Leaving the flag out tells which.
        Err(errno) if needs.out_of_order && errno == Errno::INVAL.raw_os_error() => {
            let plain = create(flags & !sys::MLX5DV_QP_CREATE_OOO_DP).map_err(failed)?;
            // SAFETY: just created, and known to nobody else.
            unsafe { (context.verbs.ibv_destroy_qp)(plain) };
            Err(unsupported("libmlx5 refuses MLX5DV_QP_CREATE_OOO_DP; update rdma-core"))
        }
        created => created.map_err(failed),
    }
}

fn or_errno(qp: *mut sys::ibv_qp) -> std::result::Result<*mut sys::ibv_qp, i32> {
    if qp.is_null() { Err(last_errno()) } else { Ok(qp) }
}

fn attributes(parts: &Resources, needs: &Needs, receives: u32) -> sys::ibv_qp_init_attr {
    sys::ibv_qp_init_attr {
        send_cq: parts.send_cq as usize,
        // Verbs wants one even where nothing is received.
        recv_cq: if parts.receive_cq.is_null() { parts.send_cq } else { parts.receive_cq } as usize,
        cap: sys::ibv_qp_cap {
            max_send_wr: needs.depth(),
            max_recv_wr: receives,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: needs.inline,
        },
        qp_type: sys::IBV_QPT_RC,
        // This also keeps the results of READs and atomics out of CQEs, where the kernel would
        // not look: mlx5_ib puts them there only if every request is signalled, or if asked to.
        sq_sig_all: 0,
        ..Default::default()
    }
}

/// A ConnectX delivers a short SEND inside its CQE, and whoever polls copies it to the buffer.
/// The kernel can do that in GPU memory, but libmlx5 would crash.
fn mlx5_flags(needs: &Needs) -> u32 {
    let must_not_copy = needs.gpu_memory && needs.poster == Poster::Driver;
    let scatter = if must_not_copy { sys::MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE } else { 0 };
    scatter | if needs.out_of_order { sys::MLX5DV_QP_CREATE_OOO_DP } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_never_copies_into_gpu_memory() {
        let flags = |poster, gpu_memory, out_of_order| {
            mlx5_flags(&Needs { gpu_memory, out_of_order, ..Needs::writes(poster, 0) })
        };
        let (no_scatter, any_order) = (sys::MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE, sys::MLX5DV_QP_CREATE_OOO_DP);
        assert_eq!(flags(Poster::Driver, false, false), 0);
        assert_eq!(flags(Poster::Driver, true, false), no_scatter);
        assert_eq!(flags(Poster::Driver, true, true), no_scatter | any_order);
        assert_eq!(flags(Poster::Kernel, true, true), any_order);
    }
}
