//! Gives each RDMA device a GPU.

use std::collections::BTreeMap;

use super::Host;
use super::distance::{Distance, PciLocation};
use super::gpus::GpuInfo;

impl Host {
    /// The index in `gpus` of the one that serves `device`, or `None` if there are no GPUs.
    ///
    /// It is one of the nearest. Devices with the same nearest GPUs are spread evenly over them. Only the PCI topology
    /// counts, so the answer stays the same while ports come and go.
    pub fn nearest_gpu(&self, device: &str, gpus: &[GpuInfo]) -> Option<usize> {
        let mut names = self.rdma_device_names();
        if !names.iter().any(|name| name == device) {
            names.push(device.into());
        }
        self.assign_gpus(names, gpus).remove(device)
    }

    /// [`Host::nearest_gpu`] of every RDMA device, by name.
    pub fn nearest_gpus(&self, gpus: &[GpuInfo]) -> BTreeMap<String, usize> {
        self.assign_gpus(self.rdma_device_names(), gpus)
    }

    /// How far an RDMA device is from each of `gpus`.
    pub fn gpu_distances(&self, device: &str, gpus: &[GpuInfo]) -> Vec<Option<Distance>> {
        let place = self.device_place(device);
        gpus.iter().map(|gpu| place.distance(&self.place(&gpu.pci))).collect()
    }

    fn assign_gpus(&self, names: Vec<String>, gpus: &[GpuInfo]) -> BTreeMap<String, usize> {
        let gpus: Vec<_> = gpus.iter().map(|gpu| self.place(&gpu.pci)).collect();
        let nics = names.into_iter().map(|name| {
            let is_virtual = self.device_dir(&name).is_some_and(|dir| dir.join("device/physfn").link().is_some());
            Nic { place: self.device_place(&name), is_virtual, name }
        });
        assign(nics.collect(), &gpus)
    }
}

struct Nic {
    name: String,
    place: PciLocation,
    is_virtual: bool,
}

impl Nic {
    /// Less is nearer. An unknown distance is a better bet than one known to cross NUMA nodes, and
    /// the better if the two share a host bridge.
    fn rank(&self, gpu: &PciLocation) -> (Distance, bool, bool) {
        let unknown = (Distance::Node, self.place.shared_steps(gpu) == 0, true);
        self.place.distance(gpu).map_or(unknown, |distance| (distance, distance.is_poor(), false))
    }

    /// The NIC with the least key chooses its GPU first. Devices that come and go choose last, so that they move no
    /// other. Function 0 of every card goes before any function 1, which often has no cable.
    fn priority(&self, gpus: &[PciLocation]) -> impl Ord + use<> {
        let address = self.place.address.clone();
        let function = address.as_ref().and_then(|address| address.chars().last());
        (address.is_none(), self.is_virtual, gpus.iter().map(|gpu| self.rank(gpu)).min(), function, address)
    }
}

/// Each NIC in turn takes, of its nearest GPUs, the one that serves the fewest so far.
fn assign(mut nics: Vec<Nic>, gpus: &[PciLocation]) -> BTreeMap<String, usize> {
    nics.sort_by_cached_key(|nic| nic.priority(gpus));
    let mut served = vec![0_usize; gpus.len()];
    let choose = |nic: Nic| {
        let gpu = (0..gpus.len()).min_by_key(|&gpu| (nic.rank(&gpus[gpu]), served[gpu], &gpus[gpu].address))?;
        served[gpu] += 1;
        Some((nic.name, gpu))
    };
    nics.into_iter().filter_map(choose).collect()
}
