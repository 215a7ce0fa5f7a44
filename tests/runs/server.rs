//! A server on loopback that has one package, and can misbehave.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Normal,
    Truncated,
    Corrupt,
    RateLimited,
    /// Refuses each request the first time.
    Busy,
    Stalled,
}

#[derive(Clone)]
pub struct PackageServer {
    pub address: std::net::SocketAddr,
    pub behaviour: Arc<Mutex<Behaviour>>,
    pub downloads: Arc<Mutex<usize>>,
}

impl PackageServer {
    /// With `Behaviour::Corrupt`, the server sends `corrupt` in place of `package`.
    pub fn start(indexes: Vec<(&'static str, String)>, file: &'static str, package: Vec<u8>, corrupt: Vec<u8>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = Self { address, behaviour: Arc::new(Mutex::new(Behaviour::Normal)), downloads: Arc::default() };
        let Self { behaviour, downloads, .. } = server.clone();
        std::thread::spawn(move || {
            let (mut stalled, mut refused) = (Vec::new(), std::collections::HashSet::new());
            for mut stream in listener.incoming().flatten() {
                let request: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let (line, behaviour) = (request.first().cloned().unwrap_or_default(), *behaviour.lock().unwrap());
                *downloads.lock().unwrap() += usize::from(line.contains(file));
                let index = indexes.iter().find(|(name, _)| line.contains(&format!("{name} ")));
                let (status, body) = match behaviour {
                    Behaviour::Busy if refused.insert(line.clone()) => {
                        (if line.contains(file) { 429 } else { 503 }, &[][..])
                    }
                    _ if !line.contains(file) => index.map_or((404, &[][..]), |(_, text)| (200, text.as_bytes())),
                    Behaviour::RateLimited => (429, &[][..]),
                    Behaviour::Corrupt => (200, &corrupt[..]),
                    _ => (200, &package[..]),
                };
                let is_partial = line.contains(file) && matches!(behaviour, Behaviour::Truncated | Behaviour::Stalled);
                let sent = if line.starts_with("HEAD") { 0 } else { body.len() / if is_partial { 2 } else { 1 } };
                write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                    .and_then(|()| stream.write_all(&body[..sent]))
                    .ok();
                stalled.extend((is_partial && behaviour == Behaviour::Stalled).then_some(stream));
            }
        });
        server
    }
}
