//! Decides by its stamp whether a file is the one that a module without a build id was loaded from.

use super::module::Module;
use super::stamp::FileStamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It is the file that was mapped.
    Same,
    /// There is no evidence either way. The file is used, with a warning.
    Unknown,
    /// It is another file. The text says what shows that.
    Other(&'static str),
}

pub(super) const REPLACED: Verdict =
    Verdict::Other("not the file that the process has mapped; it was replaced, or is in another namespace");
const WRITTEN: Verdict = Verdict::Other(
    "it was written after it was profiled; add a debug dir that has a copy of the profiled build, or name the file with --binary",
);

/// Where a candidate came from.
#[derive(Clone, Copy)]
pub(crate) enum FileOrigin {
    /// [`Module::file`], which was opened when it was mapped, or named by the user.
    Held,
    /// A path, or the host's locator.
    Found,
}

/// What a file's stamp shows. This opens nothing.
pub(crate) fn judge_stamp(module: &Module, stamp: &FileStamp, origin: FileOrigin) -> Verdict {
    let evidence = module.evidence();
    match (&evidence.stamp, origin) {
        (_, FileOrigin::Held) if evidence.named_by_user => return Verdict::Unknown,
        (Some(then), _) if then.has_same_bytes(stamp, &module.path) => return Verdict::Same,
        (Some(then), _) => return if then.is_same_file(stamp) { WRITTEN } else { REPLACED },
        (None, FileOrigin::Held) => return Verdict::Same,
        (None, FileOrigin::Found) => {}
    }
    // On overlayfs and btrfs, the kernel reports another device for a mapping than `stat` does for its file.
    let same_inode = evidence.inode.map(|inode| inode.number == stamp.inode.1);
    // A copy that the user put into a sysroot or a debug dir has an inode and times of its own, which show nothing.
    let in_container = evidence
        .process_root
        .as_deref()
        .map(|root| root.join(module.file_path().strip_prefix("/").unwrap_or(&module.path)));
    let own_places = in_container.as_deref().into_iter().chain([module.file_path()]);
    let is_at_its_path = own_places.filter_map(FileStamp::at).any(|there| there.is_same_file(stamp));
    let is_original = module.is_live()
        || is_at_its_path
        || evidence.inode.is_some_and(|inode| (inode.device, inode.number) == stamp.inode);
    let was_deleted = module.file_path() != module.path;
    let is_later = |time| evidence.mapped_by.zip(time).map(|(mapped, time)| time > mapped);
    match (same_inode, is_later(stamp.modified), is_later(stamp.last_change())) {
        _ if !is_original => Verdict::Unknown,
        (Some(false), ..) => REPLACED,
        (None, ..) if was_deleted => REPLACED,
        (_, Some(true), Some(true)) => WRITTEN,
        (Some(true), _, Some(false)) => Verdict::Same,
        _ => Verdict::Unknown,
    }
}
