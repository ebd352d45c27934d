//! `baseline save` and `compare`, on simulated samples.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use rdmapulse::measure::regression::block::{Block, SAVED_BLOCKS, even_out, unix_ms};
use rdmapulse::measure::regression::document::{Document, Series};
use rdmapulse::measure::regression::identity::PairId;

use crate::common::harness::NodeSetup;
use crate::cost::run;
use crate::model::{Fault, Model};
use crate::stand_ins::{HOSTS, PEERS, RAILS, serve_prepared};

const HOUR: u64 = 3600;
/// Simulating an hour of every pair would take long, so the pairs share this many hours. It is prime, so that hosts differ.
const DISTINCT_PAIRS: u64 = 97;

fn time_of(second: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000 + second)
}

/// A real pair's series, for its method and its environment.
fn real_series() -> Series {
    let b = NodeSetup::new("b").start();
    let a = NodeSetup::new("a").probing(&[b.address()]).start();
    a.until_gains("pings_total{outcome=ok}", 32);
    Document::from_json(&a.get("/api/v1/baseline").1).unwrap().pairs.remove(0)
}

fn simulated_hour(seed: u64, first_second: u64) -> Vec<Block> {
    let mut model = Model::new(seed);
    let block = |second| Block::of_burst(&model.burst(second, Fault::None), true, time_of(second));
    let mut blocks = Vec::from_iter((first_second..first_second + HOUR).map(block));
    even_out(&mut blocks, SAVED_BLOCKS);
    blocks
}

/// Serves the hour that begins at `first_second`, and returns the list of hosts.
fn fleet(count: usize, real: &Series, first_second: u64) -> Result<String> {
    let hours = Vec::from_iter((0..DISTINCT_PAIRS).map(|seed| simulated_hour(seed, first_second)));
    let saved = time_of(first_second + HOUR);
    let series = |host: usize, index: usize| {
        let (node, peer) = (format!("gpu-{host:03}"), format!("gpu-{:03}", (host + 1 + index / RAILS) % count));
        let device = format!("mlx5_{}", index % RAILS);
        let id = PairId { node, peer, peer_device: device.clone(), device, ..real.id.clone() };
        let blocks = hours[(host * PEERS * RAILS + index) % hours.len()].clone();
        Series { id, blocks, saved_ms: unix_ms(saved), ..real.clone() }
    };
    let document = |host| Document::new((0..PEERS * RAILS).map(|index| series(host, index)).collect(), saved);
    serve_prepared(count, |host| serde_json::to_string(&document(host)).unwrap())
}

pub fn save_and_compare(scale: usize) -> Result<()> {
    let (count, real, folder) = (scale * HOSTS, real_series(), tempfile::tempdir()?);
    let pairs = count * PEERS * RAILS;
    let [before, after] = ["before", "after"].map(|name| format!("{}/{name}.json", folder.path().display()));
    let (earlier, later) = (fleet(count, &real, 0)?, fleet(count, &real, 2 * HOUR)?);
    for (hosts, file) in [(&earlier, &before), (&later, &after)] {
        run(
            &format!("baseline save of {pairs} pairs"),
            &["baseline", "save", "--from", hosts, "--output", file],
            &[0],
        )?;
    }
    println!("  the file has {} MiB", std::fs::metadata(&before)?.len() >> 20);
    for (title, arguments) in [
        (format!("compare of two files with {pairs} pairs"), vec![&before, &after]),
        ("the same between a file and the hosts".into(), vec![&before, &later]),
    ] {
        let (_, said) = run(&title, &["compare", arguments[0], arguments[1]], &[0, 3])?;
        ensure!(said.matches(&format!("{pairs} series")).count() == 2, "{said:.2000}");
    }
    run("two files, as JSON", &["compare", &before, &after, "--json"], &[0, 3])?;
    run("two files, as a page", &["compare", &before, &after, "--format", "html"], &[0, 3])?;
    Ok(())
}
