//! The links between the pages.

use std::path::{Path, PathBuf};

use crate::pages::{Page, ROOT};

/// The one link that leads from a user's page to the developers' pages.
const WAY_IN: (&str, &str) = ("README.md", "docs/development/architecture.md");

/// The anchors that GitHub gives to the headings of a page.
fn anchors(page: &Page) -> Vec<String> {
    let anchor = |heading: &str| {
        let letters = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        letters.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    page.prose().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The targets of a page's links, less those on other sites.
fn targets(page: &Page) -> Vec<String> {
    let prose = page.prose();
    let all = prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
    all.filter(|target| !target.contains("://")).map(Into::into).collect()
}

/// The file that a link leads to, from the root of the repository, if it exists.
fn resolve(page: &Page, file: &str) -> Option<PathBuf> {
    let root = Path::new(ROOT).canonicalize().unwrap();
    let own = root.join(&page.path);
    let target = if file.is_empty() { own } else { own.parent()?.join(file) };
    Some(target.canonicalize().ok()?.strip_prefix(&root).ok()?.into())
}

#[test]
fn every_link_has_its_target_and_no_user_is_sent_to_the_developers_pages() {
    let (mut faults, mut checked) = (Vec::new(), 0);
    for page in Page::all() {
        for target in targets(&page) {
            let (file, anchor) = target.split_once('#').unwrap_or((&target, ""));
            let is_way_in = page.path == Path::new(WAY_IN.0) && target == WAY_IN.1;
            let fault = match resolve(&page, file) {
                None => Some("no such file"),
                Some(to) if page.is_for_users() && to.starts_with("docs/development") && !is_way_in => {
                    Some("it is for developers")
                }
                Some(to) if !anchor.is_empty() && !anchors(&Page::read(&to)).iter().any(|it| it == anchor) => {
                    Some("no such heading")
                }
                Some(_) => None,
            };
            faults.extend(fault.map(|fault| format!("{}: {target}: {fault}", page.path.display())));
            checked += 1;
        }
    }
    assert!(faults.is_empty() && checked > 100, "of {checked} links:\n{}", faults.join("\n"));
}

#[test]
fn the_readme_lists_every_page_for_users() {
    let listed = targets(&Page::read("README.md"));
    let is_listed = |page: &Page| listed.iter().any(|target| Path::new(target) == page.path);
    let pages = Page::all().into_iter().filter(|page| page.is_for_users() && page.path.starts_with("docs"));
    assert_eq!(Vec::from_iter(pages.filter(|page| !is_listed(page)).map(|page| page.path)), Vec::<PathBuf>::new());
}
