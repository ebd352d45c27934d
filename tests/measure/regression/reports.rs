//! The forms of a comparison, and the manual.

use crate::common::{assert_mentions, finish, rdmapulse};
use crate::model::Fault;
use crate::workspace::{compare, json, maintenance, printed};

const NAMES: [&str; 5] = ["<script>alert(1)</script>", "a\"b\n", "a|b", "=1+1", "\u{1b}[2J[x](y)"];

#[test]
fn names_stay_text_in_every_form() {
    let mut documents = maintenance(&[Fault::Slower(2.0); NAMES.len()]);
    for (side, document) in documents.iter_mut().enumerate() {
        for (series, name) in document.pairs.iter_mut().zip(NAMES) {
            (series.id.peer, series.id.probe) = (name.into(), name.into());
            series.method.insert("fabric".into(), name.into());
            series.environment.insert(name.into(), name.repeat(side + 1));
        }
    }
    let [table, markdown, page] =
        ["table", "markdown", "html"].map(|it| printed(compare(&documents, &["--format", it]), 1));
    assert!(
        [&table, &markdown, &page]
            .iter()
            .all(|text| !text.contains('\u{1b}') && !text.contains("\"b\n") && !text.contains("&quot;b\n"))
    );
    assert_mentions(&table, &["> <script>alert(1)</script> nic", r#"> a"b\n nic"#, "> a|b nic", "> =1+1 nic"]);

    assert_mentions(&markdown, &["&lt;script>", r"a\|b", r"\[x\](y)", "first-ping median"]);
    let rows: Vec<_> = markdown.lines().filter(|line| line.starts_with('|')).collect();
    assert_eq!(rows.len(), (2 + 6) * NAMES.len());
    assert!(rows.iter().all(|row| row.replace(r"\|", "").matches('|').count() == 6) && !markdown.contains('<'));

    assert_mentions(&page, &["&lt;script&gt;alert(1)", "a&quot;b"]);
    assert_eq!([page.matches("<svg").count(), page.matches("<polyline").count()], [NAMES.len(), 2 * NAMES.len()]);
    for foreign in ["<script", "http:", "https:", "src=", "href=", "url(", "NaN"] {
        assert!(!page.contains(foreign), "{foreign}");
    }

    let report = json(compare(&documents, &["--json"]), 1);
    assert!(NAMES.iter().all(|name| report["pairs"].as_array().unwrap().iter().any(|pair| pair["peer"] == *name)));
}

#[test]
fn a_report_goes_to_a_file_in_the_form_of_its_ending() {
    let (directory, documents) = (tempfile::tempdir().unwrap(), maintenance(&[Fault::None]));
    let [page, astray] = ["report.html", "absent/report.md"].map(|name| directory.path().join(name));
    assert_mentions(
        &printed(compare(&documents, &["-o", page.to_str().unwrap()]), 0),
        &["PASS: there is no regression"],
    );
    assert!(std::fs::read_to_string(page).unwrap().starts_with("<!DOCTYPE html>"));
    printed(compare(&documents, &["-o", astray.to_str().unwrap()]), 2);
}

#[test]
fn the_manual_and_the_completions_reach_every_command() {
    let page = finish(&mut rdmapulse(&["man"])).success();
    assert_mentions(&page, &[".TH rdmapulse 1", ".SH \"RDMAPULSE BASELINE SAVE\"", r"\-\-token\-file", "EXIT STATUS"]);
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(&finish(&mut rdmapulse(&["completions", shell])).success(), &["accept", "allow-missing"]);
    }
}

#[test]
fn no_report_is_written_over_an_input_under_any_name() {
    let directory = tempfile::tempdir().unwrap();
    let [before, link] = ["before.json", "link.json"].map(|name| directory.path().join(name));
    let original = std::fs::read(crate::workspace::format_1("before.json")).unwrap();
    std::fs::write(&before, &original).and_then(|()| std::os::unix::fs::symlink(&before, link)).unwrap();
    for output in ["before.json", "./before.json", "link.json"] {
        let mut command = rdmapulse(&["compare", "before.json", "before.json", "-o", output]);
        finish(command.current_dir(&directory)).assert_refused(2, &["same file as BEFORE"]);
    }
    assert_eq!(std::fs::read(before).unwrap(), original);
}
