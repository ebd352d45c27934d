//! The emulated NIC checks what a real one checks.

use std::time::Duration;

use rdmapulse::base::clock::now_ns;
use rdmapulse::base::error::ErrorKind;
use rdmapulse::rdma::emulated::Emulated;
use rdmapulse::rdma::emulated::impairments::Impairments;
use rdmapulse::rdma::needs::{MAX_INLINE, Poster, QUEUE_DEPTH, QueuePairNeeds};
use rdmapulse::rdma::nic::{Access, Memory, Nic};
use rdmapulse::rdma::request::{Payload, Request, Segment, Verb};

use crate::harness::bytes;
use crate::queue_pairs::{LANDING_BYTES, Link, MTU, STEPS, connect};

const WORD: Payload<'static> = Payload::Inline(&[7; 8]);
const END: u64 = LANDING_BYTES as u64;

fn link() -> Link {
    let link = Link::new(Poster::Driver);
    link.source.place(0, &[7; 2 * LANDING_BYTES]);
    link
}

/// To `offset` in the landing buffer.
fn write<'a>(link: &Link, offset: u64, payload: Payload<'a>) -> Request<'a> {
    Request { verb: Verb::Write, remote: link.buffers.remote.wrapping_add(offset), rkey: link.buffers.rkey, payload }
}

/// From `offset` in the source buffer.
fn registered(link: &Link, offset: u64, len: u32) -> Payload<'static> {
    Payload::Registered(Segment { iova: link.buffers.source_iova.wrapping_add(offset), len, lkey: link.buffers.lkey })
}

/// Posts them all, and returns how they ended.
fn send(link: &mut Link, writes: &[Request<'_>]) -> Vec<Result<(), ErrorKind>> {
    writes.iter().for_each(|write| link.qp.post(write).unwrap());
    (0..STEPS).for_each(|_| link.qp.step(now_ns()));
    std::iter::from_fn(|| link.qp.poll()).map(|completion| completion.map_err(|failure| failure.kind)).collect()
}

fn landed(link: &Link) -> usize {
    bytes(&link.landing).iter().filter(|&&byte| byte != 0).count()
}

#[track_caller]
fn assert_fails(kind: ErrorKind, request: impl FnOnce(&mut Link) -> Request<'static>) {
    let mut link = link();
    let request = request(&mut link);
    assert_eq!(send(&mut link, &[request]), [Err(kind)]);
    assert_eq!(landed(&link), 0, "not even a part of it");
}

#[test]
fn a_write_may_reach_the_last_byte_of_both_registrations() {
    let mut link = link();
    let whole = write(&link, 0, registered(&link, END, END as u32));
    assert_eq!(send(&mut link, &[whole]), [Ok(())]);
    assert_eq!(landed(&link), LANDING_BYTES);
}

#[test]
fn a_wrong_rkey_is_a_remote_access_error() {
    assert_fails(ErrorKind::RemoteAccess, |link| Request { rkey: link.buffers.rkey ^ 1, ..write(link, 0, WORD) });
    assert_fails(ErrorKind::RemoteAccess, |link| Request { rkey: 0, ..write(link, 0, WORD) });
}

#[test]
fn the_peers_source_buffer_cannot_be_written() {
    assert_fails(ErrorKind::RemoteAccess, |link| {
        let source = Memory::Host(link.nic.allocate(64).unwrap());
        let keys = link.peer.as_mut().unwrap().register(source, Access::Source).unwrap();
        Request { verb: Verb::Write, remote: keys.iova, rkey: keys.rkey, payload: WORD }
    });
}

#[test]
fn a_write_that_leaves_the_landing_buffer_is_a_remote_access_error() {
    for offset in [u64::MAX, END - 7, END] {
        assert_fails(ErrorKind::RemoteAccess, |link| write(link, offset, WORD));
    }
    assert_fails(ErrorKind::RemoteAccess, |link| write(link, 1, registered(link, 0, END as u32)));
    assert_fails(ErrorKind::RemoteAccess, |link| Request { remote: u64::MAX - 3, ..write(link, 0, WORD) });
}

#[test]
fn a_wrong_lkey_or_source_range_is_a_local_protection_error() {
    assert_fails(ErrorKind::LocalProtection, |link| {
        link.buffers.lkey ^= 1;
        write(link, 0, registered(link, 0, 8))
    });
    for offset in [u64::MAX, 2 * END - 7, 2 * END] {
        assert_fails(ErrorKind::LocalProtection, |link| write(link, 0, registered(link, offset, 8)));
    }
}

#[test]
fn a_write_to_a_peer_that_is_gone_runs_out_of_retries() {
    assert_fails(ErrorKind::RetryExceeded, |link| {
        link.peer = None;
        write(link, 0, WORD)
    });
}

#[test]
fn a_peer_that_goes_during_a_message_gets_no_more_of_it() {
    let mut link = link();
    link.qp.post(&write(&link, 0, registered(&link, 0, 4 * MTU))).unwrap();
    link.peer = None;
    assert_eq!(send(&mut link, &[]), [Err(ErrorKind::RetryExceeded)]);
    assert_eq!(landed(&link), MTU as usize);
}

#[test]
fn everything_after_an_error_is_flushed() {
    let mut link = link();
    let requests = [0, END, 8, END].map(|offset| write(&link, offset, WORD));
    let flushed = Err(ErrorKind::Flushed);
    assert_eq!(send(&mut link, &requests), [Ok(()), Err(ErrorKind::RemoteAccess), flushed, flushed]);
    assert_eq!(send(&mut link, &requests[2..3]), [flushed]);
    assert_eq!(landed(&link), 8);
}

#[test]
fn a_delayed_write_neither_lands_nor_completes_early() {
    let mut link = link();
    link.nic.set(&Impairments { delay: Duration::from_secs(3600), ..Impairments::default() });
    let request = write(&link, 0, WORD);
    assert_eq!((send(&mut link, &[request]), landed(&link)), (vec![], 0));
}

#[test]
fn a_full_queue_takes_no_request_until_one_is_polled() {
    let mut link = link();
    let request = write(&link, 0, WORD);
    (0..QUEUE_DEPTH).for_each(|_| link.qp.post(&request).unwrap());
    assert_eq!(link.qp.post(&request).unwrap_err().kind, ErrorKind::Device);
    assert_eq!(link.qp.poll(), Some(Ok(())));
    assert_eq!(send(&mut link, &[request]), [Ok(()); QUEUE_DEPTH as usize]);
}

#[test]
fn an_inline_message_is_limited_to_what_the_queue_pair_was_opened_for() {
    let link = link();
    let message = [7; MAX_INLINE as usize + 1];
    for (asked, limit) in [(16, 16), (1000, MAX_INLINE as usize)] {
        let mut qp = link.nic.open(&QueuePairNeeds::writes(Poster::Driver, asked)).unwrap();
        connect(&mut *qp, &link.peer.as_ref().unwrap().address()).unwrap();
        let mut post = |len| qp.post(&write(&link, 0, Payload::Inline(&message[..len]))).map_err(|fault| fault.kind);
        assert_eq!((post(limit), post(limit + 1)), (Ok(()), Err(ErrorKind::LocalLength)));
    }
}

#[test]
fn a_queue_pair_cannot_connect_to_a_peer_that_is_gone_nor_post_unconnected() {
    let mut link = link();
    let mut qp = link.nic.open(&QueuePairNeeds::writes(Poster::Driver, MAX_INLINE)).unwrap();
    let gone = link.peer.take().unwrap().address();
    assert_eq!(connect(&mut *qp, &gone).unwrap_err().kind, ErrorKind::Device);
    assert_eq!(qp.post(&write(&link, 0, WORD)).unwrap_err().kind, ErrorKind::Device);
}

#[test]
fn queue_pairs_of_one_nic_do_not_share_a_doorbell_or_inherit_one() {
    let nic = Emulated::default();
    let open = || {
        let mut qp = nic.open(&QueuePairNeeds::writes(Poster::Kernel, 0)).unwrap();
        let queues = qp.queues().unwrap();
        for word in [&queues.sq_record, &queues.cq_record, &queues.doorbell] {
            assert_eq!(bytes(word), [0; 8]);
            word.place(0, &[0xff; 8]);
        }
        qp
    };
    // More than a page of them, and then their places again.
    for _ in 0..2 {
        drop((0..50).map(|_| open()).collect::<Vec<_>>());
    }
}

#[test]
fn a_part_of_an_allocation_cannot_be_a_landing_buffer() {
    let mut link = link();
    let part = Memory::Host(link.landing.slice(64, 64));
    assert_eq!(link.qp.register(part, Access::Landing).err().map(|fault| fault.kind), Some(ErrorKind::Device));
}

#[test]
fn queues_that_outlive_their_queue_pair_keep_their_doorbell() {
    let nic = Emulated::default();
    let [old, new] = [(); 2].map(|()| nic.open(&QueuePairNeeds::writes(Poster::Kernel, 0)).unwrap().queues().unwrap());
    assert_ne!(old.doorbell.address(), new.doorbell.address());
}
