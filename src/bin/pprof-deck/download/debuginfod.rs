//! Asks debuginfod servers for ELF files, and shares the cache of elfutils' client.

use super::cache::{self, DEFAULT_MISS_TIME};
use super::fault::FetchFault;
use super::fetch::{self, CachePlace, Fetcher};
use super::server::Server;
use pprof_deck::{FileKind, WantedFile};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;
use ureq::http::{HeaderMap, HeaderName};

/// As in elfutils: a server may have to unpack a large package first.
const TIMEOUT: Duration = Duration::from_secs(90);
const ID_DIGITS: std::ops::RangeInclusive<usize> = 4..=128;

pub struct Debuginfod {
    servers: Vec<Server>,
    /// Whether `DEBUGINFOD_URLS` has more servers than those.
    has_skipped: bool,
    /// The cache's top folder.
    root: PathBuf,
    /// For how long a file that no server had is not asked for again.
    miss_time: Duration,
}

impl Debuginfod {
    /// What is wrong with a single server or header goes into `warnings`, and the others are used.
    pub fn from_environment(warnings: &mut Vec<String>) -> Result<Self, String> {
        let urls = std::env::var_os("DEBUGINFOD_URLS").unwrap_or_default();
        let urls = urls.to_string_lossy();
        if urls.trim().is_empty() {
            return Err("DEBUGINFOD_URLS names no server; set it to their URLs, with spaces between them".into());
        }
        let headers = extra_headers(warnings);
        let (mut servers, mut needs_signature, mut has_skipped) = (Vec::new(), false, false);
        for word in urls.split_whitespace() {
            // A word such as `ima:enforcing` is the policy for the URLs up to the next such word.
            if let Some(policy) = word.strip_prefix("ima:") {
                needs_signature = !matches!(policy, "ignore" | "permissive");
                continue;
            }
            let why = match Server::new(word, TIMEOUT) {
                Ok(server) if needs_signature => format!(
                    "{server} is skipped, since its files must have valid signatures and we cannot check those; \
                     to trust it without, set DEBUGINFOD_URLS={server}"
                ),
                Ok(mut server) => {
                    server.headers.clone_from(&headers);
                    servers.push(server);
                    continue;
                }
                Err(why) => format!("{why}, and is skipped"),
            };
            warnings.push(format!("DEBUGINFOD_URLS: {why}"));
            has_skipped = true;
        }
        let older = || Some(cache::path_in("HOME")?.join(".debuginfod_client_cache")).filter(|older| older.is_dir());
        let usual = || Some(cache::user_caches()?.join("debuginfod_client"));
        let root = cache::path_in("DEBUGINFOD_CACHE_PATH").or_else(older).or_else(usual);
        let root = root.ok_or("there is no home folder for the cache; set DEBUGINFOD_CACHE_PATH")?;
        let seconds = std::fs::read_to_string(root.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
        Ok(Self { servers, has_skipped, root, miss_time: seconds.map_or(DEFAULT_MISS_TIME, Duration::from_secs) })
    }

    /// If it returns `None` for a file that debuginfod could have, it adds to `reasons`.
    pub fn get(&self, wanted: &WantedFile, fetcher: &Fetcher, reasons: &mut Vec<String>) -> Option<File> {
        let kind = match wanted.kind() {
            FileKind::Binary if wanted.image_key().is_none() => "executable",
            FileKind::Dwarf => "debuginfo",
            _ => return None,
        };
        let is_id = |id: &&str| {
            ID_DIGITS.contains(&id.len())
                && id.len().is_multiple_of(2)
                && id.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        let id = unpadded(wanted.build_id().filter(is_id)?).to_ascii_lowercase();
        let path = self.root.join(&id).join(kind);
        if let Some(file) = fetch::cached(&path, wanted) {
            return Some(file);
        }
        if cache::is_fresh_miss(&path, self.miss_time) {
            reasons.push(format!("no debuginfod server had it in the last {} s", self.miss_time.as_secs()));
            return None;
        }
        // Other clients trust our record of a miss, and may be able to ask the servers that we skipped.
        let mut all_lack_it = !self.has_skipped && !self.servers.is_empty();
        for server in &self.servers {
            match fetcher.file(server, &["buildid", &id, kind], wanted, &CachePlace { root: &self.root, path: &path }) {
                Ok(file) => return Some(file),
                Err(fault) => {
                    all_lack_it &= matches!(fault, FetchFault::Missing);
                    reasons.push(fetcher.report(server, wanted, &fault));
                }
            }
        }
        if all_lack_it {
            cache::remember_miss(&path);
        }
        None
    }
}

/// perf fills up ids of 8 or 16 bytes to 20 with zeros.
fn unpadded(id: &str) -> &str {
    let is_padded = |&len: &usize| id.len() == 40 && id[len..].bytes().all(|digit| digit == b'0');
    &id[..[16, 32].into_iter().find(is_padded).unwrap_or(id.len())]
}

/// The `Name: value` lines of `DEBUGINFOD_HEADERS_FILE`, which is how private servers get a token.
fn extra_headers(warnings: &mut Vec<String>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let Some(path) = cache::path_in("DEBUGINFOD_HEADERS_FILE") else { return headers };
    let mut warn = |why: String| warnings.push(format!("DEBUGINFOD_HEADERS_FILE: {}: {why}", path.display()));
    let text = std::fs::read_to_string(&path).inspect_err(|error| warn(error.to_string())).unwrap_or_default();
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    for (line, number) in lines {
        let (name, value) = line.split_once(':').unwrap_or_default();
        match (name.trim().parse::<HeaderName>(), value.trim().parse()) {
            (Ok(name), Ok(value)) => _ = headers.append(name, value),
            // The line itself may be a secret.
            _ => warn(format!("line {number} is not `Name: value`, and is skipped")),
        }
    }
    headers
}
