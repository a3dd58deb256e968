//! Asks Microsoft-style symbol servers for PDBs and images. A server and its cache both have `NAME/KEY/NAME`.

use super::cache::{self, DEFAULT_MISS_TIME};
use super::fault::FetchFault;
use super::fetch::{self, CachePlace, Fetcher};
use super::server::Server;
use pprof_deck::{FileKind, WantedFile};
use std::fs::File;
use std::path::{Path, PathBuf};

/// Some servers answer only a client that starts with Microsoft's name for the protocol.
const USER_AGENT: &str = concat!("Microsoft-Symbol-Server/10.0.0.0 pprof-deck/", env!("CARGO_PKG_VERSION"));
/// A GUID, and an age of up to 8 digits.
const PDB_KEY_DIGITS: std::ops::RangeInclusive<usize> = 33..=40;
/// A store that has this file has a further level of folders, for the first two letters of each name.
const TWO_TIER_MARK: &str = "index2.txt";
/// The folder in a store where we record "not found". Stores have no convention for that.
const MISSES: &str = "pprof-deck-misses";

/// Each server, with the store that caches for it.
pub struct SymbolStores(Vec<(Server, PathBuf)>);

impl SymbolStores {
    pub fn new(mut servers: Vec<(Server, PathBuf)>) -> Self {
        for (server, store) in &mut servers {
            server.user_agent = USER_AGENT;
            // Looking at a miss removes it if it has expired.
            let misses = std::fs::read_dir(store.join(MISSES)).into_iter().flatten().flatten();
            misses.for_each(|miss| _ = cache::is_fresh_miss(&miss.path(), DEFAULT_MISS_TIME));
        }
        Self(servers)
    }

    /// If it returns `None` for a file that a symbol server could have, it adds to `reasons`.
    pub fn get(&self, wanted: &WantedFile, fetcher: &Fetcher, reasons: &mut Vec<String>) -> Option<File> {
        let (name, key) = (name_of(wanted), key_of(wanted).filter(|_| !self.0.is_empty())?);
        if !is_plain_name(name) {
            reasons.push("no server was asked, since this is not a plain file name".into());
            return None;
        }
        for (server, root) in &self.0 {
            let path = folder_of(root, name).join(&key).join(name);
            if let Some(file) = fetch::cached(&path, wanted) {
                return Some(file);
            }
            let mut sum = flate2::Crc::new();
            sum.update(server.url(&[name]).as_bytes());
            let miss = root.join(MISSES).join(format!("{key}-{:08x}", sum.sum()));
            if cache::is_fresh_miss(&miss, DEFAULT_MISS_TIME) {
                reasons.push(format!("not found on {server} in the last {} s", DEFAULT_MISS_TIME.as_secs()));
                continue;
            }

            let ask = |file: &str| fetcher.file(server, &[name, &key, file], wanted, &CachePlace { root, path: &path });
            let outcome = match ask(name) {
                Err(FetchFault::Missing) => ask(&compressed_name(name)),
                // A bucket that may not be listed answers 403 for a name that it lacks, and some servers send a page.
                Err(fault) if !fault.is_outage() => ask(&compressed_name(name)).map_err(|_| fault),
                outcome => outcome,
            };
            match outcome {
                Ok(file) => return Some(file),
                Err(FetchFault::Missing) => match fetcher.text(server, &[name, &key, "file.ptr"]) {
                    // The server would choose which file or share we open.
                    Some(pointer) => reasons.push(format!("{server} has a file.ptr, which is not followed: {pointer}")),
                    None => {
                        cache::remember_miss(&miss);
                        reasons.push(fetcher.report(server, wanted, &FetchFault::Missing));
                    }
                },
                Err(fault) => reasons.push(fetcher.report(server, wanted, &fault)),
            }
        }
        None
    }
}

/// A stored profile does not have the name of a PDB, so the symbolizer takes the image's. The kernel's PDB has another name.
fn name_of(wanted: &WantedFile) -> &str {
    if wanted.name().eq_ignore_ascii_case("ntoskrnl.pdb") { "ntkrnlmp.pdb" } else { wanted.name() }
}

fn key_of(wanted: &WantedFile) -> Option<String> {
    let is_key = |id: &&str| PDB_KEY_DIGITS.contains(&id.len()) && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    match wanted.kind() {
        FileKind::Pdb => wanted.build_id().filter(is_key).map(str::to_ascii_uppercase),
        FileKind::Binary => wanted.image_key().map(|(time_stamp, size)| format!("{time_stamp:08X}{size:x}")),
        _ => None,
    }
}

/// Whether a name from a profile is one entry of a folder on any system, and none that means something to a store.
fn is_plain_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_lowercase();
    let is_device = matches!(&*stem, "con" | "prn" | "aux" | "nul" | "conin$" | "conout$")
        || matches!(stem.as_bytes(), [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']);
    let is_special = name.starts_with("..")
        || name.ends_with(['.', ' '])
        || [TWO_TIER_MARK, MISSES].iter().any(|own| name.eq_ignore_ascii_case(own))
        || is_device && cfg!(windows);
    (1..=255).contains(&name.len())
        && !is_special
        && !name.contains(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c))
}

/// The folder in which a store has the builds of a file.
fn folder_of(store: &Path, name: &str) -> PathBuf {
    let tier = name.get(..2).filter(|_| store.join(TWO_TIER_MARK).exists());
    store.join(tier.unwrap_or_default()).join(name)
}

/// `app.pd_` for `app.pdb`.
fn compressed_name(name: &str) -> String {
    let mut compressed = name.to_owned();
    compressed.pop();
    compressed + "_"
}
