//! The syntax of `_NT_SYMBOL_PATH`.
//!
//! Entries are separated by `;`. `srv*A*B*URL` is a chain of stores, in which those on the left cache for those on the
//! right, and an empty one is the default store. `cache*A` caches for all later entries. Anything else is a folder.

use super::cache;
use super::server::is_url;
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq)]
pub struct SymbolPath {
    /// Plain folders, stores and caches, in order.
    pub folders: Vec<PathBuf>,
    /// Each URL, with the store that its files are kept in.
    pub servers: Vec<(String, PathBuf)>,
    /// Windows folders, on a host that has none.
    pub foreign: Vec<String>,
}

impl SymbolPath {
    pub fn parse(values: &[String]) -> Result<Self, String> {
        let own = || Some(cache::user_caches()?.join("pprof-deck").join("symbols"));
        Self::with_default(values, cache::folder_in("DBGHELP_HOMEDIR").map(|home| home.join("sym")).or_else(own))
    }

    fn with_default(values: &[String], default: Option<PathBuf>) -> Result<Self, String> {
        let default = || default.clone().ok_or("there is no home folder for the cache; name one, as in srv*FOLDER*URL");
        let (mut path, mut common_cache) = (Self::default(), None);
        for value in values {
            let entries = Vec::from_iter(value.split(';').map(str::trim).filter(|entry| !entry.is_empty()));
            if entries.is_empty() {
                return Err("it is empty; give a URL, or srv*FOLDER*URL".into());
            }
            for entry in entries {
                let parts = Vec::from_iter(entry.split('*').map(str::trim));
                let keyword = parts[0].to_ascii_lowercase();
                let chain = match (&*keyword, &parts[1..]) {
                    ("srv", chain @ [_, ..]) | ("symsrv", [_, chain @ ..]) | ("cache", chain @ [_]) => chain,
                    (_, []) if is_url(entry) || is_windows_path(entry) || std::path::Path::new(entry).is_dir() => {
                        &parts
                    }
                    _ => {
                        return Err(format!(
                            "{:?} is not a URL, a folder, or one of srv*, symsrv* and cache*",
                            parts[0]
                        ));
                    }
                };
                let mut first_store = None;
                for &part in chain {
                    if is_url(part) {
                        let store = common_cache.clone().or(first_store.clone()).map_or_else(default, Ok)?;
                        path.add_folder(&store);
                        path.servers.push((part.into(), store));
                    } else if is_windows_path(part) && !cfg!(windows) {
                        path.foreign.push(part.into());
                    } else {
                        let store = if part.is_empty() { default()? } else { part.into() };
                        path.add_folder(&store);
                        first_store.get_or_insert(store);
                    }
                }
                if keyword == "cache" {
                    common_cache = first_store;
                }
            }
        }
        Ok(path)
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
