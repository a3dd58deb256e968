//! Asks debuginfod servers for ELF files, and shares the cache of elfutils' client.

use super::cache::{self, DEFAULT_MISS_TIME};
use super::fetch::{self, CachePlace, Fetcher};
use super::server::Server;
use super::transfer::FetchFault;
use pprof_deck::{FileKind, WantedFile};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

/// As in elfutils: a server may have to unpack a large package first.
const PATIENCE: Duration = Duration::from_secs(90);
const ID_DIGITS: std::ops::RangeInclusive<usize> = 4..=128;

pub struct Debuginfod {
    servers: Vec<Server>,
    root: PathBuf,
    miss_time: Duration,
}

impl Debuginfod {
    pub fn from_environment() -> Result<Self, String> {
        let (urls, headers) = (std::env::var("DEBUGINFOD_URLS").unwrap_or_default(), extra_headers()?);
        if urls.split_whitespace().any(|word| word == "ima:enforcing") {
            return Err("DEBUGINFOD_URLS has ima:enforcing, but signatures are not checked here".into());
        }
        let mut servers = Vec::new();
        for url in urls.split_whitespace().filter(|word| !word.starts_with("ima:")) {
            let mut server = Server::new(url, PATIENCE).map_err(|why| format!("DEBUGINFOD_URLS: {why}"))?;
            server.headers.clone_from(&headers);
            servers.push(server);
        }
        if servers.is_empty() {
            return Err("DEBUGINFOD_URLS names no server; set it to their URLs, with spaces between them".into());
        }
        let older = || Some(cache::folder_in("HOME")?.join(".debuginfod_client_cache")).filter(|older| older.is_dir());
        let usual = || Some(cache::user_caches()?.join("debuginfod_client"));
        let root = cache::folder_in("DEBUGINFOD_CACHE_PATH").or_else(older).or_else(usual);
        let root = root.ok_or("there is no home folder for the cache; set DEBUGINFOD_CACHE_PATH")?;
        let seconds = std::fs::read_to_string(root.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
        Ok(Self { servers, root, miss_time: seconds.map_or(DEFAULT_MISS_TIME, Duration::from_secs) })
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
        let mut all_lack_it = true;
        for server in &self.servers {
            match fetcher.file(server, &["buildid", &id, kind], wanted, &CachePlace { root: &self.root, path: &path }) {
                Ok(file) => return Some(file),
                Err(fault) => {
                    all_lack_it &= matches!(fault, FetchFault::Missing);
                    reasons.push(fetch::reason(server, &fault));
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
fn extra_headers() -> Result<Vec<(String, String)>, String> {
    let Some(path) = std::env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };
    let text = std::fs::read_to_string(&path);
    let text = text.map_err(|error| format!("DEBUGINFOD_HEADERS_FILE: {}: {error}", path.display()))?;
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    Ok(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
}
