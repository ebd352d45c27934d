//! Zones from Slurm's `topology.conf`: each leaf switch or block is a zone.

use std::collections::BTreeMap;

use crate::base::files;
use crate::base::host_ranges::{MAX_HOSTS, expand};
use crate::base::names::check_name;

/// The lines with their numbers, and with those that end in a backslash joined to the next.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut continues) = (Vec::<(usize, String)>::new(), false);
    for (number, line) in files::entries(text) {
        match lines.last_mut().filter(|_| continues) {
            Some((_, earlier)) => earlier.push_str(line.trim_end_matches('\\')),
            None => lines.push((number, line.trim_end_matches('\\').into())),
        }
        continues = line.ends_with('\\');
    }
    lines
}

/// The zone that a line names, and its hosts. A switch of switches has none.
fn parse_line(line: &str) -> Result<Option<(String, Vec<String>)>, String> {
    let tight = Vec::from_iter(line.split('=').map(str::trim)).join("=");
    let (mut zone, mut hosts) = (None, None);
    for word in tight.split_whitespace() {
        let bad = || {
            format!(
                "{word:?} is not KEY=VALUE; give a topology.conf without Include lines, as `scontrol show topology` prints it"
            )
        };
        let (key, value) = word.split_once('=').ok_or_else(bad)?;
        match (key.to_ascii_lowercase().as_str(), value.trim_matches('"')) {
            ("switchname" | "blockname", name) => zone = Some(name.to_owned()),
            ("nodes", list) => hosts = Some(expand(list)?),
            // `scontrol` lists every node below a switch, at each level.
            ("switches", _) => return Ok(None),
            _ => {}
        }
    }
    match (zone, hosts) {
        (Some(zone), Some(hosts)) => check_name("a switch's name", &zone).map(|()| Some((zone, hosts))),
        (None, Some(_)) => Err("it has Nodes, but no SwitchName or BlockName".into()),
        (_, None) => Ok(None),
    }
}

/// The zone of each host. One that is under several switches, as on a fabric of rails, takes the first.
pub(super) fn zones(text: &str) -> Result<BTreeMap<String, String>, String> {
    let mut zones = BTreeMap::new();
    for (number, line) in joined_lines(text) {
        let Some((zone, hosts)) = parse_line(&line).map_err(|why| format!("line {number}: {why}"))? else { continue };
        for host in hosts {
            zones.entry(host.to_lowercase()).or_insert_with(|| zone.clone());
        }
        if zones.len() > MAX_HOSTS {
            return Err(format!("it lists more than {MAX_HOSTS} hosts"));
        }
    }
    if zones.is_empty() {
        Err("it has no line like \"SwitchName=leaf1 Nodes=gpu-[001-032]\"".into())
    } else {
        Ok(zones)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_and_blocks_are_zones_however_the_file_is_typed() {
        let clean =
            zones("SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3\nSwitchName=top Switches=s[0-1]").unwrap();
        assert_eq!(Vec::from_iter(clean.values()), ["s0", "s0", "s1"]);
        for text in [
            "# racks\r\nswitchname = s0  nodes = N1,\\\r\n  n2 LinkSpeed=900 # first\r\nSWITCHNAME=s1\tNODES=\"n[2-3]\"\r\n",
            "BlockName=s0 Nodes=n[1-2]\nBlockName=s1 Nodes=n3\nBlockSizes=2",
            "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=s[0-1]\nSwitchName=s0 Level=0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3",
        ] {
            assert_eq!(zones(text), Ok(clean.clone()), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_names_its_line() {
        for (text, expected) in [
            ("\nInclude more.conf", "line 2: \"Include\" is not KEY=VALUE"),
            ("SwitchName=s0 Nodes=n[1-", "line 1"),
            ("Nodes=n1", "no SwitchName"),
            ("# nothing", "no line like"),
        ] {
            assert!(zones(text).unwrap_err().contains(expected), "{text}");
        }
    }
}
