//! Sends UDP with a queue pair's own addresses and source port, and hears which router it expires at. A switch that
//! hashes on those gives it the path of the queue pair's packets. It needs no privilege.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::Duration;

use libc::c_int;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};

pub const ROCE_PORT: u16 = 4791;
/// The port of `traceroute`, on which nothing listens.
pub const CLOSED_PORT: u16 = 33434;

/// All that a switch may hash on, but for the destination port.
#[derive(Clone, Debug)]
pub struct Flow {
    pub source: SocketAddr,
    pub destination: IpAddr,
    /// The interface of the queue pair's GID. The routing table alone may choose another rail.
    pub netdev: String,
    pub traffic_class: u8,
    pub flow_label: u32,
}

/// Who answered one packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Router(IpAddr),
    Destination,
}

fn set_option<T: ?Sized>(socket: &UdpSocket, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    // SAFETY: the call reads `value` within its size.
    let status = unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, name, std::ptr::from_ref(value).cast(), size_of_val(value) as _)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// What `IP_RECVERR` and `IPV6_RECVERR` deliver.
#[repr(C)]
struct ErrorMessage {
    header: libc::cmsghdr,
    error: libc::sock_extended_err,
    /// A `sockaddr_in` or a `sockaddr_in6`.
    offender: [u8; 32],
}

fn take_error(socket: &UdpSocket) -> Option<ErrorMessage> {
    // SAFETY: zeros are valid for both structures, and the call writes only `message`, within its size.
    unsafe {
        let (mut header, mut message): (libc::msghdr, ErrorMessage) = std::mem::zeroed();
        (header.msg_control, header.msg_controllen) = ((&raw mut message).cast(), size_of::<ErrorMessage>() as _);
        (libc::recvmsg(socket.as_raw_fd(), &raw mut header, libc::MSG_ERRQUEUE) >= 0).then_some(message)
    }
}

impl ErrorMessage {
    fn answer(&self) -> Option<Answer> {
        let libc::sock_extended_err { ee_origin, ee_type, ee_code, .. } = self.error;
        // The numbers are those of ICMP and ICMPv6 for "time exceeded" and "port unreachable".
        match (ee_origin, ee_type, ee_code) {
            (libc::SO_EE_ORIGIN_ICMP, 11, 0) => {
                Some(Answer::Router(<[u8; 4]>::try_from(&self.offender[4..8]).ok()?.into()))
            }
            (libc::SO_EE_ORIGIN_ICMP6, 3, 0) => {
                Some(Answer::Router(<[u8; 16]>::try_from(&self.offender[8..24]).ok()?.into()))
            }
            (libc::SO_EE_ORIGIN_ICMP, 3, 3) | (libc::SO_EE_ORIGIN_ICMP6, 1, 4) => Some(Answer::Destination),
            _ => None,
        }
    }
}

impl Flow {
    /// Sends one packet that expires after `hops` routers, and waits for an answer.
    pub fn send(&self, port: u16, hops: u8, wait: Duration) -> io::Result<Option<Answer>> {
        let family = if self.source.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = UdpSocket::from(socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?);
        // The device comes first, since Linux looks for the source address in that device's VRF.
        set_option(&socket, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, self.netdev.as_bytes())?;
        bind(&socket, &self.source)?;
        let (level, names, destination) = match self.destination {
            IpAddr::V4(_) => {
                (libc::SOL_IP, [libc::IP_RECVERR, libc::IP_TTL, libc::IP_TOS], (self.destination, port).into())
            }
            IpAddr::V6(address) => {
                set_option::<c_int>(&socket, libc::SOL_IPV6, libc::IPV6_FLOWINFO_SEND, &1)?;
                let destination = SocketAddr::V6(SocketAddrV6::new(address, port, self.flow_label.to_be(), 0));
                (libc::SOL_IPV6, [libc::IPV6_RECVERR, libc::IPV6_UNICAST_HOPS, libc::IPV6_TCLASS], destination)
            }
        };
        for (name, value) in names.into_iter().zip([1, hops, self.traffic_class]) {
            set_option::<c_int>(&socket, level, name, &value.into())?;
        }
        socket.set_read_timeout(Some(wait))?;
        socket.send_to(&[0; 32], destination)?;
        // An ICMP error ends this wait, and then lies in the socket's queue of errors.
        let _ = socket.recv(&mut [0]);
        Ok(take_error(&socket).and_then(|message| message.answer()))
    }
}
