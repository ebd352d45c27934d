//! A queue pair whose queues are in memory of the caller's choice, which for a GPU's kernel is
//! that GPU's own. Verbs cannot make one, so it is made by firmware commands, through DEVX.
#![allow(unsafe_code)]

mod commands;
mod objects;

use std::sync::{Arc, Mutex, Weak};

use commands::{ChosenByLinux, Connection, NewCq, NewQp, Record};
use objects::{Device, Object, Uar, Umem};

use super::connection::{LocalSettings, address_vector};
use super::context::Context;
use super::domain::Domain;
use super::errors::Step;
use super::ordering::{self, QpHandle};
use super::queue_pair::VerbsQp;
use super::resources::Resources;
use super::sys;
use crate::base::error::{ErrorKind, Fault, Result};
use crate::base::sync::lock;
use crate::rdma::completion::{Completion, Failure};
use crate::rdma::memory::Span;
use crate::rdma::mlx5::layout::{CqLayout, QueueLayout};
use crate::rdma::mlx5::queues::Queues;
use crate::rdma::needs::QueuePairNeeds;
use crate::rdma::nic::{Access, Address, Keys, Memory, QueuePair};
use crate::rdma::ordering::NicOrdering;
use crate::rdma::request::{Received, Request, Segment};
use crate::rdma::route::{Path, Route};

/// What the DEVX queue pairs of one port have in common.
#[derive(Default)]
pub(super) struct Shared {
    /// Doorbell registers come from a small pool that jobs use too, so a port takes only one.
    uar: Mutex<Weak<Uar>>,
    /// Why the firmware has refused a path that it took through verbs.
    pub(super) refusal: Mutex<Option<Fault>>,
}

impl Shared {
    fn uar(&self, device: &Device) -> Result<Arc<Uar>> {
        let mut shared = lock(&self.uar);
        let uar = shared.upgrade().map_or_else(|| Uar::new(device).map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&uar);
        Ok(uar)
    }
}

/// The objects of one queue pair. They are dropped in this order, so that each goes before what it uses.
struct Parts {
    qp: Object,
    _send_cq: CompletionQueue,
    _receive_cq: Option<CompletionQueue>,
    _work_queues: Umem,
    uar: Arc<Uar>,
    domain: Domain,
}

// SAFETY: libmlx5 lets any thread use its objects.
unsafe impl Send for Parts {}
// SAFETY: as above; it does its own locking.
unsafe impl Sync for Parts {}

struct CompletionQueue {
    cq: Object,
    _ring: Umem,
}

impl Parts {
    fn new(device: &Device, shared: &Shared, needs: &QueuePairNeeds, memory: &Memory) -> Result<Self> {
        let layout = QueueLayout::of(needs);
        let domain = Domain::new(device.context.clone(), needs)?;
        let (eqn, uar) = (device.event_queue()?, shared.uar(device)?);
        let work_queues = Umem::new(device, memory, layout.work_queues())?;
        let record = |offset: usize| Record { umem: work_queues.id, offset: offset as u32 };
        let create_cq = |place: &CqLayout| -> Result<_> {
            let ring = Umem::new(device, memory, place.pages())?;
            let new =
                NewCq { entries: place.entries, umem: ring.id, record: record(place.record), uar_page: uar.page, eqn };
            Ok(CompletionQueue {
                cq: Object::create(device, Step::CreateDevxCq, &commands::create_cq(&new))?,
                _ring: ring,
            })
        };
        let send_cq = create_cq(&layout.send_cq)?;
        let receive_cq = layout.receive_cq.as_ref().map(create_cq).transpose()?;
        let new = NewQp {
            pdn: domain_number(&domain)?,
            uar_page: uar.page,
            umem: work_queues.id,
            record: record(layout.record),
            sq_blocks: layout.sq_blocks,
            send_cqn: send_cq.cq.number,
            receives: receive_cq.as_ref().map(|queue| (layout.receives, queue.cq.number)),
        };
        let qp = Object::create(device, Step::CreateDevxQp, &commands::create_qp(&new))?;
        Ok(Self { qp, _send_cq: send_cq, _receive_cq: receive_cq, _work_queues: work_queues, uar, domain })
    }
}

/// The number by which the firmware knows a protection domain.
fn domain_number(domain: &Domain) -> Result<u32> {
    let mut pd = sys::mlx5dv_pd::default();
    let objects = sys::mlx5dv_obj { pd_in: domain.pd as usize, pd_out: (&raw mut pd) as usize, ..Default::default() };
    // SAFETY: the domain is live and libmlx5's, and the output is zeroed.
    unsafe { domain.context.describe(objects, sys::MLX5DV_OBJ_PD) }.map(|()| pd.pdn)
}

/// The MAC address of the next hop. Linux resolves it for an address handle as it does for a verbs queue pair.
fn next_hop(domain: &Domain, mut vector: sys::ibv_ah_attr) -> Result<[u8; 6]> {
    let context = &domain.context;
    let mut ah = sys::mlx5dv_ah::default();
    // SAFETY: the domain is live and libmlx5's, and the handle's address vector is read before it is destroyed.
    unsafe {
        let handle = context.created(Step::Connect, (context.verbs.ibv_create_ah)(domain.pd, &mut vector))?;
        let objects = sys::mlx5dv_obj { ah_in: handle as usize, ah_out: (&raw mut ah) as usize, ..Default::default() };
        let mac = context.describe(objects, sys::MLX5DV_OBJ_AH).map(|()| (*(ah.av as *const sys::mlx5_wqe_av)).rmac);
        (context.verbs.ibv_destroy_ah)(handle);
        mac
    }
}

pub(super) struct DevxQp {
    parts: Arc<Parts>,
    shared: Arc<Shared>,
    local: LocalSettings,
    needs: QueuePairNeeds,
    /// Known once connected.
    service_level: Option<u8>,
}

impl DevxQp {
    /// `memory` holds what [`QueueLayout::contents`] gave for `needs`.
    pub(super) fn new(
        context: Arc<Context>,
        shared: Arc<Shared>,
        port: u8,
        needs: &QueuePairNeeds,
        memory: &Memory,
    ) -> Result<Self> {
        if let Some(refusal) = lock(&shared.refusal).clone() {
            return Err(refusal);
        }
        let device = Device::new(context)?;
        let local = LocalSettings::new(&device.context, port, needs)?;
        if needs.out_of_order {
            // Creating a verbs queue pair makes the driver say whether this NIC supports out-of-order placement.
            Resources::new(device.context.clone(), needs)?;
        }
        let parts = Arc::new(Parts::new(&device, &shared, needs, memory)?);
        Ok(Self { parts, shared, local, needs: *needs, service_level: None })
    }

    /// The doorbell register. The span keeps the queue pair alive.
    pub(super) fn doorbell(&self) -> Span {
        // SAFETY: libmlx5 keeps the register mapped until it is freed with the parts.
        unsafe { Span::foreign(self.parts.uar.register, 8, self.parts.clone()) }
    }
}

fn no_driver_access<T>() -> Result<T> {
    Err(ErrorKind::Device.because("the driver cannot reach queues that its caller has placed"))
}

impl QueuePair for DevxQp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        self.parts.domain.register(memory, access)
    }

    fn address(&self) -> Address {
        Address { qpn: self.parts.qp.number, psn: self.local.psn, emulated: None }
    }

    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()> {
        let (Parts { qp, domain, .. }, local) = (&*self.parts, self.local);
        let on_ethernet = domain.context.query_port(local.port)?.link_layer == sys::IBV_LINK_LAYER_ETHERNET;
        let mac = on_ethernet.then(|| next_hop(domain, address_vector(local.port, route, path))).transpose()?;
        // A verbs queue pair that never sends shows what Linux would choose for this path.
        let mut reference = VerbsQp::new(domain.context.clone(), local.port, &self.needs)?;
        reference.connect(peer, route, path)?;
        let chosen = reference.query().map(|reply| ChosenByLinux::of(&reply)).unwrap_or_default();
        let connection = Connection { qpn: qp.number, local, needs: &self.needs, peer, route, path, mac, chosen };
        if let Err(fault) = connection.commands().iter().try_for_each(|command| qp.modify(command)) {
            let refusal = fault.prefixed("DEVX fails on a path that verbs connects");
            *lock(&self.shared.refusal) = Some(refusal.clone());
            return Err(refusal);
        }
        self.service_level = Some(path.service_level);
        Ok(())
    }

    fn ordering(&self) -> NicOrdering {
        let Parts { qp, domain, .. } = &*self.parts;
        ordering::ask(&domain.context, QpHandle::Devx(qp.raw), qp.number, self.local.port, self.service_level)
    }

    fn stage(&mut self, _: usize, _: &Request<'_>) -> Result<()> {
        no_driver_access()
    }

    fn ring(&mut self, _: usize) -> Result<()> {
        no_driver_access()
    }

    fn poll(&mut self) -> Option<Completion> {
        None
    }

    fn post_receive(&mut self, _: u32, _: Segment) -> Result<()> {
        no_driver_access()
    }

    fn poll_receive(&mut self) -> Option<std::result::Result<Received, Failure>> {
        None
    }

    fn queues(&mut self) -> Result<Queues> {
        no_driver_access()
    }
}
