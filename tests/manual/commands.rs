//! Runs the commands of the tutorial and of the guides on the manual's own practice fleet.
//!
//! A block that is fenced as `sh` is run. One that needs hardware, root or a cluster is fenced as `sh not-run`, and only
//! the flags of its `rdmapulse` commands are checked.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rdmapulse::config::load::Source;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::common::{Process, finish, rdmapulse, reserved_port};
use crate::pages::{Page, ROOT};

const PRACTICE: &str = "docs/guides/practice.md";
/// The practice fleet's ports. The test puts free ones in their place.
const PORTS: [&str; 6] = ["19781", "19782", "19783", "19791", "19792", "19793"];
/// With no host, these commands would ask a daemon of the machine that runs the test.
const COMMANDS_WITH_HOSTS: [&str; 5] = ["status", "probe", "pause", "resume", "baseline"];

/// A busy machine may give any verdict. A command has failed if it exits 1 with an error, or with any other status.
const PRELUDE: &str = r#"
trap 'status=$?; [ $status = 3 ] || { [ $status = 1 ] && [[ $BASH_COMMAND == rdmapulse* ]] && [ ! -s "$TOP/errors" ]; } ||
      { echo "$BASH_COMMAND exited with $status" >>"$TOP/errors"; exit 1; }' ERR
sleep() { command sleep $(($1 < 4 ? $1 : 4)); }
"#;

/// The commands of a block that start with `rdmapulse`, without their comments, pipes and redirections.
fn own_commands(block: &str) -> Vec<String> {
    let joined = block.replace("\\\n", " ");
    let own = joined.lines().map(str::trim).filter(|line| line.starts_with("rdmapulse "));
    own.map(|line| line.split(['#', '|', '>', '&']).next().unwrap().trim_end_matches(" 2").into()).collect()
}

/// Runs the blocks of `pages` in one shell, and returns what each page printed.
fn run(pages: &[&Page], folder: &Path) -> Vec<String> {
    let mut script = String::from(PRELUDE);
    for (number, page) in pages.iter().enumerate() {
        for block in page.blocks().iter().filter(|block| block.kind == "sh") {
            for command in own_commands(&block.text) {
                let asks_hosts = COMMANDS_WITH_HOSTS.contains(&command.split(' ').nth(1).unwrap());
                assert!(!asks_hosts || command.contains("\"$"), "{command} names no hosts of the practice fleet");
            }
            script += &format!("exec >>$TOP/printed-{number} 2>$TOP/errors\n{}\n", block.text);
        }
    }
    // On a busy machine, `probe` would go on for half a minute in each of its steps.
    script = script.replace("rdmapulse probe ", "rdmapulse probe --duration 5s ");
    let sockets = PORTS.map(|_| reserved_port());
    for (index, port) in PORTS.iter().enumerate() {
        script = script.replace(port, &format!("<port {index}>"));
    }
    for (index, socket) in sockets.iter().enumerate() {
        script = script.replace(&format!("<port {index}>"), &socket.local_addr().unwrap().port().to_string());
    }

    let binary = rdmapulse(&[]);
    fs::create_dir(folder.join("bin")).unwrap();
    symlink(binary.get_program(), folder.join("bin/rdmapulse")).unwrap();
    for name in ["examples", "include"] {
        symlink(Path::new(ROOT).join(name), folder.join(name)).unwrap();
    }
    let path = format!("{}:{}", folder.join("bin").display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-c", &(script + "exit 0")]).current_dir(folder).process_group(0);
    shell.env_clear().env("PATH", path).env("TOP", folder);
    let mut shell = Process(shell.spawn().unwrap());
    let status = shell.0.wait().unwrap();
    kill_process_group(Pid::from_child(&shell.0), Signal::KILL).expect("the practice fleet runs to the end");

    let read = |name: String| fs::read_to_string(folder.join(name)).unwrap_or_default();
    assert!(status.success(), "{}", read("errors".into()));
    (0..pages.len()).map(|number| read(format!("printed-{number}"))).collect()
}

/// The headers of the tables of figures in the outputs that a page shows, with single spaces.
fn table_headers(text: &str) -> Vec<String> {
    let is_header = |line: &&str| line.trim_start().to_lowercase().contains("  median  ");
    text.lines().filter(is_header).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn the_commands_that_need_no_hardware_succeed_and_print_the_tables_that_are_shown() {
    let (practice, all) = (Page::read(PRACTICE), Page::all());
    let is_guide = |page: &&Page| page.path.starts_with("docs/guides") || page.path.ends_with("tutorial.md");
    let mut pages = vec![&practice];
    pages.extend(all.iter().filter(is_guide).filter(|page| page.path != practice.path));
    let folder = tempfile::tempdir().unwrap();
    let printed = run(&pages, folder.path());

    let headers = table_headers(&printed.concat());
    assert!(headers.len() >= 5, "{printed:?}");
    for page in all.iter().filter(|page| page.is_for_users()) {
        for shown in page.blocks().iter().filter(|it| it.kind == "text").flat_map(|it| table_headers(&it.text)) {
            assert!(headers.contains(&shown), "{}: no command prints {shown}\n{headers:#?}", page.path.display());
        }
    }
}

#[test]
fn every_command_of_the_manual_exists_with_its_flags() {
    let blocks = Vec::from_iter(Page::all().iter().flat_map(Page::blocks).filter(|it| it.kind.starts_with("sh")));
    let commands = Vec::from_iter(blocks.iter().flat_map(|block| own_commands(&block.text)));
    assert!(commands.len() > 40, "{commands:?}");
    for command in commands {
        // The flags before `--help` are still parsed. A variable stands for a host, a file or a time.
        let as_parsed = |word: &str| if word.contains('$') { "1h".into() } else { word.replace(['\'', '"'], "") };
        let finished = finish(rdmapulse(&[]).args(command.split_whitespace().skip(1).map(as_parsed)).arg("--help"));
        assert_eq!(finished.code, Some(0), "{command}: {}", finished.stderr);
    }
}

#[test]
fn every_config_of_the_manual_is_valid() {
    let configs = Vec::from_iter(Page::all().iter().flat_map(Page::blocks).filter(|block| block.kind == "toml"));
    assert!(configs.len() >= 5);
    for config in configs {
        let warnings = Source::default().parse(&config.text).map(|config| config.warnings());
        assert_eq!(warnings.map_err(|why| why.to_string()), Ok(Vec::new()), "{}", config.text);
    }
}
