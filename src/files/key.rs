//! Says which modules are one file, without opening any.

use super::find::{apk, binary, vdso};
use super::id::file::canonical;
use super::search::Search;
use super::stamp::FileStamp;
use super::verdict::{FileOrigin, Verdict, judge_stamp};
use std::path::PathBuf;

/// Modules with equal keys have the same code at the same link-time addresses. A key outlives its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FileKey {
    build_id: String,
    /// Without an id: the candidates that no evidence speaks against, in the order of the search.
    stamps: Vec<FileStamp>,
    /// The evidence that can be checked only in an open file: an inode's generation, and a PE image's key.
    to_check: (u64, Option<(u32, u32)>),
    /// Only where nothing else tells modules apart, with the offset of a library in an archive.
    place: Option<(PathBuf, u64)>,
}

impl FileKey {
    /// Whether the key is made of a file's stamp, which can be had only while the file is there.
    pub fn needs_file(&self) -> bool {
        self.build_id.is_empty() && !self.stamps.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.build_id.len() + size_of_val(&self.stamps[..]) + self.place.as_ref().map_or(0, |(path, _)| path.capacity())
    }
}

/// Which file a module is, and how sure that is.
pub(crate) struct Identity {
    pub key: FileKey,
    /// False if nothing shows the file to be the one that ran.
    pub verified: bool,
}

impl Identity {
    /// `last` gives the key that a module with this path had last time. It serves if the file has been deleted since.
    pub fn of(search: &Search<'_>, last: impl FnOnce() -> Option<FileKey>) -> Self {
        let (module, evidence) = (search.module, search.module.evidence());
        let place = apk::is_archive(module.file_path()).then(|| (module.path.clone(), module.file_offset));
        let held = || Some(FileStamp::new(&module.file.as_ref()?.get()?.metadata().ok()?, &module.path));
        if let Some(id) = module.build_id() {
            // A file that the user names may be taken although it does not have this id.
            let stamps = evidence.named_by_user.then(held).flatten().into_iter().collect();
            let key = FileKey { build_id: canonical(id), stamps, place, ..FileKey::default() };
            return Self { key, verified: !evidence.id_is_assumed };
        }
        if vdso::is_own(module) {
            return Self { key: FileKey::default(), verified: true };
        }

        let judged = |origin| move |stamp: FileStamp| (judge_stamp(module, &stamp, origin), stamp);
        let candidates: Vec<_> = match (&evidence.stamp, held()) {
            (Some(stamp), _) => vec![(Verdict::Same, stamp.clone())],
            (None, Some(stamp)) => vec![judged(FileOrigin::Held)(stamp)],
            (None, None) => binary::candidates(search)
                .iter()
                .filter_map(|path| FileStamp::at(path))
                .map(judged(FileOrigin::Found))
                .collect(),
        };
        let mut usable: Vec<_> =
            candidates.iter().filter(|(verdict, _)| !matches!(verdict, Verdict::Other(_))).collect();
        usable.dedup_by_key(|(_, stamp)| stamp);
        let mut verdict = usable.first().map(|(verdict, _)| *verdict);
        let to_check = (evidence.inode.map_or(0, |inode| inode.generation), evidence.image_key);
        let stamps = usable.into_iter().map(|(_, stamp)| stamp.clone()).collect();
        let mut key = FileKey { build_id: String::new(), stamps, to_check, place };

        // Keep the last key, and so the cached frames, if the file has only been renamed or deleted since.
        if let Some(last) = last().filter(|last| (last.to_check, &last.place) == (key.to_check, &key.place))
            && let Some(then) = last.stamps.first()
        {
            match candidates.first() {
                Some((_, now)) if verdict.is_some() && then.has_same_bytes(now, &module.path) => key = last,
                Some(_) => {}
                None => match judge_stamp(module, then, FileOrigin::Found) {
                    Verdict::Other(_) => {}
                    // The times of a file that is gone are held against the mapping's as if it were still there.
                    _ if evidence.mapped_by.zip(then.modified).is_some_and(|(mapped, written)| written > mapped) => {}
                    _ if evidence.inode.is_some_and(|inode| inode.number != then.inode.1) => {}
                    old => (verdict, key) = (Some(old), last),
                },
            }
        }
        if key.stamps.is_empty() {
            key.place = Some((module.path.clone(), module.file_offset));
        }
        Self { verified: verdict == Some(Verdict::Same) || evidence.image_key.is_some(), key }
    }
}
