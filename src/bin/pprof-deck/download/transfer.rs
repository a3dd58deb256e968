//! One HTTP request, within limits of time and size.
//!
//! ureq can limit the time of a whole body, but cannot tell a large one from a stalled one. So a thread of its own makes
//! the request and passes on what comes, and the caller stops listening when that is too slow.

use super::fault::FetchFault;
use super::redirect::Request;
use super::server::Server;
use std::io::Read;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

const DEFAULT_MAX_BYTES: u64 = 8 << 30;
const DEFAULT_MAX_TIME: Duration = Duration::from_secs(3600);
/// A time that no run reaches, and that any clock can add.
const FOREVER: Duration = Duration::from_secs(1 << 28);
/// A server must send this much within its [timeout](Server::timeout), again and again.
const MIN_PROGRESS: u64 = 100_000;
const DEFAULT_RETRIES: i64 = 2;
const CHUNK_LEN: usize = 1 << 16;

/// Makes requests. Proxies are taken from the usual variables.
pub struct HttpClient {
    agent: Agent,
    /// From `DEBUGINFOD_TIMEOUT`. It takes the place of each server's own.
    timeout: Option<Duration>,
    max_time: Duration,
    pub max_bytes: u64,
    /// How often a request is repeated after a failure that may pass.
    pub retries: i64,
}

/// What a request's thread sends.
enum Message {
    /// The length of the body, if it is stated.
    Head(Option<u64>),
    /// The last one is empty.
    Chunk(Vec<u8>),
}

impl HttpClient {
    pub fn from_environment() -> Result<Self, String> {
        let seconds = |name| Ok::<_, String>(limit(name)?.map(|seconds| Duration::from_secs(seconds).min(FOREVER)));
        let max_time = seconds("DEBUGINFOD_MAXTIME")?.unwrap_or(DEFAULT_MAX_TIME);
        let config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .tls_config(TlsConfig::builder().root_certs(trusted_roots()?).build());
        Ok(Self {
            agent: config.build().new_agent(),
            timeout: seconds("DEBUGINFOD_TIMEOUT")?,
            max_time,
            max_bytes: limit("DEBUGINFOD_MAXSIZE")?.unwrap_or(DEFAULT_MAX_BYTES),
            retries: number_in("DEBUGINFOD_RETRY_LIMIT")?.unwrap_or(DEFAULT_RETRIES),
        })
    }

    /// Returns when the answer's body is about to come.
    pub fn get(&self, server: &Server, parts: &[&str]) -> Result<Transfer, FetchFault> {
        let request =
            Request { url: server.url(parts), user_agent: server.user_agent, private_headers: server.headers.clone() };
        let (agent, (sender, messages)) = (self.agent.clone(), mpsc::sync_channel(4));
        std::thread::Builder::new().spawn(move || {
            if let Err(fault) = request.send(&agent).and_then(|response| pass_on(response, &sender)) {
                _ = sender.send(Err(fault));
            }
        })?;
        let (now, timeout) = (Instant::now(), self.timeout.unwrap_or(server.timeout));
        let (max_time, max_bytes) = (self.max_time, self.max_bytes);
        let mut transfer = Transfer {
            messages,
            len: None,
            received: 0,
            due_time: now + timeout,
            due_bytes: MIN_PROGRESS,
            started: now,
            timeout,
            max_time,
            max_bytes,
        };
        if let Message::Head(len) = transfer.receive()? {
            transfer.len = len;
        }
        transfer.check_size(transfer.len.unwrap_or(0))?;
        Ok(transfer)
    }
}

/// The body of an answer. Dropping it ends the request's thread, once that gets its next bytes.
pub struct Transfer {
    messages: Receiver<Result<Message, FetchFault>>,
    pub len: Option<u64>,
    received: u64,
    /// By when the server must have sent `due_bytes` in all.
    due_time: Instant,
    due_bytes: u64,
    started: Instant,
    timeout: Duration,
    max_time: Duration,
    max_bytes: u64,
}

impl Transfer {
    /// `None` at the end of a whole body.
    pub fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, FetchFault> {
        let Message::Chunk(chunk) = self.receive()? else { return Ok(None) };
        self.received += chunk.len() as u64;
        self.check_size(self.received)?;
        if self.received >= self.due_bytes {
            (self.due_time, self.due_bytes) = (Instant::now() + self.timeout, self.received + MIN_PROGRESS);
        }
        match self.len.filter(|&len| chunk.is_empty() && len != self.received) {
            Some(len) => Err(FetchFault::broke_off(format!("it announced {len} bytes, and sent {}", self.received))),
            None => Ok(Some(chunk).filter(|chunk| !chunk.is_empty())),
        }
    }

    fn receive(&self) -> Result<Message, FetchFault> {
        let (slow, late) = (self.due_time, self.started + self.max_time);
        let wait = slow.min(late).checked_duration_since(Instant::now());
        wait.and_then(|wait| self.messages.recv_timeout(wait).ok()).unwrap_or_else(|| {
            Err(FetchFault::TimedOut(match slow <= late {
                true => format!("timed out: less than 100 kB in {} s (DEBUGINFOD_TIMEOUT)", self.timeout.as_secs()),
                false => format!("timed out: not done after {} s (DEBUGINFOD_MAXTIME)", self.max_time.as_secs()),
            }))
        })
    }

    fn check_size(&self, len: u64) -> Result<(), FetchFault> {
        if len > self.max_bytes { Err(too_large(self.max_bytes)) } else { Ok(()) }
    }
}

pub fn too_large(max_bytes: u64) -> FetchFault {
    FetchFault::Other(format!("the file is over the limit of {max_bytes} bytes (DEBUGINFOD_MAXSIZE)"))
}

/// Runs on the request's thread: sends the head and then each chunk of the body, until nobody listens.
fn pass_on(
    response: ureq::http::Response<ureq::Body>,
    sender: &SyncSender<Result<Message, FetchFault>>,
) -> Result<(), FetchFault> {
    FetchFault::of_status(&response).map_or(Ok(()), Err)?;
    // ureq removes `Content-Length` from an answer that it decompresses. debuginfod's own header is of the file.
    let number = |name| response.headers().get(name)?.to_str().ok()?.trim().parse().ok();
    let mut message = Message::Head(number("x-debuginfod-size").or_else(|| number("content-length")));
    let mut body = response.into_body().into_reader();
    loop {
        let is_last = matches!(&message, Message::Chunk(chunk) if chunk.is_empty());
        if sender.send(Ok(message)).is_err() || is_last {
            return Ok(());
        }
        let mut chunk = vec![0; CHUNK_LEN];
        let len =
            body.read(&mut chunk).map_err(|error| FetchFault::broke_off(format!("the answer broke off: {error}")))?;
        chunk.truncate(len);
        message = Message::Chunk(chunk);
    }
}

/// The number in an environment variable, if that is set.
fn number_in(name: &str) -> Result<Option<i64>, String> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(None) };
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    number.map(Some).ok_or_else(|| format!("{name} is {text:?}, which is not a whole number"))
}

/// The limit in an environment variable. As in the debuginfod client, 0 or less means no limit.
fn limit(name: &str) -> Result<Option<u64>, String> {
    Ok(number_in(name)?.map(|number| if number > 0 { number.unsigned_abs() } else { u64::MAX }))
}

/// The certificate authorities to trust: Mozilla's, unless `SSL_CERT_FILE` names others, as it does where a company has an authority of its own.
fn trusted_roots() -> Result<RootCerts, String> {
    let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(RootCerts::WebPki);
    };
    let text = std::fs::read(&path).map_err(|error| format!("SSL_CERT_FILE: {}: {error}", path.display()))?;
    let certificates = ureq::tls::parse_pem(&text).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    match &Vec::from_iter(certificates)[..] {
        [] => Err(format!("SSL_CERT_FILE: {} has no certificate in PEM form", path.display())),
        certificates => Ok(RootCerts::new_with_certs(certificates)),
    }
}
