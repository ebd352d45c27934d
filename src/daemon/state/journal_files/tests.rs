use super::*;
use crate::measure::incident::finding::{Finding, IncidentKind};
use crate::measure::incident::record::Incident;
use crate::measure::journal::entry::Watched;
use crate::measure::journal::history::History;
use crate::measure::journal::unsaved::Unsaved;

const DAY: f64 = 86_400.0;
const START: f64 = 20_000.0 * DAY;
const ALL_TIME: Span = Span { start: 0.0, end: f64::MAX };

fn pair(peer: &str) -> About {
    About::Port { port: "mlx5_0:1".into(), peer: Some(peer.into()), probe: Some("write".into()), flow_label: None }
}

fn stall(about: About, time: f64) -> Entry {
    let (id, finding) = (format!("{about} {time}"), Finding::new(IncidentKind::Stall, time));
    Entry::Incident(Box::new(Incident { id, about, finding, cause: Default::default(), evidence: Default::default() }))
}

fn watched(start: f64, end: f64) -> Entry {
    Entry::Watched(Watched { span: Span { start, end }, is_partial: false })
}

fn new_writer(max_bytes: u64) -> (tempfile::TempDir, JournalWriter) {
    let state_dir = tempfile::tempdir().unwrap();
    let writer = JournalWriter::new(JournalFolder::of(state_dir.path()), max_bytes);
    (state_dir, writer)
}

fn read(writer: &JournalWriter) -> History {
    History::of(writer.folder.entries_since(0.0), ALL_TIME)
}

fn count(history: &History, about: &About) -> usize {
    history.incidents.iter().filter(|incident| incident.about == *about).count()
}

fn bytes_on_disk(JournalWriter { folder, .. }: &JournalWriter) -> u64 {
    folder.files().iter().map(|name| fs::metadata(folder.0.join(name.path())).unwrap().len()).sum()
}

#[test]
fn a_week_is_kept_and_a_clock_that_jumps_ahead_deletes_one_day_at_most() {
    let (_state_dir, mut writer) = new_writer(1 << 20);
    let mut add = |day: f64| {
        writer.append(vec![stall(pair("b"), START + day * DAY)], |_| ()).unwrap();
        writer.make_room(&[], START + day * DAY).unwrap();
        (read(&writer).incidents[0].finding.start - START) / DAY
    };
    assert_eq!((0..=10).map(|day| add(day.into())).last(), Some(3.0));
    assert_eq!(add(5000.0), 4.0);
}

#[test]
fn a_flapping_pair_and_a_flood_of_loops_lose_only_their_own_incidents_and_that_is_recorded() {
    let (_state_dir, mut writer) = new_writer(256 << 10);
    let listed = About::Loop("listed".into());
    for day in 0..7 {
        let time = |second: u32| START + f64::from(day) * DAY + f64::from(second);
        let flaps = (0..100).map(|second| stall(pair("flapping"), time(second)));
        let loops = (0..10).map(|number| stall(About::Loop(format!("{day}-{number}")), time(0)));
        writer
            .append(
                flaps
                    .chain(loops)
                    .chain([pair("quiet"), listed.clone()].map(|about| stall(about, time(500))))
                    .collect(),
                |_| (),
            )
            .unwrap();
        let cycles = Cycles { incident_id: day.to_string(), about: About::Loop("a".into()), csv: "1".repeat(30_000) };
        writer.write_cycles(&cycles, time(0)).unwrap();
        writer.make_room(std::slice::from_ref(&listed), time(0)).unwrap();
        assert!(bytes_on_disk(&writer) <= 256 << 10);
    }
    let history = read(&writer);
    assert_eq!([count(&history, &pair("quiet")), count(&history, &listed)], [7, 7]);
    assert!((100..700).contains(&count(&history, &pair("flapping"))));
    assert!(history.lost.contains(&Span { start: START, end: START + 99.0 }));
    assert_eq!(["0", "6"].map(|id| writer.folder.cycles(id).is_some()), [false, true]);
}

#[test]
fn damage_costs_its_own_lines_and_leaves_their_day_in_doubt() {
    let (_state_dir, mut writer) = new_writer(1 << 20);
    let entries = Vec::from_iter((0..4).map(|second| stall(pair("b"), START + f64::from(second))));
    let path = writer.folder.0.join(FileName::of_entry(&entries[0]).path());
    writer.append(entries, |_| ()).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[20..30].fill(0xff);
    bytes.truncate(bytes.len() - 10);
    fs::write(&path, bytes).unwrap();
    writer.append(vec![stall(pair("b"), START + 4.0)], |_| ()).unwrap();

    let History { incidents, lost, .. } = read(&writer);
    assert_eq!(Vec::from_iter(incidents.iter().map(|it| it.finding.start - START)), [1.0, 2.0, 4.0]);
    assert_eq!(lost, [Span { start: START, end: START + DAY }]);
}

#[test]
fn on_a_full_disk_entries_wait_and_no_span_is_stored_as_watched_without_its_incidents() {
    let (_state_dir, mut writer) = new_writer(1 << 20);
    let mut unsaved = Unsaved::default();
    [stall(pair("b"), START), stall(pair("c"), START), watched(START, START + 9.0)]
        .into_iter()
        .for_each(|it| unsaved.add(it));
    let full = writer.folder.0.join(FileName::of_entry(&stall(pair("b"), START)).path());
    fs::create_dir_all(full.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", &full).unwrap();

    let error = writer.append(unsaved.entries(), |stored| unsaved.remove(stored)).unwrap_err();
    assert!(format!("{error:#}").contains("No space left"), "{error:#}");
    fs::remove_file(full).unwrap();
    assert_eq!((read(&writer).incidents.len(), read(&writer).watched.len()), (1, 0));
    writer.append(unsaved.entries(), |stored| unsaved.remove(stored)).unwrap();
    assert_eq!((read(&writer).incidents.len(), read(&writer).watched.len(), unsaved.is_empty()), (2, 1, true));
}

#[test]
fn in_memory_too_a_flapping_pair_loses_only_its_own_incidents() {
    let mut unsaved = Unsaved::default();
    unsaved.add(stall(pair("quiet"), START));
    (1..=2100).for_each(|second| unsaved.add(stall(pair("flapping"), START + f64::from(second))));
    let history = History::of(unsaved.entries().into_iter(), ALL_TIME);
    assert_eq!((history.incidents.len(), count(&history, &pair("quiet"))), (2000, 1));
    assert_eq!(history.lost, [Span { start: START + 1.0, end: START + 101.0 }]);
}
