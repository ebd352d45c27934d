//! What must hold of every parser, tried on mutations of good input from a fixed seed. `scripts/fuzz` tries the same
//! properties for longer, led by coverage.

mod targets;

use fastrand::Rng;
use targets::{TARGETS, Target};

/// What parsers tend to trip over.
const TOKENS: &[&str] = &[
    "0",
    "-1",
    "255",
    "65535",
    "4294967295",
    "18446744073709551615",
    "1e999",
    "null",
    "[",
    "]",
    ",",
    "-",
    ":",
    "\"",
    " ",
    "\n",
    "\r",
    "\0",
    "µ",
];

fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + random.usize(..4));
    let token = TOKENS[random.usize(..TOKENS.len())].as_bytes();
    match random.u32(..4) {
        0 => input[start..end].iter_mut().for_each(|byte| *byte ^= 1 << random.u32(..8)),
        1 => drop(input.drain(start..end)),
        2 => drop(input.splice(start..end, token.iter().copied())),
        // Another number in the place of the next, which keeps the rest well formed.
        _ => {
            let start = start + input[start..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let end = start + input[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            input.splice(start..end, token.iter().copied());
        }
    }
}

fn try_mutations(name: &str, cases: u64) {
    let Target { check, samples, .. } = TARGETS.iter().find(|target| target.name == name).unwrap();
    let samples = samples();
    samples.iter().for_each(|sample| assert!(check(sample), "{:?} is good", String::from_utf8_lossy(sample)));
    let accepted = (0..cases).filter(|&seed| {
        let mut random = Rng::with_seed(seed);
        let mut input = samples[random.usize(..samples.len())].clone();
        (0..random.u32(1..4)).for_each(|_| mutate(&mut input, &mut random));
        std::panic::catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("seed {seed}: {}", input.escape_ascii()))
    });
    let accepted = accepted.count() as u64;
    assert!(
        accepted > cases / 100 && accepted < cases,
        "{accepted} of {cases} were accepted, so one side is hardly tried"
    );
}

#[test]
fn control_messages() {
    try_mutations("messages", 20_000);
}

#[test]
fn wqes_and_cqes() {
    try_mutations("wqes", 20_000);
    try_mutations("cqes", 5000);
}

#[test]
fn rings_of_loops() {
    try_mutations("loops", 2000);
}

#[test]
fn sysfs_values() {
    try_mutations("sysfs", 1000);
}

#[test]
fn host_ranges() {
    try_mutations("hosts", 2000);
}

#[test]
fn durations() {
    try_mutations("durations", 20_000);
}

#[test]
fn configs() {
    try_mutations("config", 2000);
}

#[test]
fn baseline_files() {
    try_mutations("baselines", 1000);
}
