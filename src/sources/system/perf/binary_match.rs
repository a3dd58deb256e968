//! Decides which of a recording's files the user's binary stands for.
//!
//! The mappings come one by one, and a recording has many programs. So the binary is taken for "the main program" only
//! where the recording has no build id, and only for the first program whose code is laid out as its own is.

use crate::files::OpenFile;
use crate::files::id::file::build_ids;
use crate::files::module_kind::{ModuleKind, without_deleted};
use crate::files::open::open_regular;
use crate::sources::shared::named_binary::{BinaryMatch, NamedBinary};
use crate::util::text::{file_name, path_text};
use crate::{Mapping, Result};
use std::ops::Range;
use std::path::PathBuf;

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

pub(super) struct BinaryMatcher {
    binary: NamedBinary,
    /// The binary's path as the user gave it, for notes.
    shown_path: PathBuf,
    /// The file offsets of its executable segments.
    code: Vec<Range<u64>>,
    /// The recording's path that it was first taken for.
    taken_for: Option<PathBuf>,
    /// The last path that it was found not to be a copy of.
    differs_from: Option<PathBuf>,
}

impl BinaryMatcher {
    pub fn open(path: &std::path::Path) -> Result<Self> {
        let binary = NamedBinary::open(path)?;
        let segments = OpenFile::new(binary.file.try_clone()?, path)?.outline()?.segments;
        let code = segments.iter().filter(|segment| segment.executable);
        let code = code.map(|segment| segment.offset..segment.offset.saturating_add(segment.file_size)).collect();
        Ok(Self { binary, shown_path: path.to_owned(), code, taken_for: None, differs_from: None })
    }

    /// Gives the file to a mapping that it stands for. The search still refuses it if its build id is another.
    pub fn offer(&mut self, mapping: Mapping) -> Mapping {
        if !self.stands_for(&mapping) {
            return mapping;
        }
        self.taken_for.get_or_insert_with(|| mapping.path().to_owned());
        self.binary.give_to(mapping)
    }

    fn stands_for(&mut self, mapping: &Mapping) -> bool {
        let reason = self.binary.matches(mapping);
        if mapping.build_id().is_some() {
            return reason >= Some(BinaryMatch::Name);
        }
        let (own_path, path) = (path_text(&self.shown_path), path_text(mapping.path()));
        let (own_name, name) = (file_name(&own_path), file_name(without_deleted(&path)));
        if !mapping.module().has_path() || mapping.pid().is_some() {
            return own_name.starts_with("vmlinux") && matches!(ModuleKind::of(&path), ModuleKind::Kernel { .. });
        }
        if reason == Some(BinaryMatch::Name) || self.taken_for.as_deref() == Some(mapping.path()) {
            return true;
        }
        // A renamed copy of a program, or one of a library with more at the end of its name, such as `libm.so.old`.
        let may_be_copy = self.taken_for.is_none() && (reason.is_some() || own_name.starts_with(name));
        may_be_copy && self.has_layout_of(mapping) && !self.is_known_to_differ(mapping)
    }

    fn has_layout_of(&self, mapping: &Mapping) -> bool {
        let (start, len) = (mapping.file_offset(), mapping.range().end - mapping.range().start);
        let fits = |code: &Range<u64>, page: u64| {
            code.start - code.start % page == start && code.end.checked_next_multiple_of(page) == start.checked_add(len)
        };
        self.code.iter().any(|code| PAGE_SIZES.into_iter().any(|page| fits(code, page)))
    }

    /// Whether the file that ran is still at its path, and has another build id.
    fn is_known_to_differ(&mut self, mapping: &Mapping) -> bool {
        let (evidence, own_ids) = (mapping.module().evidence(), &self.binary.build_ids);
        let other_id = || {
            let file = OpenFile::new(open_regular(mapping.path()).ok()?, mapping.path()).ok()?;
            let stamp = file.stamp()?;
            let is_unchanged = evidence.inode?.number == stamp.inode.1 && stamp.modified? <= evidence.mapped_by?;
            build_ids(&file).pop().filter(|id| is_unchanged && !own_ids.is_empty() && !own_ids.contains(id))
        };
        let differs = self.differs_from.as_deref() == Some(mapping.path()) || other_id().is_some();
        if differs {
            self.differs_from = Some(mapping.path().to_owned());
        }
        differs
    }

    pub fn note(&self) -> Option<String> {
        let own = self.shown_path.display();
        let Some(path) = &self.taken_for else {
            return Some(format!(
                "{own} was not used: no file of the recording has its build id, its name or its layout"
            ));
        };
        (path.file_name() != self.shown_path.file_name()).then(|| format!("{own} stands for {}", path.display()))
    }
}
