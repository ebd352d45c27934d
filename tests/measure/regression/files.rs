//! Baseline files: old, foreign, damaged and hostile.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rdmapulse::daemon::state::baselines::BaselineStore;
use rdmapulse::export::report::Form;
use rdmapulse::measure::regression::document::Document;
use rdmapulse::measure::regression::settings::Settings;
use rdmapulse::tools::compare::comparison::{Rules, compare};
use rdmapulse::tools::compare::report::latency::draw;
use serde_json::{Value, json};

use crate::common::{assert_mentions, finish, rdmapulse};
use crate::model::Fault;
use crate::simulated_pair::SimulatedPair;
use crate::workspace::{compare_texts, format_1, printed};

fn sample(name: &str) -> String {
    fs::read_to_string(format_1(name)).unwrap()
}

#[test]
fn files_of_format_1_open_even_with_a_bom_and_crlf() {
    let before = format!("\u{feff}{}", sample("before.json").replace(',', ",\r\n"));
    let text = printed(compare_texts([before.as_bytes(), sample("after.json").as_bytes()], &[]), 1);
    assert_mentions(&text, &["b0 nic:1 write\n  FAIL: regressed (median", "firmware 28.39 to 28.41"]);
}

#[test]
fn a_file_that_cannot_be_used_is_refused_by_name_and_cause() {
    let good = sample("before.json");
    for (bad, cause) in [
        (&br#"{"format":2,"pairs":{}}"#[..], "format 2"),
        (&good.as_bytes()[..500], "damaged"),
        (br#"{"results":[]}"#, "baseline save"),
        (b"\xff\xfe{", "UTF-8"),
    ] {
        compare_texts([good.as_bytes(), bad], &[]).assert_refused(2, &["after.json", cause]);
    }
    finish(&mut rdmapulse(&["compare", "absent.json", "./absent"])).assert_refused(2, &["absent.json", "No such file"]);
}

/// Puts an extreme in place of about one number in `one_in`, and cuts some lists short.
fn spoil(value: &mut Value, one_in: u32, random: &mut fastrand::Rng) {
    match value {
        Value::Number(_) if random.u32(..one_in) == 0 => *value = json!(random.choice([0, 1, u32::MAX])),
        Value::Array(items) if !items.iter().any(Value::is_number) && random.u32(..one_in.max(30)) == 0 => {
            items.truncate(random.usize(..4))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| spoil(item, one_in, random)),
        Value::Object(fields) => {
            let open = fields.iter_mut().filter(|(name, _)| *name != "format");
            open.for_each(|(_, field)| spoil(field, one_in, random));
        }
        _ => {}
    }
}

/// A sample file that still parses, with each extreme as large as its field allows.
fn spoilt(name: &str, one_in: u32, random: &mut fastrand::Rng) -> String {
    let mut value = serde_json::from_str(&sample(name)).unwrap();
    spoil(&mut value, one_in, random);
    let wide = ["_ms\":", "_ns\":", "steps\":", "judged\":", "missed\":", "down\":", "["];
    let widen = |text: String, key| text.replace(&format!("{key}{}", u32::MAX), &format!("{key}{}", u64::MAX));
    wide.iter().fold(value.to_string(), widen)
}

proptest! {
    #![proptest_config(Config { cases: 60, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_numbers_in_a_file_cause_a_panic(seed: u64, one_in in prop::sample::select(vec![1, 3, 30, 300])) {
        let mut random = fastrand::Rng::with_seed(seed);
        let texts = ["before.json", "after.json", "baselines.json"].map(|name| spoilt(name, one_in, &mut random));
        let [before, after] = [0, 1].map(|index| Document::from_json(&texts[index]).unwrap());
        let comparison = compare(&before, &after, Rules::default());
        for form in [Form::Text, Form::Markdown, Form::Html] {
            prop_assert!(!draw(&comparison, form).contains("NaN"));
        }

        let directory = tempfile::tempdir().unwrap();
        let settings = Settings { file: Some(directory.path().join("pinned.json")), ..Settings::default() };
        fs::write(directory.path().join("pinned.json"), &texts[0]).unwrap();
        fs::write(directory.path().join("baselines.json"), &texts[2]).unwrap();
        let baselines = BaselineStore::open("a", Some(directory.path()), &settings).unwrap();
        (0..2).for_each(|seed| SimulatedPair::on(baselines.clone(), seed).run(260, Fault::Slower(2.0)));
        baselines.store().unwrap();
    }
}
