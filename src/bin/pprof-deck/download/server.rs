//! A server that the user has named, and how it has behaved in this run.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;
use ureq::http::Uri;

/// After this many requests in a row have had no answer in time, a server is not asked again.
const MAX_SILENCES: u32 = 3;

pub struct Server {
    /// Without a slash at its end.
    base: String,
    /// The same, without a user and password.
    shown: String,
    /// How long it may take for each 100 kB, unless the user has chosen a time.
    pub patience: Duration,
    pub headers: Vec<(String, String)>,
    silences: AtomicU32,
    has_failed: AtomicBool,
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(char::is_alphanumeric))
}

impl Server {
    pub fn new(url: &str, patience: Duration) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (scheme, rest) = (scheme.to_ascii_lowercase(), rest.trim_end_matches('/'));
        let authority = rest.split('/').next().unwrap_or_default();
        let shown = format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..]);
        let base = format!("{scheme}://{rest}");
        let has_host = base.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        if !matches!(&*scheme, "http" | "https") || !has_host || rest.contains(['?', '#']) {
            return Err(format!("{shown:?} is not an http or https URL without a query"));
        }
        let (headers, silences, has_failed) = Default::default();
        Ok(Self { base, shown, patience, headers, silences, has_failed })
    }

    pub fn is_secure(&self) -> bool {
        self.base.starts_with("https:")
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
        self.silences.load(Ordering::Relaxed) >= MAX_SILENCES
    }

    pub fn count_answer(&self, in_time: bool) {
        match in_time {
            true => self.silences.store(0, Ordering::Relaxed),
            false => _ = self.silences.fetch_add(1, Ordering::Relaxed),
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
