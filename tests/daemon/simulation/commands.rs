//! The fleet commands, run against simulated daemons. Every answer goes through its JSON, and only HTTP is left out.

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures_util::future::join_all;
use rdmapulse::daemon::node::on_demand::request::{Results, Step};
use rdmapulse::export::report::Form;
use rdmapulse::measure::journal::entry::Span;
use rdmapulse::measure::regression::document::{Document, Unreachable};
use rdmapulse::tools::compare::comparison::{self, Comparison, Rules};
use rdmapulse::tools::fleet::probe::{Length, Probing, steps};
use rdmapulse::tools::fleet::roll_call::RollCall;
use rdmapulse::tools::fleet::survey::{Survey, read_snapshot};
use rdmapulse::tools::status::document::draw;
use rdmapulse::tools::status::history::{HistoryReport, read_history};
use rdmapulse::tools::status::report::Report;

use crate::fleet::{Daemon, Fleet};
use crate::runtime::as_host;

const REFUSED: &str = "connection refused";

fn url(daemon: &Daemon) -> String {
    format!("http://127.0.0.1:{}", 3000 + daemon.host.number)
}

fn survey<'a>(daemons: impl IntoIterator<Item = &'a Daemon>) -> Survey {
    let answer = |daemon: &Daemon| match daemon.is_running() {
        true => read_snapshot(&serde_json::to_string(&daemon.snapshot()).unwrap()),
        false => Err(REFUSED.into()),
    };
    let answers = Vec::from_iter(daemons.into_iter().map(|daemon| (url(daemon), answer(daemon))));
    Survey::of_answers(answers.iter().map(|(url, answer)| (url.as_str(), answer.clone())))
}

impl Fleet {
    pub fn status(&self) -> Report {
        Report::new(&survey(&self.daemons), SystemTime::now())
    }

    /// What `status` prints.
    pub fn status_text(&self) -> String {
        draw(&self.status(), &survey(&self.daemons), Form::Text)
    }

    /// What `status --since START --until END` reports.
    pub fn history(&self, start: f64, end: f64) -> HistoryReport {
        let answer = |daemon: &Daemon| match daemon.is_running() {
            true => read_history(&serde_json::to_string(&daemon.node.history(Span { start, end })).unwrap()),
            false => Err(REFUSED.into()),
        };
        let urls = Vec::from_iter(self.daemons.iter().map(url));
        let answers = urls.iter().map(String::as_str).zip(self.daemons.iter().map(answer));
        let report = HistoryReport::new(RollCall::of(answers), Vec::new(), Span { start, end });
        println!("{}", report.draw(Form::Text));
        report
    }

    async fn take_step(&self, probing: &mut Probing, step: Step) {
        let requests = probing.requests(step);
        let ask = async |daemon: &Daemon| {
            let request = requests.get(&url(daemon))?.clone();
            let results = as_host(daemon.host.clone(), daemon.node.probe_on_demand(request)).await.unwrap();
            let read: Results = serde_json::from_str(&serde_json::to_string(&results).unwrap()).unwrap();
            Some((url(daemon), Ok(read)))
        };
        let answers = BTreeMap::from_iter(join_all(self.daemons.iter().map(ask)).await.into_iter().flatten());
        probing.add(step, answers);
    }

    async fn run(&self, mut probing: Probing, load_gbps: Option<f64>) -> Survey {
        for step in steps(load_gbps) {
            self.take_step(&mut probing, step).await;
        }
        probing.finish()
    }

    pub async fn probe(&self) -> Report {
        Report::new(
            &self.run(Probing::plan(survey(&self.daemons), None, Length::default()), None).await,
            SystemTime::now(),
        )
    }

    /// What the hosts answer to `probe --load GBPS`.
    pub async fn survey_under_load(&self, gbps: f64) -> Survey {
        self.run(Probing::plan(survey(&self.daemons), None, Length::default()), Some(gbps)).await
    }

    /// What `probe --load GBPS` runs.
    pub async fn probe_under_load(&self, gbps: f64) -> Report {
        Report::new(&self.survey_under_load(gbps).await, SystemTime::now())
    }

    /// What `node-check` runs: `probe HOST --against OTHERS --own-faults`.
    pub async fn node_check(&self, number: usize) -> Report {
        self.node_check_with(number, false).await
    }

    /// The same, with or without `--beside-job`.
    pub async fn node_check_with(&self, number: usize, has_job: bool) -> Report {
        let probing = Probing::plan(survey([&self.daemons[number]]), Some(survey(&self.daemons)), Length::default());
        let checked = probing.checked.clone();
        let survey = self.run(probing, None).await;
        let mut report = Report::new(&survey, SystemTime::now());
        report.judge_only(&checked, &survey, has_job);
        report
    }

    /// What `baseline save` writes.
    pub fn save(&self) -> Document {
        let mut all = Document::new(Vec::new(), SystemTime::now());
        for daemon in &self.daemons {
            if daemon.is_running() {
                all.pairs.extend(daemon.node.baselines().document(None, SystemTime::now()).pairs);
            } else {
                all.unreachable.push(Unreachable { host: url(daemon), cause: REFUSED.into() });
            }
        }
        Document::from_json(&serde_json::to_string(&all).unwrap()).unwrap()
    }

    pub fn compare(&self, before: &Document) -> Comparison {
        comparison::compare(before, &self.save(), Rules::default())
    }
}
