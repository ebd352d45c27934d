//! Many hosts that only give prepared answers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;

/// The usual fleet has this many hosts. Each has these many rails, and peers on each.
pub const HOSTS: usize = 64;
pub const RAILS: usize = 8;
pub const PEERS: usize = 4;

/// Serves each of `count` hosts under a path of its own, and returns the list of them. `answer` is given the host's number.
pub fn serve(count: usize, answer: impl Fn(usize) -> String + Send + Sync + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    // One socket stands for every host, so it must be able to hold a connection to each.
    rustix::net::listen(&listener, 4096)?;
    let (hosts, answer) = (format!("http://{}/[0-{}]", listener.local_addr()?, count - 1), Arc::new(answer));
    std::thread::spawn(move || {
        for (mut stream, answer) in listener.incoming().flatten().zip(std::iter::repeat(answer)) {
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let body = answer(head[0].split('/').nth(1).unwrap().parse().unwrap());
                let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
                let _ = stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(body.as_bytes()));
            });
        }
    });
    Ok(hosts)
}

/// The same, with every answer made before the command is timed.
pub fn serve_prepared(count: usize, answer: impl Fn(usize) -> String) -> Result<String> {
    let answers = Vec::from_iter((0..count).map(answer));
    serve(count, move |host| answers[host].clone())
}
