//! Which local port is on the same rail as a peer's. It goes by what the ports are, never by their order.

use crate::base::error::{ErrorKind, Fault, Refusal, Result};
use crate::base::names::PortName;
use crate::rdma::route::{Path, PortInfo, affinity, agree};

/// A local port.
pub struct Candidate {
    pub name: PortName,
    /// Its name in `rdma.rails`.
    pub rail: Option<String>,
    /// The port's description now, or else the last one that could be read.
    pub seen: Option<PortInfo>,
    /// Why it cannot be used now. It is still chosen, since another rail's answer would hide that.
    pub fault: Option<Fault>,
}

/// The candidate that is to answer.
pub struct Chosen {
    pub index: usize,
    pub port: PortInfo,
    /// Whether neither a rail's name, nor a subnet, nor a device's name says that it is on that rail.
    pub is_guess: bool,
}

/// A device's name up to its first digit.
fn scheme(port: &PortName) -> &str {
    port.device.split(|letter: char| letter.is_ascii_digit()).next().unwrap_or_default()
}

/// Picks the port on the same rail as `theirs`. It goes by rail name, or else by subnet, device name and address.
pub fn choose(ports: &[Candidate], theirs: &PortInfo, rail: Option<&str>, path: &Path) -> Result<Chosen> {
    let no_such_port = |why: String| Refusal::NoSuchPort.because(why);
    let rail = rail.filter(|_| ports.iter().any(|port| port.rail.is_some()));
    let lack = match rail {
        Some(rail) => no_such_port(format!("it has no port on rail {rail:?}")),
        None => ErrorKind::Device.because("it has no RDMA port; run `rdmapulse doctor` there"),
    };
    let (mut ranked, mut objections) = (Vec::new(), Vec::new());
    for (index, port) in ports.iter().enumerate().filter(|(_, port)| rail.is_none() || port.rail.as_deref() == rail) {
        match port.seen.as_ref().map(|ours| agree(theirs, ours, path).map(|_| affinity(ours, theirs))) {
            Some(Ok(rank)) => ranked.push((rank, index)),
            Some(Err(fault)) => objections.push(fault),
            None => ranked.push(((false, port.name == theirs.name, 0), index)),
        }
    }
    // A port that is on the rail and cannot be used says more than one that is on another.
    let refusal = objections.into_iter().max_by_key(|fault| fault.refusal.is_none()).unwrap_or(lack);
    let in_subnet = ranked.iter().filter(|((subnet, ..), _)| *subnet).count();
    let is_unseen_namesake = |port: &Candidate| port.seen.is_none() && port.name == theirs.name;
    for ((subnet, _, prefix), index) in &mut ranked {
        // Where all rails share a subnet, neither it nor the address tells them apart.
        if in_subnet > 1 {
            (*subnet, *prefix) = (*subnet || is_unseen_namesake(&ports[*index]), 0);
        }
    }
    ranked.sort_unstable();
    let ((subnet, name, _), index) = match ranked[..] {
        [] => return Err(refusal),
        [.., (second, _), (best, _)] if second == best => {
            let names: Vec<_> = ranked.iter().map(|(_, index)| ports[*index].name.to_string()).collect();
            let why = format!(
                "no subnet or name tells which of {} is on the rail of {}; set rdma.rails at both ends, or name one device",
                names.join(", "),
                theirs.name
            );
            // Names of another scheme, such as ibp24s0 beside mlx5_0, do not show that a port is missing.
            let is_comparable = ranked.iter().all(|(_, index)| scheme(&ports[*index].name) == scheme(&theirs.name));
            return Err(if best.0 || rail.is_some() || !is_comparable {
                ErrorKind::Handshake.because(why)
            } else {
                no_such_port(why)
            });
        }
        [.., best] => best,
    };
    let Candidate { seen, fault, .. } = &ports[index];
    if let Some(fault) = fault {
        return Err(fault.clone());
    }
    Ok(Chosen { index, port: seen.clone().ok_or(refusal)?, is_guess: rail.is_none() && !subnet && !name })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Rdma;
    use crate::host::gid::Gid;
    use crate::measure::method::Fabric;

    fn info(device: &str, address: &str) -> PortInfo {
        let gids = vec![Gid { index: 0, address: format!("::ffff:{address}").parse().unwrap(), v2: true }];
        let name = PortName { device: device.into(), port: 1 };
        PortInfo {
            name,
            fabric: Fabric::Roce,
            mtu: 4096,
            lid: 0,
            needs_grh: false,
            gids,
            pkeys: vec![0xffff],
            forced_traffic_class: None,
        }
    }

    /// Each port is `device address [rail]`. One with a `!` is down, and one with no address has never been up.
    fn chosen(ports: &[&str], theirs: &str, rail: Option<&str>) -> String {
        let candidate = |text: &&str| {
            let words: Vec<_> = text.trim_start_matches('!').split(' ').collect();
            Candidate {
                name: info(words[0], "0.0.0.0").name,
                rail: words.get(2).map(|rail| rail.to_string()),
                seen: words.get(1).map(|address| info(words[0], address)),
                fault: text.starts_with('!').then(|| ErrorKind::Device.because(format!("{} is down", words[0]))),
            }
        };
        let (device, address) = theirs.split_once(' ').unwrap();
        let pick = |ports: Vec<Candidate>| {
            let index = choose(&ports, &info(device, address), rail, &Rdma::default().path(0));
            index.map_or_else(|fault| fault.message, |chosen| chosen.port.name.device)
        };
        let (forwards, backwards) =
            (pick(ports.iter().map(candidate).collect()), pick(ports.iter().rev().map(candidate).collect()));
        assert!(forwards == backwards || forwards.contains("tells which"), "{forwards} or {backwards}");
        forwards
    }

    #[test]
    fn a_rail_name_beats_the_subnet_and_the_subnet_the_device_name() {
        let ports = ["a 192.0.2.2 left", "b 198.51.100.2 right"];
        assert_eq!(chosen(&ports, "a 192.0.2.1", Some("right")), "b");
        assert_eq!(chosen(&ports, "a 198.51.100.1", None), "b");
        assert_eq!(chosen(&ports, "a 203.0.113.1", None), "a");
        assert_eq!(chosen(&ports, "c 198.51.7.1", None), "b", "routed rails have the nearest addresses");
        assert!(chosen(&ports, "a 192.0.2.1", Some("middle")).contains("no port on rail \"middle\""));
    }

    #[test]
    fn no_other_rail_answers_for_one_that_is_down() {
        assert_eq!(chosen(&["a 192.0.2.2", "!b 198.51.100.2"], "c 198.51.100.1", None), "b is down");
        assert_eq!(chosen(&["a 192.0.2.2", "!b 192.0.2.3"], "b 192.0.2.1", None), "b is down");
        assert_eq!(chosen(&["a 192.0.2.2", "c 192.0.2.3", "!b"], "b 192.0.2.1", None), "b is down");
        assert_eq!(chosen(&["a 10.2.0.2", "!b"], "b 10.3.0.1", None), "b is down");
        assert_eq!(chosen(&["a 192.0.2.2", "!b"], "b 192.0.2.1", None), "a");
    }

    #[test]
    fn rails_that_nothing_tells_apart_are_not_guessed() {
        assert!(chosen(&["a 192.0.2.2", "b 192.0.2.200"], "c 192.0.2.1", None).contains("set rdma.rails"));
        assert_eq!(chosen(&["a 203.0.113.2"], "c 192.0.2.1", None), "a");
    }

    #[test]
    fn a_port_that_only_chance_puts_on_the_rail_is_a_guess_and_several_such_are_no_port() {
        let choice = |ports: &[PortInfo]| {
            let candidate = |port: &PortInfo| Candidate {
                name: port.name.clone(),
                rail: None,
                seen: Some(port.clone()),
                fault: None,
            };
            let candidates = Vec::from_iter(ports.iter().map(candidate));
            let chosen = choose(&candidates, &info("mlx5_9", "192.0.2.1"), None, &Rdma::default().path(0));
            chosen.map(|chosen| chosen.is_guess).map_err(|fault| fault.refusal)
        };
        assert_eq!(choice(&[info("a", "192.0.2.2")]), Ok(false));
        assert_eq!(choice(&[info("mlx5_9", "10.0.0.2")]), Ok(false));
        assert_eq!(choice(&[info("a", "10.0.0.2")]), Ok(true));
        assert_eq!(choice(&[info("mlx5_0", "10.0.0.2"), info("mlx5_1", "10.0.1.2")]), Err(Some(Refusal::NoSuchPort)));
        assert_eq!(choice(&[info("ibp1s0", "10.0.0.2"), info("ibp2s0", "10.0.1.2")]), Err(None));
        assert_eq!(choice(&[info("a", "192.0.2.2"), info("b", "192.0.2.3")]), Err(None));
        let infiniband = PortInfo { fabric: Fabric::Infiniband, ..info("a", "10.0.0.2") };
        let roce_v1 = PortInfo { gids: Vec::new(), ..info("b", "10.0.0.2") };
        assert_eq!(choice(std::slice::from_ref(&infiniband)), Err(Some(Refusal::NoSuchPort)));
        assert_eq!(choice(&[roce_v1, infiniband]), Err(None));
    }
}
