//! A snapshot as a report, for `status.txt` and the demo.

use std::collections::BTreeSet;

use super::report::Form;
use super::report::document::{Block, Document, Table};
use crate::base::units::{Seconds, percent};
use crate::daemon::health::status::{Concern, Status};
use crate::daemon::loops::snapshot::LoopSnapshot;
use crate::daemon::node::snapshot::{Snapshot, Summary};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::engine::fallback::by_cause;
use crate::measure::stats::figures::Figures;

const PAIR_COLUMNS: [&str; 6] = ["PAIR", "PROBE", "STATE", "ENGINES", "FABRIC", "PINGS"];
const LOOP_COLUMNS: [&str; 4] = ["LOOP", "STATE", "CYCLES", "DEADLINE"];
const FIGURE_COLUMNS: [&str; 6] = ["MEDIAN", "P99", "MAX", "JITTER", "IN TIME", "COVERAGE"];

fn figure_cells(figures: &Figures) -> [String; 6] {
    let rtt = &figures.rtt_seconds;
    let jitter = Seconds(figures.jitter_seconds.ipdv).to_string();
    [
        rtt.show(rtt.median),
        rtt.show(rtt.p99),
        rtt.show(rtt.max),
        jitter,
        percent(figures.attainment, 2),
        percent(figures.coverage, 2),
    ]
}

fn pair_row(pair: &PairSnapshot) -> Vec<String> {
    let method = pair.method.as_ref();
    let mut cells = vec![
        format!("{}:{} > {}", pair.labels.device, pair.labels.port, pair.labels.peer),
        pair.labels.probe.clone(),
        pair.state.to_string(),
        method.map_or("-".into(), |method| format!("{}/{}", method.engine, method.peer_engine)),
        method.map_or("-".into(), |method| method.fabric.to_string()),
        pair.totals.counts.all_sent().to_string(),
    ];
    cells.extend(figure_cells(&pair.figures));
    cells.push(pair.status.health.label());
    cells
}

fn loop_row(control_loop: &LoopSnapshot) -> Vec<String> {
    let LoopSnapshot { name, state, cycles, deadline_seconds, figures, status, .. } = control_loop;
    let mut cells =
        vec![name.clone(), state.to_string(), cycles.judged().to_string(), Seconds(*deadline_seconds).to_string()];
    cells.extend(figure_cells(figures));
    cells.push(figures.miss_runs.as_ref().map_or(0, |runs| runs.longest_length()).to_string());
    cells.push(status.health.label());
    cells
}

/// Says so if the step of a loop's clock is a hundredth of its median or more.
fn coarse_clock(it: &LoopSnapshot) -> Option<Block> {
    let step = Seconds(it.timer_step_seconds.filter(|step| 100.0 * step >= it.figures.rtt_seconds.median)?);
    Some(Block::Paragraph(format!(
        "loop {} has a clock that steps by {step}, so its times are no finer than that.",
        it.name
    )))
}

/// What is wrong with pairs or loops, which their rows cannot show. Each piece of advice is given once.
fn concerns<'a>(all: impl Iterator<Item = (String, &'a Status)>) -> Vec<Block> {
    let mut given = BTreeSet::new();
    let mut blocks = Vec::new();
    for (name, status) in all {
        for Concern { what, advice } in &status.concerns {
            let advice = if given.insert(advice) { format!(" {advice}") } else { String::new() };
            blocks.push(Block::Paragraph(format!("{name} {what}.{advice}")));
        }
    }
    blocks
}

/// One row for each pair and one for each control loop, each table followed by what is wrong with any.
fn tables(Snapshot { pairs, loops, refused_loops, .. }: &Snapshot) -> Vec<Block> {
    let pair_header = [&PAIR_COLUMNS[..], &FIGURE_COLUMNS, &["STATUS"]].concat();
    let loop_header = [&LOOP_COLUMNS[..], &FIGURE_COLUMNS, &["LONGEST RUN", "STATUS"]].concat();
    let mut blocks = vec![Block::Table(Table::new(pair_header, pairs.iter().map(pair_row)))];
    blocks.extend(concerns(pairs.iter().map(|pair| (pair.about().to_string(), &pair.status))));
    blocks.push(Block::Table(Table::new(loop_header, loops.iter().map(loop_row))));
    blocks.extend(loops.iter().filter_map(coarse_clock));
    blocks.extend(concerns(loops.iter().map(|it| (format!("loop {}", it.name), &it.status))));
    blocks
        .extend(refused_loops.iter().map(|it| Block::Paragraph(format!("loop {} is not read: {}", it.name, it.cause))));
    blocks
}

/// The tables of the pairs and the loops alone.
pub fn pairs(snapshot: &Snapshot) -> String {
    Document { blocks: tables(snapshot), ..Document::default() }.draw(Form::Text)
}

/// The text of `status.txt`.
pub fn whole(snapshot: &Snapshot) -> String {
    let Summary { result, title, text, advice, .. } = &snapshot.verdict;
    let mut blocks = vec![
        Block::Paragraph(format!("rdmapulse {} on {}", snapshot.version, snapshot.node)),
        Block::Verdict(*result, format!("{title}. {text}")),
    ];
    blocks.extend(advice.iter().map(|advice| Block::Paragraph(format!("Next: {advice}"))));
    let ports: String = snapshot.ports.iter().map(port).collect();
    blocks.extend(ports.lines().map(|line| Block::Legend(line.into())));
    blocks.extend(tables(snapshot));
    blocks.push(Block::Legend("Times are round trips. More: /metrics, /api/v1/snapshot".into()));
    Document { blocks, ..Document::default() }.draw(Form::Text)
}

/// What a port runs on, and why it does not use a better engine.
pub fn port(port: &PortSnapshot) -> String {
    let mut text = format!("{} is {}", port.name, port.state);
    if let Some(it) = &port.environment {
        let gpu = it.gpu_model.as_ref().map_or(String::new(), |model| format!(" on {model}"));
        let gpu = gpu + if it.mps { " as an MPS client" } else { "" };
        text +=
            &format!(": {} engine{gpu}, {} memory, {} queues, {} fabric", it.engine, it.memory, it.queues, it.fabric);
    }
    text.extend(port.problem.iter().map(|problem| format!(": {problem}")));
    if let Some(loopback) = &port.loopback {
        let rtt = &loopback.figures.rtt_seconds;
        match &loopback.problem {
            Some(problem) => text += &format!("\n  loopback: {problem}"),
            None if rtt.median.is_nan() => {}
            None => text += &format!("\n  loopback: median {}, max {}", rtt.show(rtt.median), rtt.show(rtt.max)),
        }
    }
    text.extend(by_cause(&port.fallbacks).map(|(names, cause)| format!("\n  not {names}: {cause}")));
    text + "\n"
}
