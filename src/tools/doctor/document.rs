//! Describes a report for people.

use std::fmt::Display;

use super::report::{Check, PortReport, Report, Status};
use crate::base::text::plural;
use crate::export::report::Form;
use crate::export::report::document::{Block, Document, Layout, Table};

fn hardware_table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Block {
    Block::Table(Table { class: "cards", ..Table::new(header, rows) })
}

impl Report {
    pub fn draw(&self, form: Form) -> String {
        let host = or_unknown(&self.host);
        let mut blocks = vec![
            Block::Verdict(self.verdict(), self.reason()),
            Block::Paragraph(format!("Host {host}")),
            hardware_table(&["Device", "PCI", "NUMA", "Model", "Firmware"], self.device_rows()),
            hardware_table(&["Port", "State", "Link", "Gb/s", "MTU", "GID", "Address", "Interface"], self.port_rows()),
            hardware_table(&["GPU", "PCI", "NUMA", "Model", "Capability", "Mode", "MIG", "UUID"], self.gpu_rows()),
        ];
        blocks.extend(self.distances());
        blocks.extend(self.findings());
        Document { title: format!("Checks of {host}"), blocks }.draw(form)
    }

    fn count(&self, status: Status) -> u64 {
        self.checks.iter().filter(|check| check.status == status).count() as u64
    }

    fn reason(&self) -> String {
        match (self.count(Status::Fail), self.count(Status::Warn)) {
            (0, 0) => "this host can measure, and no check has a warning.".into(),
            (0, warnings) => format!("this host can measure, but read {} below.", plural(warnings, "warning")),
            (failures, _) => format!("{} failed. Each finding below has its fix.", plural(failures, "check")),
        }
    }

    fn device_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.devices.iter().map(|device| {
            let model = if device.software { "Soft-RoCE".into() } else { or_unknown(&device.model) };
            vec![
                device.name.clone(),
                or_unknown(&device.pci),
                or_unknown(&device.numa_node),
                model,
                or_unknown(&device.firmware),
            ]
        })
    }

    fn port_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.ports().map(|(name, _, port)| {
            let (state, link, rate) =
                (or_unknown(&port.state), or_unknown(&port.link_layer), or_unknown(&port.rate_gbps));
            let (index, address) =
                (or_unknown(&port.gid_index), or_unknown(&port.chosen_gid().map(|gid| &gid.address)));
            vec![name.to_string(), state, link, rate, or_unknown(&port.mtu), index, address, interface(port)]
        })
    }

    fn gpu_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.gpus.iter().map(|gpu| {
            let place =
                [gpu.index.to_string(), or_unknown(&gpu.pci), or_unknown(&gpu.numa_node), or_unknown(&gpu.name)];
            let mig = gpu.mig.map(|mig| if mig { "on" } else { "off" });
            [
                place,
                [or_unknown(&gpu.capability), or_unknown(&gpu.compute_mode), or_unknown(&mig), or_unknown(&gpu.uuid)],
            ]
            .concat()
        })
    }

    fn distances(&self) -> Vec<Block> {
        if self.gpus.is_empty() || self.matrix.is_empty() {
            return Vec::new();
        }
        let header = ["Distance".into()]
            .into_iter()
            .chain(self.gpus.iter().map(|gpu| format!("GPU{}", gpu.index)))
            .chain(["NUMA".into()]);
        let rows = self.matrix.iter().zip(&self.devices).map(|(row, device)| {
            let mark = |index| if row.gpu == Some(index) { "*" } else { "" };
            let cells =
                row.distances.iter().zip(&self.gpus).map(|(distance, gpu)| or_unknown(distance) + mark(gpu.index));
            [row.device.clone()].into_iter().chain(cells).chain([or_unknown(&device.numa_node)]).collect()
        });
        let nodes: Vec<String> =
            ["NUMA".into()].into_iter().chain(self.gpus.iter().map(|gpu| or_unknown(&gpu.numa_node))).collect();
        let legend = "* chosen GPU; PIX one switch, PXB several, PHB one host bridge, NODE two, SYS across NUMA nodes";
        vec![Block::Table(Table::new(header, rows.chain([nodes]))), Block::Paragraph(legend.into())]
    }

    fn findings(&self) -> [Block; 2] {
        let mut rows = Vec::new();
        let (shown, left_out): (Vec<_>, Vec<_>) = self.checks.iter().partition(|check| check.applies());
        for Check { id, status, detail, fix } in &shown {
            let mut status =
                if *status >= Status::Warn { status.to_string().to_uppercase() } else { status.to_string() };
            let mut id = id.clone();
            for line in detail.split('\n').map(str::to_owned).chain(fix.lines().map(|fix| format!("fix: {fix}"))) {
                rows.push([std::mem::take(&mut status), std::mem::take(&mut id), line]);
            }
        }
        let count = |status| format!("{} {status}", shown.iter().filter(|check| check.status == status).count());
        let mut counts = [Status::Pass, Status::Warn, Status::Fail, Status::Unknown].map(count).join(", ");
        if !left_out.is_empty() {
            counts += &format!(", {} not applicable", left_out.len());
        }
        [Block::Table(Table { layout: Layout::Sentences, ..Table::new([""; 0], rows) }), Block::Legend(counts)]
    }
}

fn or_unknown(value: &Option<impl Display>) -> String {
    value.as_ref().map_or_else(|| "?".into(), ToString::to_string)
}

fn interface(port: &PortReport) -> String {
    let netdev = port.chosen_gid().and_then(|gid| gid.netdev.as_ref());
    netdev.map(|netdev| format!("{netdev} (MTU {})", or_unknown(&port.netdev_mtu))).unwrap_or_default()
}
