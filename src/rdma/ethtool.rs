//! Reads the statistics of a network interface, as `ethtool -S` does. It needs no privilege.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

/// These five are from `linux/ethtool.h`.
const GET_STRINGS: u32 = 0x1b;
const GET_STATS: u32 = 0x1d;
const GET_STRING_SET_INFO: u32 = 0x37;
const STATS_SET: u32 = 1;
const NAME_BYTES: usize = 32;

/// Sends the request that begins with the words of `header`, and returns the `length` bytes that follow those.
///
/// The kernel may write more than was asked for, if the interface has just gained queues. So the buffer is followed by a page
/// that it cannot write to, and such a request fails.
fn ask(netdev: &str, header: &[u32], length: usize) -> io::Result<Vec<u8>> {
    // SAFETY: an `ifreq` is plain data, for which zeros are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    if netdev.len() >= request.ifr_name.len() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    request.ifr_name.iter_mut().zip(netdev.bytes()).for_each(|(own, byte)| *own = byte as libc::c_char);
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let (page, header_bytes) = (rustix::param::page_size(), size_of_val(header));
    let usable = (header_bytes + length).next_multiple_of(page);
    // SAFETY: it makes a new mapping, at an address of the kernel's choice.
    let buffer = unsafe { mmap_anonymous(std::ptr::null_mut(), usable + page, ProtFlags::empty(), MapFlags::PRIVATE)? };
    request.ifr_ifru.ifru_data = buffer.cast();
    // SAFETY: only this function knows the mapping. Its first `usable` bytes hold the header and the answer, and the kernel
    // cannot write beyond them.
    let answer = unsafe {
        mprotect(buffer, usable, MprotectFlags::READ | MprotectFlags::WRITE).map_err(io::Error::from).and_then(|()| {
            buffer.cast::<u32>().copy_from(header.as_ptr(), header.len());
            if libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL, &mut request) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(std::slice::from_raw_parts(buffer.cast::<u8>().add(header_bytes), length).to_vec())
        })
    };
    // SAFETY: the answer has been copied, so nothing refers to the mapping.
    unsafe { munmap(buffer, usable + page)? };
    answer
}

fn count_statistics(netdev: &str) -> io::Result<u32> {
    let [first, second] = [0, 4].map(|at| {
        let mask = (1u64 << STATS_SET).to_ne_bytes();
        u32::from_ne_bytes([mask[at], mask[at + 1], mask[at + 2], mask[at + 3]])
    });
    let answer = ask(netdev, &[GET_STRING_SET_INFO, 0, first, second], size_of::<u32>())?;
    Ok(u32::from_ne_bytes([answer[0], answer[1], answer[2], answer[3]]))
}

/// The statistics of `netdev` whose names are wanted.
pub fn statistics(netdev: &str, is_wanted: impl Fn(&str) -> bool) -> io::Result<BTreeMap<String, u64>> {
    let count = count_statistics(netdev)?;
    let names = ask(netdev, &[GET_STRINGS, STATS_SET, count], count as usize * NAME_BYTES)?;
    let values = ask(netdev, &[GET_STATS, count], count as usize * size_of::<u64>())?;
    if count_statistics(netdev)? != count {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let named = |(name, value): (&[u8], &[u8])| {
        let name = std::str::from_utf8(name).ok()?.trim_end_matches('\0');
        is_wanted(name).then_some(())?;
        Some((name.into(), u64::from_ne_bytes(value.try_into().ok()?)))
    };
    Ok(names.chunks(NAME_BYTES).zip(values.chunks(size_of::<u64>())).filter_map(named).collect())
}

/// Whether mlx5 counts pause frames under this name. It lists those of a priority only while that has flow control.
pub fn counts_pause_frames(name: &str) -> bool {
    let middle = name.strip_prefix("rx_").or(name.strip_prefix("tx_")).and_then(|rest| rest.strip_suffix("_pause"));
    middle.is_some_and(|middle| middle == "global" || middle.starts_with("prio"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pause_frames_are_counted_once_and_their_durations_are_not() {
        assert!(["rx_prio3_pause", "tx_prio0_pause", "tx_global_pause"].into_iter().all(counts_pause_frames));
        let others = ["rx_prio3_pause_duration", "rx_prio3_pause_transition", "rx_pause_ctrl_phy", "rx_prio3_packets"];
        assert!(!others.into_iter().any(counts_pause_frames));
    }
}
