//! Tells the ConnectX functions that manage NVSwitches from NICs, by their vital product data.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;

use super::Host;
use super::files::Entry;
use crate::fault::lock;

const MELLANOX: u32 = 0x15b3;
const MARK: &[u8] = b"SMDL=SW_MNG";

/// What each `vpd` file said. The kernel fetches one from the card four bytes at a time and
/// waits for each, so it is read once, even if that read fails.
#[derive(Debug, Default)]
pub(super) struct Markers(Mutex<HashMap<PathBuf, Option<bool>>>);

impl Markers {
    fn marked(&self, function: &Entry) -> Option<bool> {
        let vpd = function.join("vpd");
        let Ok(key) = vpd.location() else { return Some(false) };
        if let Some(&known) = lock(&self.0).get(&key) {
            return known;
        }
        // The lock is not held here, so that a slow card delays no other.
        let marked = match vpd.bytes() {
            Ok(bytes) => Some(bytes.windows(MARK.len()).any(|window| window == MARK)),
            Err(error) if error.kind() == ErrorKind::NotFound => return Some(false),
            Err(_) => None,
        };
        lock(&self.0).insert(key, marked);
        marked
    }
}

impl Host {
    /// Whether the RDMA device at `dir` manages an NVSwitch. Only some functions of such a
    /// card carry the mark, so every function of its slot is asked.
    pub(super) fn manages_nvswitch(&self, dir: &Entry, address: Option<&str>) -> Option<bool> {
        let own = dir.join("device");
        if own.join("vendor").hex().is_some_and(|vendor| vendor != MELLANOX) {
            return Some(false);
        }
        let slot = address.and_then(|address| address.split_once('.')).map(|(slot, _)| slot);
        let mut siblings = slot.into_iter().flat_map(|slot| (0..8).map(move |function| format!("{slot}.{function}")));
        let marked = self.markers.marked(&own);
        let by_sibling = |address: String| self.pci_dir(&address).and_then(|dir| self.markers.marked(&dir));
        if marked == Some(true) || siblings.any(|address| by_sibling(address) == Some(true)) {
            return Some(true);
        }
        marked
    }
}
