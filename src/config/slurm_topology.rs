//! Zones from Slurm's `topology.conf`, its `topology.yaml`, or what `scontrol show topology` prints. Each leaf switch or
//! block is a zone.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::base::files;
use crate::base::host_ranges::{MAX_HOSTS, expand};
use crate::base::names::check_name;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_INCLUDE_DEPTH: usize = 4;

/// A leaf switch or a block.
struct Zone {
    name: String,
    hosts: Vec<String>,
}

impl Zone {
    fn new(name: String, hosts: Vec<String>) -> Result<Self, String> {
        check_name("a switch's name", &name).map(|()| Self { name, hosts })
    }
}

/// The zone of each host.
#[derive(Default)]
struct Zones {
    of_hosts: BTreeMap<String, String>,
}

/// One entry of a `topology.yaml`.
#[derive(Deserialize)]
struct Topology {
    #[serde(default)]
    cluster_default: bool,
    #[serde(alias = "block")]
    tree: Option<Groups>,
}

#[derive(Deserialize)]
struct Groups {
    #[serde(alias = "blocks")]
    switches: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(alias = "block")]
    switch: String,
    nodes: Option<String>,
}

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
fn parse_line(line: &str) -> Result<Option<Zone>, String> {
    let tight = Vec::from_iter(line.split('=').map(str::trim)).join("=");
    let (mut zone, mut hosts) = (None, None);
    for word in tight.split_whitespace() {
        let bad = || {
            format!(
                "{word:?} is not KEY=VALUE; give a topology.conf, a topology.yaml, or what `scontrol show topology` prints"
            )
        };
        let (key, value) = word.split_once('=').ok_or_else(bad)?;
        match (key.to_ascii_lowercase().as_str(), value.trim_matches('"')) {
            ("switchname" | "blockname", name) => zone = Some(name.to_owned()),
            ("nodes", list) => hosts = Some(expand(list)?),
            // `scontrol` also lists every node below a higher switch, and those of each group of blocks.
            ("switches" | "aggregatedblock", _) => return Ok(None),
            _ => {}
        }
    }
    match (zone, hosts) {
        (Some(zone), Some(hosts)) => Zone::new(zone, hosts).map(Some),
        (None, Some(_)) => Err("it has Nodes, but no SwitchName or BlockName".into()),
        (_, None) => Ok(None),
    }
}

impl Zones {
    /// A host that is under several switches, as on a fabric of rails, takes the first.
    fn add(&mut self, Zone { name, hosts }: Zone) -> Result<(), String> {
        for host in hosts {
            self.of_hosts.entry(host.to_lowercase()).or_insert_with(|| name.clone());
        }
        if self.of_hosts.len() > MAX_HOSTS { Err(format!("it lists more than {MAX_HOSTS} hosts")) } else { Ok(()) }
    }

    /// Takes the cluster's default topology. If that has no switches or blocks, it takes the first that has.
    fn add_yaml(&mut self, text: &str) -> Result<(), String> {
        let mut topologies: Vec<Topology> = serde_yaml_ng::from_str(text).map_err(|error| error.to_string())?;
        topologies.sort_by_key(|topology| !topology.cluster_default);
        let groups = topologies.into_iter().find_map(|topology| topology.tree).map(|groups| groups.switches);
        for Group { switch, nodes } in groups.unwrap_or_default() {
            if let Some(nodes) = nodes {
                self.add(Zone::new(switch, expand(&nodes)?)?)?;
            }
        }
        Ok(())
    }

    /// Takes one line of the file at `path`.
    fn add_line(&mut self, line: &str, path: &Path, depth: usize) -> Result<(), String> {
        match line.split_once(char::is_whitespace) {
            Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                if depth == MAX_INCLUDE_DEPTH {
                    return Err(format!(
                        "Include lines nest over {MAX_INCLUDE_DEPTH} deep; see that no file includes itself"
                    ));
                }
                let included = path.parent().unwrap_or(path).join(name.trim());
                self.add_file(&included, depth + 1).map_err(|why| format!("{}: {why}", included.display()))
            }
            _ => parse_line(line)?.map_or(Ok(()), |zone| self.add(zone)),
        }
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        let text = files::read_text(path, MAX_FILE_BYTES).map_err(|error| error.to_string())?;
        if path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml") {
            return self.add_yaml(&text);
        }
        for (number, line) in joined_lines(&text) {
            self.add_line(&line, path, depth).map_err(|why| format!("line {number}: {why}"))?;
        }
        Ok(())
    }
}

/// The zone of each host that the file at `path` lists.
pub(super) fn read_zones(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let mut zones = Zones::default();
    zones.add_file(path, 0)?;
    if zones.of_hosts.is_empty() {
        return Err("it has no line like \"SwitchName=leaf1 Nodes=gpu-[001-032]\", and no block with nodes".into());
    }
    Ok(zones.of_hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the first of these files, each of which is a name and a text.
    fn of_files(files: &[(&str, &str)]) -> Result<BTreeMap<String, String>, String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        read_zones(&folder.path().join(files[0].0))
    }

    fn zones(text: &str) -> Result<BTreeMap<String, String>, String> {
        of_files(&[("topology.conf", text)])
    }

    #[test]
    fn leaves_and_blocks_are_zones_however_the_file_is_typed() {
        let clean =
            zones("SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3\nSwitchName=top Switches=s[0-1]").unwrap();
        assert_eq!(Vec::from_iter(clean.values()), ["s0", "s0", "s1"]);
        for text in [
            "# racks\r\nswitchname = s0  nodes = N1,\\\r\n  n2 LinkSpeed=900 # first\r\nSWITCHNAME=s1\tNODES=\"n[2-3]\"\r\n",
            "BlockName=s0 Nodes=n[1-2]\nBlockName=s1 Nodes=n3\nBlockSizes=2",
            "AggregatedBlock=s[0-1] BlockIndex=2 Nodes=n[1-3] BlockSize=4\nBlockName=s0 BlockIndex=0 Nodes=n[1-2] BlockSize=2\n\
             BlockName=s1 BlockIndex=1 Nodes=n3 BlockSize=2\nBlockName=spare BlockIndex=3 BlockSize=2",
            "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=s[0-1]\nSwitchName=s0 Level=0 Nodes=n[1-2]\nSwitchName=s1 Nodes=n3",
        ] {
            assert_eq!(zones(text), Ok(clean.clone()), "{text}");
        }
        let including =
            [("a.conf", "SwitchName=s0 Nodes=n[1-2]\ninclude  b.conf"), ("b.conf", "SwitchName=s1 Nodes=n3")];
        assert_eq!(of_files(&including), Ok(clean.clone()));
        let tree = "- topology: t\n  tree:\n    switches:\n      - switch: top\n        children: s[0-1]\n      \
                    - switch: s0\n        nodes: n[1-2]\n      - switch: s1\n        nodes: n3\n";
        let blocks = "- topology: b\n  cluster_default: true\n  block:\n    block_sizes: [2]\n    blocks:\n      \
                      - block: s0\n        nodes: n[1-2]\n      - block: s1\n        nodes: n3\n";
        let flat = "- topology: f\n  cluster_default: true\n  flat: true\n";
        for text in [format!("---\n{flat}{tree}"), tree.replace("s0", "other") + blocks] {
            assert_eq!(of_files(&[("topology.yaml", &text)]), Ok(clean.clone()), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_names_its_line() {
        for (text, expected) in [
            ("\nSwitch s0", "line 2: \"Switch\" is not KEY=VALUE"),
            ("\nInclude more.conf", "more.conf: No such file"),
            ("Include topology.conf", "no file includes itself"),
            ("SwitchName=s0 Nodes=n[1-", "line 1"),
            ("Nodes=n1", "no SwitchName"),
            ("# nothing", "no line like"),
        ] {
            assert!(zones(text).unwrap_err().contains(expected), "{text}");
        }
    }
}
