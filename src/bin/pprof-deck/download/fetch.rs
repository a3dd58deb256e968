//! Gets one file from one server into a cache.

use super::fault::FetchFault;
use super::meter::Meter;
use super::server::Server;
use super::transfer::HttpClient;
use super::{cache, verify};
use pprof_deck::WantedFile;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How much of a server's text goes into a note.
const MAX_TEXT_LEN: usize = 260;
/// The wait before the first retry, unless the server names one. It doubles for each further one, four times at most.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// Where a file is to be kept.
pub struct CachePlace<'a> {
    /// The cache's top folder.
    pub root: &'a Path,
    pub path: &'a Path,
}

pub struct Fetcher {
    client: HttpClient,
    meter: Arc<Meter>,
    cache_has_failed: AtomicBool,
}

impl Fetcher {
    pub fn new(meter: Arc<Meter>) -> Result<Self, String> {
        Ok(Self { client: HttpClient::from_environment()?, meter, cache_has_failed: AtomicBool::new(false) })
    }

    /// Downloads the file at `parts`, expands it if it is a cabinet, checks it, and keeps it.
    pub fn file(
        &self,
        server: &Server,
        parts: &[&str],
        wanted: &WantedFile,
        place: &CachePlace<'_>,
    ) -> Result<File, FetchFault> {
        if server.is_given_up() {
            return Err(FetchFault::TimedOut("not asked, since it has stopped answering".into()));
        }
        let received = self.download_with_retries(server, parts, place.root);
        server.count_outcome(received.as_ref().is_err_and(FetchFault::is_outage));
        let mut file = received?;
        if verify::is_cabinet(&file)? {
            let mut expanded = cache::scratch(place.root)?;
            verify::expand(file, &mut expanded, self.client.max_bytes)?;
            file = expanded;
        }
        verify::check(&file, wanted)?;
        self.keep(&file, place.path);
        Ok(file)
    }

    /// Returns what a module's notes say of a server that gave no file. Those are shown only for the worst modules, or
    /// with `--verbose`, so a server's first failure is also printed as a warning.
    pub fn report(&self, server: &Server, wanted: &WantedFile, fault: &FetchFault) -> String {
        if let FetchFault::Missing = fault {
            return format!("not found on {server}");
        }
        if server.fails_first_time() {
            self.meter.warn(&format!("{server}: {}: {fault}", wanted.name()));
        }
        format!("{server}: {fault}")
    }

    /// The start of a small file.
    pub fn text(&self, server: &Server, parts: &[&str]) -> Option<String> {
        let chunk = self.client.get(server, parts).and_then(|mut transfer| transfer.next_chunk()).ok()??;
        Some(String::from_utf8_lossy(&chunk[..chunk.len().min(MAX_TEXT_LEN)]).trim().to_owned())
    }

    fn download_with_retries(&self, server: &Server, parts: &[&str], root: &Path) -> Result<File, FetchFault> {
        for retry in 0..self.client.retries {
            let asked_pause = match self.download(server, parts, root) {
                Err(FetchFault::Transient { retry_after, .. }) => retry_after,
                Err(FetchFault::Unreachable(_)) => None,
                outcome => return outcome,
            };
            std::thread::sleep(asked_pause.unwrap_or(FIRST_PAUSE * (1 << retry.min(4))));
        }
        self.download(server, parts, root)
    }

    fn download(&self, server: &Server, parts: &[&str], root: &Path) -> Result<File, FetchFault> {
        if let Some(folder) = server.folder() {
            return File::open(folder.join(parts.join("/")))
                .map_err(|error| if error.kind() == ErrorKind::NotFound { FetchFault::Missing } else { error.into() });
        }
        let mut transfer = self.client.get(server, parts)?;
        let (mut file, mut start) = (cache::scratch(root)?, Vec::<u8>::new());
        let mut running = self.meter.start(transfer.len.unwrap_or(0));
        while let Some(chunk) = transfer.next_chunk()? {
            start.extend(chunk.iter().take(4 - start.len()));
            if start.len() == 4 {
                verify::check_start(&start)?;
            }
            file.write_all(&chunk)?;
            running.advance(chunk.len() as u64);
        }
        Ok(file)
    }

    /// A file that cannot be kept still serves this run.
    fn keep(&self, file: &File, path: &Path) {
        if let Err(error) = cache::keep(file, path)
            && !self.cache_has_failed.swap(true, Ordering::Relaxed)
        {
            self.meter.warn(&format!("{}: the download cannot be kept: {error}", path.display()));
        }
    }
}

/// A file that an earlier run, or another program, has left at `path`.
pub fn cached(path: &Path, wanted: &WantedFile) -> Option<File> {
    Some(path)
        .filter(|path| path.is_file())
        .and_then(|path| File::open(path).ok())
        .filter(|file| verify::check(file, wanted).is_ok())
}
