//! The median round trip of `rdmapulse bench` on the `cpu` engine beside that of perftest's
//! matching tool, from rxe0 to rxe1. It needs Debian's perftest, and a quiet machine:
//!
//!     scripts/soft-roce --cargo bench --bench perftest [-- write send read fetch-add]

#[path = "../common/mod.rs"]
mod common;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use common::harness::Process;

/// An operation of `bench`, and the tool that does the same.
#[derive(Clone, Copy)]
struct Operation {
    name: &'static str,
    tool: &'static str,
    /// For a ping-pong the tool reports half of the round trip, and may inline.
    is_ping_pong: bool,
}

const OPERATIONS: [Operation; 4] = [
    Operation { name: "write", tool: "ib_write_lat", is_ping_pong: true },
    Operation { name: "send", tool: "ib_send_lat", is_ping_pong: true },
    Operation { name: "read", tool: "ib_read_lat", is_ping_pong: false },
    Operation { name: "fetch-add", tool: "ib_atomic_lat", is_ping_pong: false },
];

const RDMAPULSE: &str = env!("CARGO_BIN_EXE_rdmapulse");
/// GID index 1 holds the guest's IPv4 addresses.
const COMMON_FLAGS: &str = "-F -x 1";
const OUR_PORT: u16 = 18585;
const THEIR_PORT: u16 = 18515;
/// The only size that an atomic has.
const SIZE: u32 = 8;
const ITERATIONS: u32 = 1000;
const MOST_RATIO: f64 = 1.02;
const RUNS: usize = 20;
/// By the sign test, the 6th and 15th of 20 values hold their true median with 95.9% confidence.
/// It takes no harm from the odd run in which both ends share a core.
const INTERVAL: [usize; 2] = [5, 14];

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn command(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).args(COMMON_FLAGS.split(' '));
    command
}

fn is_listening(port: u16) -> bool {
    // State 0A is LISTEN.
    let listens = |line: &str| line.contains(&format!(":{port:04X} ")) && line.contains(" 0A ");
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().flat_map(std::fs::read_to_string).any(|table| table.lines().any(listens))
}

/// Starts a server on rxe1, and waits until it listens.
fn start_server(program: &str, arguments: &str, port: u16) -> Result<Process> {
    let mut command = command(program, &format!("{arguments} -p {port} -d rxe1"));
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut server = Process(child.with_context(|| format!("cannot run {program}; is perftest installed?"))?);
    let began = Instant::now();
    while !is_listening(port) {
        ensure!(server.0.try_wait()?.is_none() && began.elapsed().as_secs() < 30, "this does not listen: {command:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(server)
}

/// Runs a client on rxe0, and returns its output.
fn run_client(program: &str, arguments: &str, port: u16) -> Result<String> {
    let client = command(program, &format!("{arguments} -p {port} -d rxe0 127.0.0.1")).output()?;
    let [text, stderr] = [&client.stdout, &client.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(client.status.success(), "{program} failed:\n{text}{stderr}");
    Ok(text.into())
}

/// rdmapulse's median round trip in microseconds. perftest turns inlining off on a device that it does not know, such
/// as Soft-RoCE, so neither tool inlines.
fn rdmapulse_median(operation: Operation) -> Result<f64> {
    let arguments = format!("bench --json --engine cpu -I 0 --op {} -s {SIZE} -n {ITERATIONS}", operation.name);
    let text = run_client(RDMAPULSE, &arguments, OUR_PORT)?;
    let row = &serde_json::from_str::<serde_json::Value>(&text)?["results"][0];
    ensure!(row["errors"] == 0 && row["timeouts"] == 0, "bench lost pings; is the machine busy?\n{text}");
    Ok(1e6 * row["rtt_seconds"]["median"].as_f64().with_context(|| format!("bench gave no median:\n{text}"))?)
}

/// perftest's median round trip in microseconds.
fn perftest_median(Operation { name, tool, is_ping_pong }: Operation) -> Result<f64> {
    let options = match name {
        "fetch-add" => "-A FETCH_AND_ADD".into(),
        _ => format!("-s {SIZE} {}", if is_ping_pong { "-I 0" } else { "" }),
    };
    let arguments = format!("{options} -n {ITERATIONS}");
    let _server = start_server(tool, &arguments, THEIR_PORT)?;
    let text = run_client(tool, &arguments, THEIR_PORT)?;
    let row = text.lines().skip_while(|line| !line.contains("t_typical")).nth(1).unwrap_or_default();
    let figures: Vec<f64> = row.split_whitespace().map_while(|word| word.parse().ok()).collect();
    match figures[..] {
        [size, _, _, _, typical, ..] if size == f64::from(SIZE) => Ok(typical * if is_ping_pong { 2.0 } else { 1.0 }),
        _ => bail!("{tool} gave no result for {SIZE} B:\n{text}"),
    }
}

/// Prints one row for `bench`, and with `noise_floor` another for perftest against itself.
fn compare(operation: Operation, noise_floor: bool) -> Result<()> {
    type Tool = fn(Operation) -> Result<f64>;
    let tools: [(&str, Tool); 3] =
        [(operation.tool, perftest_median), (operation.name, rdmapulse_median), ("noise floor", perftest_median)];
    let tools = &tools[..2 + usize::from(noise_floor)];
    let mut runs = [[0.0; 3]; RUNS];
    for (number, run) in runs.iter_mut().enumerate() {
        // The tool that goes first rotates from run to run.
        for tool in (number..number + tools.len()).map(|index| index % tools.len()) {
            run[tool] = tools[tool].1(operation)?;
        }
    }
    for (tool, (name, _)) in tools.iter().enumerate().skip(1) {
        let [own, theirs] = [tool, 0].map(|tool| median(&sorted(runs.iter().map(|run| run[tool]))));
        let ratios = sorted(runs.iter().map(|run| run[tool] / run[0]));
        let ([low, high], ratio) = (INTERVAL.map(|rank| ratios[rank]), median(&ratios));
        println!("{name:11} {own:7.1}  {:13} {theirs:7.1}  {ratio:.3}  {low:.3} to {high:.3}", operation.tool);
        if *name == operation.name {
            println!("  target {MOST_RATIO} {}", common::verdict(ratio <= MOST_RATIO));
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    ensure!(
        Path::new("/run/soft-roce").exists(),
        "run it in the guest: scripts/soft-roce --cargo bench --bench perftest"
    );
    let find = |name: String| {
        let known = OPERATIONS.into_iter().find(|operation| operation.name == name);
        known.with_context(|| format!("{name:?} is not one of {:?}", OPERATIONS.map(|operation| operation.name)))
    };
    let picked: Vec<_> = common::arguments().into_iter().map(find).collect::<Result<_>>()?;
    // Starting takes longer than a run. It sleeps between clients, and each gets new queue pairs.
    let _server = start_server(RDMAPULSE, "bench --keep --engine cpu", OUR_PORT)?;

    println!("Median round trips in us, over {RUNS} alternating runs of {ITERATIONS} pings of {SIZE} B, not inline.");
    println!("The noise floor is perftest against itself.\n");
    println!("{:11} {:>7}  {:13} {:>7}  ratio  95% interval", "bench --op", "us", "against", "us");
    for (index, &operation) in if picked.is_empty() { &OPERATIONS[..] } else { &picked }.iter().enumerate() {
        compare(operation, index == 0)?;
    }
    Ok(())
}
