//! Knows the build ids of the files in the debug dirs, so that a renamed copy is found.

use super::bytes::OpenFile;
use super::id::file::{build_ids, canonical};
use super::open::open_regular;
use super::paths::entries;
use super::stamp::FileStamp;
use crate::util::lock;
use foldhash::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

/// How many entries of one debug dir are looked into. A larger store has a layout by id or by name.
const MAX_ENTRIES: usize = 10_000;

/// The ids of the files that the last listing had, so that each is opened only once in its life.
#[derive(Default)]
pub(super) struct KnownIds(Mutex<HashMap<FileStamp, Vec<String>>>);

impl KnownIds {
    /// The files directly in `folders`, by their [`canonical`] ids.
    pub fn list(&self, folders: &[PathBuf]) -> HashMap<String, Vec<PathBuf>> {
        let before = std::mem::take(&mut *lock(&self.0));
        let (mut known, mut by_id) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for path in folders.iter().flat_map(|folder| entries(folder).into_iter().take(MAX_ENTRIES)) {
            let Some(stamp) = FileStamp::at(&path) else { continue };
            let read = || {
                let file = OpenFile::new(open_regular(&path).ok()?, &path).ok()?;
                Some(build_ids(&file)).filter(|_| file.descriptor().is_some_and(|disk| disk.is_intact()))
            };
            let Some(ids) = before.get(&stamp).cloned().or_else(read) else { continue };
            ids.iter().for_each(|id| by_id.entry(canonical(id)).or_default().push(path.clone()));
            known.insert(stamp, ids);
        }
        std::mem::swap(&mut *lock(&self.0), &mut known);
        by_id
    }
}
