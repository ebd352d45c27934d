//! Many hosts that only give prepared answers, and what a command takes on them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::common::daemon::proc_status;
use crate::common::harness::rdmapulse;

pub const HOSTS: usize = 512;
pub const RAILS: usize = 8;

/// Serves each host under a path of its own, and returns the list of them. `answer` is given the host's number.
pub fn serve(answer: impl Fn(usize) -> String + Send + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let hosts = format!("http://{}/[0-{}]", listener.local_addr()?, HOSTS - 1);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let body = answer(head[0].split('/').nth(1).unwrap().parse().unwrap());
            let _ =
                stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes());
        }
    });
    Ok(hosts)
}

/// The seconds and the peak MiB of a command, and what it printed.
pub fn run(arguments: &[&str]) -> Result<([f64; 2], String)> {
    let output = tempfile::NamedTempFile::new()?;
    let (began, mut peak) = (Instant::now(), 0_f64);
    let mut child = rdmapulse(arguments).stdout(output.reopen()?).spawn()?;
    while child.try_wait()?.is_none() {
        peak = peak.max(proc_status(child.id(), "VmHWM").unwrap_or(0.0) / 1024.0);
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(([began.elapsed().as_secs_f64(), peak], std::fs::read_to_string(output)?))
}
