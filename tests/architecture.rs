//! Holds `src` to its layers. A layer imports only from those below it. No files import each other, and nor do the
//! folders of one layer.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the bottom up.
const LAYERS: [&str; 10] = ["base", "measure", "host", "rdma", "engine", "config", "daemon", "export", "tools", "cli"];

/// A module's path below the crate, such as `["daemon", "pair"]`.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// The source of each module, without its comments and its unit tests.
fn read_modules(folder: &Path, parent: &Module, sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = [parent.clone(), vec![name.into()]].concat();
        if path.is_dir() {
            read_modules(&path, &module, sources);
        } else if path.extension().is_some_and(|it| it == "rs") && !["lib", "main", "tests"].contains(&name) {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            sources.insert(if name == "mod" { parent.clone() } else { module }, code);
        }
    }
}

/// Every path in `code`, with those in braces written out.
fn paths(code: &str) -> Vec<String> {
    let (mut found, mut prefixes, mut word) = (Vec::new(), Vec::<String>::new(), String::new());
    for letter in code.chars() {
        if letter.is_alphanumeric() || "_:".contains(letter) {
            word.push(letter);
            continue;
        }
        let path = prefixes.last().cloned().unwrap_or_default() + &std::mem::take(&mut word);
        match letter {
            '{' if path.ends_with("::") => prefixes.push(path),
            _ if path.contains("::") && !prefixes.contains(&path) => found.push(path),
            _ => {}
        }
        prefixes.truncate(prefixes.len().saturating_sub((letter == '}').into()));
    }
    found
}

fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let resolve = |from: &Module, path: String| {
        let mut module = from.clone();
        for part in path.split("::") {
            let child = [module.clone(), vec![part.into()]].concat();
            match part {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                _ if sources.contains_key(&child) => module = child,
                _ => break,
            }
        }
        Some(module).filter(|module| module != from && !module.is_empty())
    };
    let of = |(from, code): (&Module, &String)| paths(code).into_iter().filter_map(|it| resolve(from, it)).collect();
    sources.iter().map(|source| (source.0.clone(), of(source))).collect()
}

fn upward(imports: &Imports) -> Vec<String> {
    let layer = |module: &Module| LAYERS.iter().position(|it| *it == module[0]).expect("a module outside the layers");
    let all = imports.iter().flat_map(|(from, imported)| imported.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| layer(to) > layer(from))
        .map(|(a, b)| format!("{} > {}", a.join("/"), b.join("/")))
        .collect()
}

/// The modules that lie on a cycle of imports, or between two.
fn in_cycles(mut left: Imports) -> Vec<String> {
    loop {
        let before = left.clone();
        let is_imported = |module: &Module| before.values().any(|imported| imported.contains(module));
        left.retain(|module, imported| is_imported(module) && imported.iter().any(|it| before.contains_key(it)));
        if left.len() == before.len() {
            return left.keys().map(|module| module.join("/")).collect();
        }
    }
}

/// The imports between the folders and files that lie directly in a layer. In `rdma`, the trait of a NIC and the
/// backends that implement it share types, so that layer is left out.
fn between_folders(imports: &Imports) -> Imports {
    let mut between = Imports::new();
    for (from, imported) in imports.iter().filter(|(from, _)| from.len() > 1 && from[0] != "rdma") {
        let others = imported.iter().filter_map(|to| to.get(..2)).filter(|to| *to != &from[..2]);
        between.entry(from[..2].to_vec()).or_default().extend(others.map(<[_]>::to_vec));
    }
    between
}

#[test]
fn imports_go_downward_and_form_no_cycle() {
    let mut sources = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut sources);
    let imports = imports(&sources);
    assert_eq!(BTreeSet::from_iter(imports.keys().map(|module| &*module[0])), LAYERS.into());
    assert_eq!(upward(&imports), [""; 0]);
    assert_eq!(in_cycles(between_folders(&imports)), [""; 0]);
    assert_eq!(in_cycles(imports), [""; 0]);
}

#[test]
fn an_upward_import_and_a_cycle_are_found_however_they_are_written() {
    let sources = [
        ("base/a", "fn f() { crate::cli::main() }"),
        ("base", ""),
        ("cli", "use run::Options;"),
        ("cli/run", "use super::{check::{self, X}, y};"),
        ("cli/check", "use crate::cli::print;"),
    ];
    let imports = imports(&sources.map(|(it, code)| (it.split('/').map(Into::into).collect(), code.into())).into());
    assert_eq!(upward(&imports), ["base/a > cli"]);
    assert_eq!(in_cycles(imports), ["cli", "cli/check", "cli/run"]);
}

#[test]
fn two_folders_that_import_each_other_are_found_though_no_files_do() {
    let sources = [
        ("daemon", ""),
        ("daemon/node", ""),
        ("daemon/node/start", "use crate::daemon::pair::Pair;"),
        ("daemon/pair", "use crate::daemon::node::Node;"),
    ];
    let imports = imports(&sources.map(|(it, code)| (it.split('/').map(Into::into).collect(), code.into())).into());
    assert_eq!(in_cycles(between_folders(&imports)), ["daemon/node", "daemon/pair"]);
    assert_eq!(in_cycles(imports), [""; 0]);
}
