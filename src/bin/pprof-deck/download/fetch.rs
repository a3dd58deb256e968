//! Gets one file from one server into a cache.

use super::meter::Meter;
use super::server::Server;
use super::transfer::{FetchFault, HttpClient};
use super::{cache, verify};
use pprof_deck::WantedFile;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// How much of a server's text goes into a note.
const MAX_TEXT_LEN: usize = 260;

/// Where a file is to be kept.
pub struct CachePlace<'a> {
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
            return Err(FetchFault::Silent("not asked, since it has stopped answering".into()));
        }
        let outcome =
            self.download(server, parts, place.root).and_then(|file| verify::check(&file, wanted).map(|()| file));
        server.count_answer(!matches!(outcome, Err(FetchFault::Silent(_))));
        match &outcome {
            Ok(file) => self.keep(file, place.path),
            // A module's own notes are shown only if it is among the worst, or with --verbose.
            Err(FetchFault::Silent(why) | FetchFault::Other(why)) if server.fails_first_time() => {
                self.meter.warn(&format!("{server}: {}: {why}", wanted.name()));
            }
            Err(_) => {}
        }
        outcome
    }

    /// The start of a small file.
    pub fn text(&self, server: &Server, parts: &[&str]) -> Option<String> {
        let chunk = self.client.get(server, parts).and_then(|mut transfer| transfer.next_chunk()).ok()??;
        Some(String::from_utf8_lossy(&chunk[..chunk.len().min(MAX_TEXT_LEN)]).trim().to_owned())
    }

    fn download(&self, server: &Server, parts: &[&str], root: &Path) -> Result<File, FetchFault> {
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
        if !verify::is_cabinet(&start) {
            return Ok(file);
        }
        let mut expanded = cache::scratch(root)?;
        verify::expand(file, &mut expanded, self.client.max_bytes).map(|()| expanded)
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

/// What a module's notes say of a server that gave no file.
pub fn reason(server: &Server, fault: &FetchFault) -> String {
    match fault {
        FetchFault::Missing => format!("not found on {server}"),
        FetchFault::Silent(why) | FetchFault::Other(why) => format!("{server}: {why}"),
    }
}
