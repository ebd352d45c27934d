//! The answers in words, each with its evidence.

use super::answers::{Answer, Completions, Finding, Placement};
use super::penalty::Penalty;
use super::report::{PathReport, Report};
use crate::base::text::plural;
use crate::base::units::Seconds;
use crate::export::report::Form;
use crate::export::report::document::{Block, Document, Layout, Section, Table};
use crate::measure::verdict::Verdict;
use crate::tools::bench::ends::Ends;

const NOT_MEASURED: &str = "Not measured: the run broke off.";
const NOTHING_ARRIVED: &str = "UNCLEAR: no message arrived.";

fn finding<T>(finding: &Option<Finding<T>>, describe: fn(&T) -> String) -> String {
    match finding {
        Some(Finding::Measured(it)) => describe(it),
        Some(Finding::Unsupported { cause, .. }) => format!("Unsupported: {cause}"),
        None => NOT_MEASURED.into(),
    }
}

fn penalty(it: &Penalty) -> String {
    // Adding zero turns -0.00 into 0.00.
    let shown = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
    let [round_trips, low, high] =
        [Some(it.round_trips), it.interval[0], it.interval[1]].map(|value| shown(value.unwrap_or(f64::NAN)));
    let word = match (it.answer, it.direction) {
        (Answer::Yes, Some(direction)) => format!("YES, {direction}"),
        (Answer::Yes, None) => "YES, in one direction that cannot be told (try --engine cpu)".into(),
        (Answer::No, _) => "NO".into(),
        _ => "UNCLEAR (raise -n and --rounds)".into(),
    };
    format!(
        "{word}: the penalty is {round_trips:.2} round trips (95% interval {low:.2} to {high:.2}, {} rounds). \
         Medians: write-fetch-add {}, two writes {}, fetch-add {}.",
        it.rounds_seconds.len(),
        Seconds(it.mean_of(|round| round.write_fetch_add)),
        Seconds(it.mean_of(|round| round.two_writes)),
        Seconds(it.mean_of(|round| round.fetch_add)),
    )
}

fn placement(it: &Placement, loaded: bool) -> String {
    let Placement { watched, displaced, farthest_pieces, .. } = *it;
    match it.answer {
        Answer::Yes => format!(
            "YES: in {displaced} of {watched} messages ({:.2}%). At most, a piece overtook {}.",
            100.0 * displaced as f64 / watched as f64,
            plural(farthest_pieces, "other")
        ),
        Answer::NotSeen if loaded => format!("Not seen in {watched} messages."),
        Answer::NotSeen => format!("Not seen in {watched} messages. An idle fabric may never reorder; try --load."),
        _ => NOTHING_ARRIVED.into(),
    }
}

fn completions(it: &Completions) -> String {
    let Completions { completions, misordered, torn, .. } = *it;
    match it.answer {
        Answer::Yes => format!("YES, in all of {completions} completions."),
        Answer::No => format!(
            "NO: of {completions} completions, {misordered} came out of order and {torn} came before the data was whole."
        ),
        _ => NOTHING_ARRIVED.into(),
    }
}

fn claims(answers: &PathReport) -> Block {
    let mut rows = Vec::new();
    for (end, nic) in [("client", &answers.client_nic), ("server", &answers.server_nic)] {
        for (name, claim) in nic.claims() {
            let how: Vec<_> = [&*claim.method, &*claim.detail].into_iter().filter(|it| !it.is_empty()).collect();
            rows.push([end.into(), name.replace('_', " "), claim.state.to_string(), how.join(": ")]);
        }
    }
    let title = Some("What the NICs say of themselves".into());
    Block::Table(Table { title, layout: Layout::Sentences, ..Table::new([""; 0], rows) })
}

fn question(title: String, answer: Block) -> Block {
    Block::Section(Section { title, blocks: vec![answer], ..Section::default() })
}

fn of_path(answers: &PathReport, size: u32) -> Block {
    let PathReport { path, method, load, .. } = answers;
    let mut title = format!(
        "SL {}, traffic class {}: {} engine against {}, {} fabric",
        path.service_level, path.traffic_class, method.engine, method.server_engine, method.fabric
    );
    if path.out_of_order {
        title += ", out-of-order placement asked for";
    }
    title.extend(load.iter().map(|load| format!(", load {load}")));
    let placed = answers.write_placement.as_ref().map_or(NOT_MEASURED.into(), |it| placement(it, load.is_some()));
    let completed = vec![
        ("write-imm", finding(&answers.write_imm_completions, completions)),
        ("send", finding(&answers.send_completions, completions)),
    ];
    let blocks = vec![
        question(
            "1. Does an atomic behind a WRITE cost an extra round trip?".into(),
            Block::Paragraph(finding(&answers.atomic_penalty, penalty)),
        ),
        question(format!("2. Are the pieces of a WRITE of {size} B placed out of order?"), Block::Paragraph(placed)),
        question(
            "3. Do WRITE-with-immediate and SEND complete in order, with their data whole?".into(),
            Block::Facts(completed),
        ),
        claims(answers),
    ];
    Block::Section(Section { title, blocks, ..Section::default() })
}

pub fn draw(report: &Report, form: Form) -> String {
    let reason = match (&report.error, report.verdict()) {
        _ if report.corrupt() > 0 => format!("{} arrived corrupt.", plural(report.corrupt(), "message")),
        (Some(error), _) => format!("the run broke off: {error}."),
        (None, Verdict::Pass) => "every question has its answer, and no message was corrupt.".into(),
        (None, _) => "an answer is unclear.".into(),
    };
    let mut blocks = vec![Block::Verdict(report.verdict(), reason)];
    blocks.extend(report.ends.as_ref().and_then(|ends| ends.notice.clone()).map(Block::Notice));
    blocks.push(Block::Facts(report.provenance.facts(report.ends.iter().flat_map(Ends::facts))));
    blocks.extend(report.results.iter().map(|answers| of_path(answers, report.size_bytes)));
    blocks.push(Block::list("Warnings", &report.warnings));
    Document { title: "Ordering of RDMA requests".into(), blocks }.draw(form)
}
