//! The syntax of `_NT_SYMBOL_PATH`.
//!
//! Entries are separated by `;`. `srv*A*B*URL` is a chain of stores, in which those on the left cache for those on the
//! right, and an empty one is the default store. `cache*A` caches for all later entries. Anything else is a folder.

use super::cache;
use super::server::{Server, is_url};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a symbol server may take for each 100 kB.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct SymbolPath {
    /// Plain folders, stores and caches, in order.
    pub folders: Vec<PathBuf>,
    /// Each server, with the store that its files are kept in.
    pub servers: Vec<(Server, PathBuf)>,
    /// What was skipped, and why.
    pub warnings: Vec<String>,
    /// The store that an empty part of a chain stands for.
    default_store: Option<PathBuf>,
    /// From the last `cache*` entry.
    common_cache: Option<PathBuf>,
}

impl SymbolPath {
    /// A bad entry is an error only if there is no good one.
    pub fn parse(values: &[String]) -> Result<Self, String> {
        let own = || Some(cache::user_caches()?.join("pprof-deck").join("symbols"));
        Self::with_default(values, cache::path_in("DBGHELP_HOMEDIR").map(|home| home.join("sym")).or_else(own))
    }

    fn with_default(values: &[String], default_store: Option<PathBuf>) -> Result<Self, String> {
        let (mut path, mut faults) = (Self { default_store, ..Self::default() }, Vec::new());
        let entries = values.iter().flat_map(|value| value.split(';')).map(str::trim);
        let entries = Vec::from_iter(entries.filter(|entry| !entry.is_empty()));
        entries.iter().for_each(|entry| faults.extend(path.add_entry(entry).err()));
        if !values.is_empty() && faults.len() == entries.len() {
            return Err(faults.into_iter().next().unwrap_or("it is empty; give a URL, or srv*FOLDER*URL".into()));
        }
        path.warnings.extend(faults.into_iter().map(|why| format!("{why}, and is skipped")));
        Ok(path)
    }

    fn add_entry(&mut self, entry: &str) -> Result<(), String> {
        let parts = Vec::from_iter(entry.split('*').map(str::trim));
        let keyword = parts[0].to_ascii_lowercase();
        let chain = match (&*keyword, &parts[1..]) {
            ("srv", chain @ [_, ..]) | ("symsrv", [_, chain @ ..]) | ("cache", chain @ [_]) => chain,
            (_, []) if is_url(entry) || is_windows_path(entry) || Path::new(entry).is_dir() => &parts,
            _ => return Err(format!("{:?} is not a URL, a folder, or one of srv*, symsrv* and cache*", parts[0])),
        };
        let default = self.default_store.clone();
        let default = || default.clone().ok_or("there is no home folder for the cache; name one, as in srv*FOLDER*URL");
        let mut first_store = None;
        for &part in chain {
            if is_url(part) {
                let server = match Server::new(part, TIMEOUT) {
                    Err(why) if chain.len() > 1 => {
                        self.warnings.push(format!("{why}, and is skipped"));
                        continue;
                    }
                    server => server?,
                };
                let store = self.common_cache.clone().or(first_store.clone()).map_or_else(default, Ok)?;
                self.add_folder(&store);
                self.servers.push((server, store));
            } else if is_windows_path(part) && !cfg!(windows) {
                self.warnings.push(format!("{part} is a Windows folder, and is not used on this host"));
            } else {
                let store = if part.is_empty() { default()? } else { part.into() };
                self.add_folder(&store);
                first_store.get_or_insert(store);
            }
        }
        if keyword == "cache" {
            self.common_cache = first_store;
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &PathBuf) {
        if !self.folders.contains(folder) {
            self.folders.push(folder.clone());
        }
    }
}

fn is_windows_path(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'\\' | b'/', ..])
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn each_server_gets_the_leftmost_store_for_its_cache() {
        for (value, folders, servers) in [
            ("http://a", "default", "http://a in default"),
            ("SRV*http://a", "default", "http://a in default"),
            ("srv**http://a", "default", "http://a in default"),
            ("srv*/x*/y*http://a*http://b", "/x /y", "http://a in /x, http://b in /x"),
            ("symsrv*symsrv.dll*/x*http://a", "/x", "http://a in /x"),
            (" /;srv*http://a; ;Cache*/c;srv*/x*http://b;", "/ default /c /x", "http://a in default, http://b in /c"),
            (r"C:\app;srv*C:\symbols*\\host\store*http://a", "default", "http://a in default"),
            ("srv*/x", "/x", ""),
            ("gone;ftp://a;srv*/x*ftp://a*http://b", "/x", "http://b in /x"),
        ] {
            let path = SymbolPath::with_default(&[value.into()], Some("default".into())).unwrap();
            let found = path.servers.iter().map(|(url, store)| format!("{url} in {}", store.display()));
            assert_eq!(Vec::from_iter(found).join(", "), servers, "{value}");
            assert_eq!(path.folders, Vec::from_iter(folders.split(' ').map(PathBuf::from)), "{value}");
        }
        for value in ["", ";", "symbols.example/store", "server*http://a", "cache*/a*/b"] {
            assert!(SymbolPath::with_default(&[value.into()], Some("default".into())).is_err(), "{value}");
        }
    }
}
