//! Decides whether this host's file at a memory map's path is the one that ran, and takes its build id if it is.

use super::map::MapEntry;
use crate::Mapping;
use crate::files::sysroot::follow_links;
use crate::files::verdict::{FileOrigin, Verdict, judge_stamp};
use crate::files::{Evidence, FileStamp, Inode, id, open};
use crate::sources::shared::named_binary::NamedBinary;
use crate::sources::shared::options::ImportOptions;
use foldhash::HashMap;
use std::path::{Path, PathBuf};

#[cfg(feature = "native")]
use super::layout::offset_of_page;

#[cfg(not(feature = "native"))]
fn offset_of_page(_: &Path, _: u64) -> Option<u64> {
    None
}

/// Past the end of any file, so that a mapping with this offset gets no names, now or later.
const UNKNOWN_OFFSET: u64 = 1 << 62;
const MAX_NOTES: usize = 16;

pub(super) struct LocalFiles<'a> {
    options: &'a ImportOptions,
    notes: &'a mut Vec<String>,
    build_ids: HashMap<PathBuf, Option<String>>,
}

impl<'a> LocalFiles<'a> {
    pub fn new(options: &'a ImportOptions, notes: &'a mut Vec<String>) -> Self {
        Self { options, notes, build_ids: HashMap::default() }
    }

    /// Where this host has a file of the profiled system.
    pub fn local_path(&self, path: &Path) -> PathBuf {
        let root = self.options.sysroot();
        root.map_or_else(|| path.into(), |root| follow_links(root, &root.join(path.strip_prefix("/").unwrap_or(path))))
    }

    /// The entry's mapping, with all that can be learned of its file. `binary` is a file that the user gave for it.
    pub fn identify(&mut self, entry: &MapEntry, binary: Option<&NamedBinary>) -> Mapping {
        let path = binary.map_or(entry.mapping.path(), |binary| &binary.path);
        let local = if binary.is_some() { path.into() } else { self.local_path(path) };
        let offset = if entry.lacks_offset { self.offset(entry, &local) } else { entry.mapping.file_offset() };
        let mapping = Mapping::new(entry.mapping.range(), offset, path);
        let stamp = FileStamp::at(&local);

        let mut evidence = Evidence { mapped_by: self.options.time, named_by_user: binary.is_some(), ..Evidence::NONE };
        evidence.inode = stamp.as_ref().filter(|_| local == entry.mapping.path()).and_then(|at| self.inode(entry, at));
        let judged = mapping.clone().with_evidence(evidence.clone());
        let origin = if binary.is_some() { FileOrigin::Held } else { FileOrigin::Found };
        let build_id = match (entry.mapping.build_id(), stamp.map(|at| judge_stamp(judged.module(), &at, origin))) {
            (Some(id), _) => Some(id.to_owned()),
            // The symbolizer comes to the same verdict, and explains it.
            (None, None | Some(Verdict::Other(_))) => None,
            (None, Some(verdict)) => {
                evidence.id_is_assumed = binary.is_some();
                if entry.deleted && binary.is_none() {
                    let path = path.display();
                    self.note(format!("{path} had been deleted; its names are right only if the same build is back"));
                }
                let read = |path: &PathBuf| id::elf::build_id_of_file(&open::open_regular(path).ok()?);
                // The id of a file that merely has the right path would be a guess, and the profile would store it.
                let is_known = verdict == Verdict::Same || binary.is_some();
                is_known.then(|| self.build_ids.entry(local).or_insert_with_key(read).clone()).flatten()
            }
        };
        let mapping = mapping.with_build_id(build_id.unwrap_or_default()).with_evidence(evidence);
        match binary {
            Some(binary) => mapping.with_file(binary.file.clone()),
            None => mapping,
        }
    }

    /// The map's inode, where there is reason to think that it is of this machine. Two machines that were set up alike
    /// have the same devices, so a file that has not changed since the input was written is no such reason.
    fn inode(&self, entry: &MapEntry, stamp: &FileStamp) -> Option<Inode> {
        let is_older = self.options.time.zip(stamp.last_change()).is_some_and(|(input, file)| file <= input);
        entry.inode.filter(|inode| {
            let same_device = inode.device == stamp.inode.0;
            inode.number == stamp.inode.1
                || same_device && !is_older
                || entry.deleted && (same_device || inode.device == 0)
        })
    }

    fn offset(&mut self, entry: &MapEntry, local: &Path) -> u64 {
        offset_of_page(local, entry.mapping.file_offset()).unwrap_or_else(|| {
            let path = local.display();
            self.note(format!("FreeBSD's map has no offsets, and {path} gave none; pass --sysroot or --binary"));
            UNKNOWN_OFFSET
        })
    }

    fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
