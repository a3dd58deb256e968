//! Decides which of a recording's files the user means by `--binary`.

use crate::files::id::file::{build_ids, check_build_id};
use crate::files::open::open_regular;
use crate::files::{Evidence, OpenFile};
use crate::util::text::{file_name, path_text};
use crate::{Error, Mapping, Result};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

pub(super) struct NamedBinary {
    path: PathBuf,
    file: Arc<File>,
    build_ids: Vec<String>,
    /// The offsets of its executable segments.
    code: Vec<Range<u64>>,
    evidence: Arc<Evidence>,
    /// The recording's path that it was first taken for.
    taken_for: Option<PathBuf>,
    /// The last path that it was found not to be a copy of.
    differs_from: Option<PathBuf>,
}

impl NamedBinary {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = open_regular(path).and_then(|file| Ok((OpenFile::new(file.try_clone()?, path)?, Arc::new(file))));
        let (image, file) = opened.map_err(|error| Error::from(error).at(path.display()))?;
        let code = image.outline()?.segments.into_iter().filter(|segment| segment.executable);
        Ok(Self {
            path: path.to_owned(),
            file,
            build_ids: build_ids(&image),
            code: code.map(|segment| segment.offset..segment.offset.saturating_add(segment.file_size)).collect(),
            evidence: Arc::new(Evidence { named_by_user: true, ..Evidence::NONE }),
            taken_for: None,
            differs_from: None,
        })
    }

    /// Gives the file to a mapping that it stands for. The search still refuses it if its build id is another.
    pub fn offer(&mut self, mapping: Mapping) -> Mapping {
        if !self.stands_for(&mapping) {
            return mapping;
        }
        self.taken_for.get_or_insert_with(|| mapping.path().to_owned());
        mapping.with_file(self.file.clone()).with_evidence(self.evidence.clone())
    }

    fn stands_for(&mut self, mapping: &Mapping) -> bool {
        let (own_path, path) = (path_text(&self.path), path_text(mapping.path()));
        let (own_name, name) = (file_name(&own_path), file_name(path.trim_end_matches(" (deleted)")));
        if let Some(id) = mapping.build_id() {
            return own_name == name || check_build_id(&self.build_ids, id).is_ok();
        }
        if !mapping.module().has_path() || mapping.pid().is_some() {
            return own_name.starts_with("vmlinux") && path.starts_with("[kernel.kallsyms]");
        }
        if own_name == name || self.taken_for.as_deref() == Some(mapping.path()) {
            return true;
        }
        // A renamed copy, such as `app.old`, is taken for the first program or namesake whose code is laid out alike.
        let may_be = self.taken_for.is_none() && (mapping.main_rank() > 0 || own_name.starts_with(name));
        may_be && self.has_layout_of(mapping) && !self.is_known_to_differ(mapping)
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
        let evidence = mapping.module().evidence();
        let other_id = || {
            let file = OpenFile::new(open_regular(mapping.path()).ok()?, mapping.path()).ok()?;
            let stamp = file.stamp()?;
            let is_unchanged = evidence.inode?.number == stamp.inode.1 && stamp.modified? <= evidence.mapped_by?;
            build_ids(&file)
                .pop()
                .filter(|id| is_unchanged && !self.build_ids.is_empty() && !self.build_ids.contains(id))
        };
        let differs = self.differs_from.as_deref() == Some(mapping.path()) || other_id().is_some();
        if differs {
            self.differs_from = Some(mapping.path().to_owned());
        }
        differs
    }

    pub fn note(&self) -> Option<String> {
        let own = self.path.display();
        match &self.taken_for {
            None => {
                Some(format!("{own} was not used: no file of the recording has its build id, its name or its layout"))
            }
            Some(path) => {
                (path.file_name() != self.path.file_name()).then(|| format!("{own} stands for {}", path.display()))
            }
        }
    }
}
