//! A server that the user has named, and how it has behaved in this run.

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;
use ureq::http::{HeaderMap, Uri};

/// After this many files in a row have met an [outage](super::fault::FetchFault::is_outage), a server is not asked again.
const MAX_OUTAGES: u32 = 3;

pub struct Server {
    /// Its URL, without a slash at the end.
    base: String,
    /// The same, without a user and password.
    shown: String,
    /// How long it may take for each 100 kB, unless the user has chosen a time.
    pub timeout: Duration,
    pub user_agent: &'static str,
    /// The user's own headers, which may hold a token.
    pub headers: HeaderMap,
    outages_in_a_row: AtomicU32,
    has_failed: AtomicBool,
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(char::is_alphanumeric))
}

impl Server {
    pub fn new(url: &str, timeout: Duration) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (scheme, rest) = (scheme.to_ascii_lowercase(), rest.trim_end_matches('/'));
        let authority = rest.split('/').next().unwrap_or_default();
        let shown = format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..]);
        let base = format!("{scheme}://{rest}");
        let has_host = base.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        let is_usable = matches!(&*scheme, "http" | "https") && has_host || scheme == "file";
        if !is_usable || rest.contains(['?', '#']) {
            return Err(format!("{shown:?} is not an http, https or file URL without a query"));
        }
        Ok(Self {
            base,
            shown,
            timeout,
            user_agent: concat!("pprof-deck/", env!("CARGO_PKG_VERSION")),
            headers: HeaderMap::new(),
            outages_in_a_row: AtomicU32::new(0),
            has_failed: AtomicBool::new(false),
        })
    }

    /// The folder of a `file://` URL, which is read without any request.
    pub fn folder(&self) -> Option<&Path> {
        self.base.strip_prefix("file://").map(|path| Path::new(path.strip_prefix("localhost").unwrap_or(path)))
    }

    /// The URL of a file. Each of `parts` stays one part of its path, whatever it holds.
    pub fn url(&self, parts: &[&str]) -> String {
        let mut url = self.base.clone();
        for part in parts {
            url.push('/');
            for byte in part.bytes() {
                match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                    true => url.push(byte.into()),
                    false => _ = write!(url, "%{byte:02X}"),
                }
            }
        }
        url
    }

    pub fn is_given_up(&self) -> bool {
        self.outages_in_a_row.load(Ordering::Relaxed) >= MAX_OUTAGES
    }

    pub fn count_outcome(&self, is_outage: bool) {
        match is_outage {
            false => self.outages_in_a_row.store(0, Ordering::Relaxed),
            true => _ = self.outages_in_a_row.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Notes a failure, and says whether it is the first.
    pub fn fails_first_time(&self) -> bool {
        !self.has_failed.swap(true, Ordering::Relaxed)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
