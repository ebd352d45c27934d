//! Asks a NIC about its own ordering. Whatever fails gives `unknown`, with the reason.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;

use super::context::Context;
use super::firmware::{self, Command};
use super::resources::Resources;
use super::sys::{self, Mlx5};
use crate::nic::ordering::{Claim, NicOrdering, Switch};

/// A state with its detail, or why there is none.
type Answer = Result<(Switch, String), String>;

/// `service_level` is that of the connection, if there is one yet.
pub(super) fn ask(resources: &Resources, port: u8, service_level: Option<u8>) -> NicOrdering {
    let claim = |method: &str, ask: &dyn Fn(u8) -> Answer| {
        let answer = service_level.map_or_else(|| Err("the queue pair is not connected".into()), ask);
        let (state, detail) = answer.unwrap_or_else(|why| (Switch::Unknown, why));
        Claim { state, method: method.into(), detail }
    };
    NicOrdering {
        service_level_out_of_order: claim("QUERY_HCA_VPORT_CONTEXT", &|level| mask(&resources.context, port, level)),
        queue_pair_out_of_order: claim("QUERY_QP", &|_| mode(resources)),
        data_in_order: claim("ibv_query_qp_data_in_order", &|_| data_in_order(resources)),
    }
}

fn mask(context: &Context, port: u8, level: u8) -> Answer {
    if context.query_port(port).map_err(|fault| fault.message)?.link_layer == sys::IBV_LINK_LAYER_ETHERNET {
        return Err("only InfiniBand has the mask".into());
    }
    if !firmware::has_service_level_mask(&general(context, firmware::query_capabilities())?) {
        return Err("the firmware does not report the mask".into());
    }
    Ok(firmware::service_level(&general(context, firmware::query_port(port))?, level))
}

fn mode(resources: &Resources) -> Answer {
    let query = mlx5(&resources.context)?.mlx5dv_devx_qp_query.ok_or("libmlx5 has no DEVX")?;
    let (command, mut reply) = (firmware::query_queue_pair(resources.qpn()), [0; firmware::QUEUE_PAIR_BYTES]);
    // SAFETY: the queue pair is live and libmlx5's, and each buffer is as long as is said.
    answered(unsafe { query(resources.qp, command.as_ptr(), command.len(), reply.as_mut_ptr(), reply.len()) })?;
    Ok(firmware::mode(&reply))
}

/// Asks of the WRITEs that arrive at this end. Flags of 0 are all that every version takes.
fn data_in_order(resources: &Resources) -> Answer {
    let query = resources.context.verbs.ibv_query_qp_data_in_order.ok_or("it needs rdma-core 36 or later")?;
    // SAFETY: the queue pair is live.
    match unsafe { query(resources.qp, sys::IBV_WR_RDMA_WRITE, 0) } {
        1 => Ok((Switch::On, "each WRITE as a whole, for a CPU that reads it".into())),
        other => Err(format!("{other}, which is also the answer of a driver that cannot tell")),
    }
}

/// The reply to a command that concerns no object.
fn general<const N: usize>(context: &Context, command: Command) -> Result<[u8; N], String> {
    let run = mlx5(context)?.mlx5dv_devx_general_cmd.ok_or("libmlx5 has no DEVX")?;
    let mut reply = [0; N];
    // SAFETY: the context is open and libmlx5's, and each buffer is as long as is said.
    answered(unsafe { run(context.raw, command.as_ptr(), command.len(), reply.as_mut_ptr(), N) })?;
    Ok(reply)
}

fn mlx5(context: &Context) -> Result<&'static Mlx5, String> {
    context.mlx5().ok_or_else(|| "not a ConnectX or BlueField".into())
}

/// A refusal by the firmware comes back as an errno too.
fn answered(errno: c_int) -> Result<(), String> {
    match errno {
        0 => Ok(()),
        _ => Err(format!("DEVX failed: {}", io::Error::from_raw_os_error(errno.saturating_abs()))),
    }
}
