//! Baseline files, through to the reports that compare them.

use std::sync::LazyLock;

use rdmapulse::export::report::Form;
use rdmapulse::measure::regression::document::Document;
use rdmapulse::tools::compare::comparison::{Rules, compare};
use rdmapulse::tools::compare::conclusion::Conclusion;
use rdmapulse::tools::compare::report::latency::draw;

/// One pair of a stored file, in few blocks.
static GOOD: LazyLock<Document> = LazyLock::new(|| {
    let mut document = Document::from_json(include_str!("../../measure/regression/format-1/before.json")).unwrap();
    document.pairs.truncate(1);
    document.pairs[0].blocks.truncate(5);
    document
});

pub fn samples() -> Vec<Vec<u8>> {
    vec![serde_json::to_vec(&*GOOD).unwrap()]
}

/// A file that is read can be stored again, compared and shown, and is never worse than itself.
pub fn check(input: &[u8]) -> bool {
    let Ok(mut document) = Document::from_json(&String::from_utf8_lossy(input)) else { return false };
    assert_eq!(Document::from_json(&serde_json::to_string(&document).unwrap()).unwrap(), document);
    for (before, after) in [(&*GOOD, &document), (&document, &*GOOD)] {
        let comparison = compare(before, after, Rules::default());
        assert!(!draw(&comparison, Form::Text).contains('\u{1b}') && !draw(&comparison, Form::Markdown).contains('<'));
        assert!(!draw(&comparison, Form::Html).contains("<script"));
    }
    document.pairs.truncate(1);
    assert_ne!(compare(&document, &document, Rules::default()).verdict, Conclusion::Regressed);
    true
}
