//! A file that the user says is one of the profiled binaries, and the rule for which module it stands for.

use crate::files::Evidence;
use crate::files::module_kind::without_deleted;
use crate::files::open::open_regular;
use crate::util::text::{file_name, path_text};
use crate::{Error, Mapping, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Why a binary may stand for a module. Of several modules, it stands for the one with the best reason, which is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BinaryMatch {
    /// The module is a program, and no library.
    Program,
    Name,
    BuildId,
}

#[derive(Debug)]
pub(crate) struct NamedBinary {
    /// Absolute, so that a profile can store it.
    pub path: PathBuf,
    pub file: Arc<File>,
    pub build_ids: Vec<String>,
    evidence: Arc<Evidence>,
}

impl NamedBinary {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = open_regular(path).and_then(|file| {
            let (path, build_ids) = (std::path::absolute(path)?, build_ids(&file, path)?);
            let evidence = Arc::new(Evidence { named_by_user: true, ..Evidence::NONE });
            Ok(Self { path, file: Arc::new(file), build_ids, evidence })
        });
        opened.map_err(|error| Error::from(error).at(path.display()))
    }

    pub fn matches(&self, module: &Mapping) -> Option<BinaryMatch> {
        let path = path_text(module.path());
        if module.build_id().is_some_and(|id| self.has_build_id(id)) {
            Some(BinaryMatch::BuildId)
        } else if file_name(without_deleted(&path)) == file_name(&path_text(&self.path)) {
            Some(BinaryMatch::Name)
        } else {
            (module.main_rank() > 0).then_some(BinaryMatch::Program)
        }
    }

    /// The index of the first module with the best reason.
    pub fn choose<M: std::borrow::Borrow<Mapping>>(
        &self,
        modules: impl Iterator<Item = M>,
    ) -> Option<(usize, BinaryMatch)> {
        let matches = modules.enumerate().filter_map(|(index, module)| Some((index, self.matches(module.borrow())?)));
        matches.min_by_key(|&(_, reason)| std::cmp::Reverse(reason))
    }

    /// The module with this file and the user's word for it. The symbolizer then takes the file whatever the sysroot
    /// and the file's times, unless an id of the same kind contradicts it.
    pub fn give_to(&self, module: Mapping) -> Mapping {
        module.with_file(self.file.clone()).with_evidence(self.evidence.clone())
    }

    fn has_build_id(&self, id: &str) -> bool {
        #[cfg(feature = "native")]
        return crate::files::id::file::check_build_id(&self.build_ids, id).is_ok();
        #[cfg(not(feature = "native"))]
        return self.build_ids.iter().any(|own| own.eq_ignore_ascii_case(id));
    }
}

#[cfg(feature = "native")]
fn build_ids(file: &File, path: &Path) -> std::io::Result<Vec<String>> {
    Ok(crate::files::id::file::build_ids(&crate::files::OpenFile::new(file.try_clone()?, path)?))
}

#[cfg(not(feature = "native"))]
fn build_ids(file: &File, _: &Path) -> std::io::Result<Vec<String>> {
    Ok(Vec::from_iter(crate::files::id::elf::build_id_of_file(file)))
}
