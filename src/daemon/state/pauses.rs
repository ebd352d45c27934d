//! What is paused and until when, in a file that outlasts a reboot.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::base::error::Invalid;
use crate::base::state_file;
use crate::base::units::parse_duration;
use crate::host::gpus::{GpuInfo, Selector};
use crate::measure::regression::block::unix_ms;

/// How long a pause lasts if no length is given.
pub const DEFAULT_LENGTH: Duration = Duration::from_secs(3600);
/// Every pause is limited to this length, so that a forgotten one ends.
const MAX_LENGTH: Duration = Duration::from_secs(7 * 86_400);
const FILE: &str = "pause.json";
const VERSION: u32 = 1;

/// The pauses of one owner. Each is given by its end, in milliseconds since the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Owned {
    node: Option<u64>,
    /// By UUID, which a reboot does not change. A GPU that was paused while the node kept off the driver is named as
    /// the user named it.
    gpus: BTreeMap<String, u64>,
}

/// The pauses of all owners. A node or a GPU is left alone while any of them holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pauses {
    version: u32,
    /// Those for which no owner was given.
    #[serde(flatten)]
    anonymous: Owned,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    owners: BTreeMap<String, Owned>,
}

impl Default for Pauses {
    fn default() -> Self {
        Self { version: VERSION, anonymous: Owned::default(), owners: BTreeMap::new() }
    }
}

/// The length of a pause, as a flag or a query gives it.
pub fn parse_length(text: &str) -> Result<Duration, String> {
    let length = Some(parse_duration(text)?).filter(|length| !length.is_zero() && *length <= MAX_LENGTH);
    length.ok_or_else(|| "a pause must be longer than zero, and lasts 7 days at most".into())
}

fn pending(until_ms: u64, now: SystemTime) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(until_ms)).filter(|until| now < *until)
}

/// The end of a pause on the monotonic clock.
pub(crate) fn instant_of(until: SystemTime) -> Instant {
    Instant::now() + until.duration_since(SystemTime::now()).unwrap_or_default().min(MAX_LENGTH)
}

fn names(name: &str, gpu: &GpuInfo) -> bool {
    name == gpu.uuid || name.parse().is_ok_and(|selector: Selector| selector.matches(gpu))
}

impl Pauses {
    fn all(&self) -> impl Iterator<Item = &Owned> {
        [&self.anonymous].into_iter().chain(self.owners.values())
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Owned> {
        [&mut self.anonymous].into_iter().chain(self.owners.values_mut())
    }

    /// When the last pause of the whole node ends, if one is in force.
    pub fn of_node(&self, now: SystemTime) -> Option<SystemTime> {
        pending(self.all().filter_map(|owned| owned.node).max()?, now)
    }

    /// When the last pause of one GPU ends, if one is in force.
    pub fn of_gpu(&self, gpu: &GpuInfo, now: SystemTime) -> Option<SystemTime> {
        let ends = self.all().flat_map(|owned| &owned.gpus).filter(|(name, _)| names(name, gpu));
        pending(ends.map(|(_, &until_ms)| until_ms).max()?, now)
    }

    /// The names of the GPUs that are paused by themselves.
    pub fn gpus_paused(&self, now: SystemTime) -> BTreeSet<&String> {
        let in_force = self.all().flat_map(|owned| &owned.gpus).filter(|it| pending(*it.1, now).is_some());
        in_force.map(|(name, _)| name).collect()
    }

    /// Pauses these GPUs, or the node. It replaces only what the same owner had asked for them.
    pub fn add(&mut self, owner: Option<&str>, gpus: Option<Vec<String>>, until: SystemTime) {
        let owned = owner.map_or(&mut self.anonymous, |owner| self.owners.entry(owner.into()).or_default());
        match gpus {
            Some(names) => owned.gpus.extend(names.into_iter().map(|name| (name, unix_ms(until)))),
            None => owned.node = Some(unix_ms(until)),
        }
    }

    /// Ends the pauses of these GPUs, or all pauses. Without an owner it ends those of every owner.
    pub fn remove(&mut self, owner: Option<&str>, gpus: Option<Vec<String>>) {
        let remove = |owned: &mut Owned| match &gpus {
            Some(names) => owned.gpus.retain(|name, _| !names.contains(name)),
            None => *owned = Owned::default(),
        };
        match owner {
            Some(owner) => self.owners.get_mut(owner).into_iter().for_each(remove),
            None => self.all_mut().for_each(remove),
        }
    }

    /// Names each of `gpus` by its UUID, however it was named when it was paused.
    pub fn name_by_uuid(&mut self, gpus: &[GpuInfo]) {
        for owned in self.all_mut() {
            for (name, until_ms) in std::mem::take(&mut owned.gpus) {
                let uuids: Vec<_> = gpus.iter().filter(|gpu| names(&name, gpu)).map(|gpu| gpu.uuid.clone()).collect();
                for name in if uuids.is_empty() { vec![name] } else { uuids } {
                    owned.gpus.entry(name).and_modify(|other| *other = until_ms.max(*other)).or_insert(until_ms);
                }
            }
        }
    }

    /// Forgets the owners that have no pause in force.
    pub fn forget_ended(&mut self, now: SystemTime) {
        let is_in_force = |&until_ms: &u64| pending(until_ms, now).is_some();
        self.owners.retain(|_, owned| owned.node.iter().chain(owned.gpus.values()).any(is_in_force));
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn read(directory: Option<&Path>) -> Result<Self, Invalid> {
        let Some(path) = directory.map(|directory| directory.join(FILE)) else { return Ok(Self::default()) };
        let refused =
            |why| Invalid(format!("cannot read {}: {why}; to end its pauses, delete the file", path.display()));
        Ok(state_file::read(&path, VERSION.into()).map_err(refused)?.unwrap_or_default())
    }

    /// What `directory` holds, if anything. A damaged file is not set aside, since that would end its pauses. A pause
    /// that ends later than any can, as one from a wrong clock does, is cut to the longest length.
    pub fn load(directory: Option<&Path>) -> Result<Self, Invalid> {
        let (mut pauses, latest_ms) = (Self::read(directory)?, unix_ms(SystemTime::now() + MAX_LENGTH));
        let ends = pauses.all_mut().flat_map(|owned| owned.node.iter_mut().chain(owned.gpus.values_mut()));
        ends.for_each(|until_ms| *until_ms = latest_ms.min(*until_ms));
        Ok(pauses)
    }

    pub(crate) fn is_stored_in(&self, directory: Option<&Path>) -> bool {
        Self::read(directory).is_ok_and(|stored| stored == *self)
    }

    /// Replaces what `directory` holds, whole or not at all.
    pub fn store(&self, directory: &Path) -> anyhow::Result<()> {
        state_file::store(&directory.join(FILE), &self.to_json())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn gpu(index: u32, uuid: &str) -> GpuInfo {
        GpuInfo { index, uuid: uuid.into(), ..GpuInfo::default() }
    }

    #[test]
    fn a_stored_pause_opens_and_expires() {
        let directory = tempfile::tempdir().unwrap();
        let load = |text: &str| {
            std::fs::write(directory.path().join(FILE), text).unwrap();
            Pauses::load(Some(directory.path()))
        };
        let mut pauses = load(r#"{"version":1,"node":5000,"gpus":{"GPU-a":9000}}"#).unwrap();
        assert_eq!((pauses.of_node(at(4)), pauses.of_node(at(5))), (Some(at(5)), None));
        assert_eq!([gpu(0, "GPU-a"), gpu(1, "GPU-b")].map(|gpu| pauses.of_gpu(&gpu, at(5))), [Some(at(9)), None]);

        pauses.add(Some("job"), None, at(7));
        pauses.store(directory.path()).unwrap();
        assert_eq!(Pauses::load(Some(directory.path())), Ok(pauses));
        assert!(load("{").unwrap_err().0.contains("delete the file"));
        assert!(load(r#"{"version":2,"node":null,"gpus":{}}"#).unwrap_err().0.contains("upgrade rdmapulse"));
    }

    #[test]
    fn a_gpu_is_left_alone_while_any_owner_holds_it() {
        let (mut pauses, third, named) = (Pauses::default(), gpu(3, "GPU-d"), |name: &str| Some(vec![name.into()]));
        pauses.add(None, named("3"), at(700));
        pauses.add(Some("job"), named("GPU-d"), at(10));
        assert_eq!(pauses.of_gpu(&third, at(1)), Some(at(700)));
        pauses.remove(Some("job"), None);
        assert_eq!(pauses.of_gpu(&third, at(1)), Some(at(700)));

        pauses.add(Some("job"), named("GPU-d"), at(900));
        pauses.name_by_uuid(std::slice::from_ref(&third));
        assert_eq!(pauses.gpus_paused(at(1)).len(), 1);
        pauses.remove(None, named("GPU-d"));
        pauses.forget_ended(at(1));
        assert_eq!(pauses, Pauses::default());
    }
}
