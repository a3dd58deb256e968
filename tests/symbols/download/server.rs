//! An HTTP server on loopback that does whatever a test says.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct MockServer {
    pub url: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl MockServer {
    /// `answer` gets each request's target, on a thread of its own. The server is also a proxy that answers for any host.
    pub fn new(answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let (heads, answer) = (server.heads.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (heads, answer) = (heads.clone(), answer.clone());
                std::thread::spawn(move || {
                    let mut head = read_head(&stream);
                    if head.starts_with("CONNECT") {
                        _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                        head = read_head(&stream);
                    }
                    heads.lock().unwrap().push(head.clone());
                    answer(target(&head), &mut stream);
                });
            }
        });
        server
    }

    /// Has these files, by target, and no others.
    pub fn with_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let files = std::collections::HashMap::<_, _>::from_iter(files);
        Self::new(move |target, stream| match files.get(target) {
            Some(file) => send(stream, "200 OK", file),
            None => send(stream, "404 Not Found", b"no"),
        })
    }

    /// The request line and headers of each request since the last call.
    pub fn take_heads(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }

    pub fn take_targets(&self) -> Vec<String> {
        self.take_heads().iter().map(|head| target(head).to_owned()).collect()
    }
}

fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n")
}

fn target(head: &str) -> &str {
    head.split(' ').nth(1).unwrap_or_default()
}

/// `status` may go on with further headers.
pub fn send(stream: &mut TcpStream, status: &str, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    _ = stream.write_all(&[head.as_bytes(), body].concat());
}
