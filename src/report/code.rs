//! What a mapping says of the code in it: whose it is, and what to call it where it has no name.

use crate::files::module_kind::{KERNEL_PATH, ModuleKind};
use crate::profile::{LocationView, MappingView};
use crate::util::text::{Printable, file_name};
use crate::{Frame, Profile};
use foldhash::HashSet;

/// Longer than any real path. Each address's name repeats a part of it.
const MAX_PATH: usize = 4096;
const UNKNOWN: &str = "[unknown]";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CodeKind {
    #[default]
    User,
    Kernel,
    Jit,
}

impl CodeKind {
    pub fn of(mapping: Option<MappingView<'_>>) -> Self {
        let Some(mapping) = mapping else { return Self::User };
        let (kind, in_upper_half) = (ModuleKind::of(mapping.path()), mapping.range().start >= 1 << 63);
        if kind.is_kernel() || in_upper_half && kind != ModuleKind::KernelPage {
            Self::Kernel
        } else if is_jit(mapping) {
            Self::Jit
        } else {
            Self::User
        }
    }
}

fn is_jit(mapping: MappingView<'_>) -> bool {
    ModuleKind::of(mapping.path()).is_jit(mapping.build_id().is_some())
}

/// A module's name, which is the same in every process and on every machine.
pub(super) fn module_name(mapping: Option<MappingView<'_>>) -> &str {
    match mapping.filter(|mapping| mapping.path().len() <= MAX_PATH) {
        Some(mapping) if matches!(ModuleKind::of(mapping.path()), ModuleKind::Kernel { .. }) => KERNEL_PATH,
        Some(mapping) if is_jit(mapping) => "[JIT]",
        Some(mapping) if !file_name(mapping.path()).is_empty() => file_name(mapping.path()),
        _ => UNKNOWN,
    }
}

/// What decides the name of a frame in a report.
pub(super) struct ReportedFrame<'a> {
    /// The function's name, or else its system name. Empty if it has neither.
    pub name: &'a str,
    pub file: &'a str,
    pub address: u64,
    pub mapping: Option<MappingView<'a>>,
}

impl<'a> ReportedFrame<'a> {
    /// `frame` is `None` for a location without frames.
    pub fn new(location: LocationView<'a>, frame: Option<Frame<'a>>) -> Self {
        let frame = frame.unwrap_or_default();
        let name = if frame.name().is_empty() { frame.system_name() } else { frame.name() };
        Self { name, file: frame.file(), address: location.address(), mapping: location.mapping() }
    }

    /// One for each frame of a location, and at least one.
    pub fn all_of(location: LocationView<'a>) -> impl Iterator<Item = Self> {
        let mut frames = location.frames();
        (0..frames.len().max(1)).map(move |_| Self::new(location, frames.next()))
    }

    pub fn is_unnamed(&self) -> bool {
        self.name.is_empty() || self.file.is_empty() && is_only_an_address(self.name, self.mapping)
    }
}

/// The keys of a profile's labels.
pub(super) struct LabelKeys(HashSet<String>);

impl LabelKeys {
    pub fn of(profile: &Profile) -> Self {
        let keys: HashSet<u32> = profile.label_sets.items().iter().map(|label| label.key).collect();
        Self(keys.into_iter().filter(|&key| key != 0).map(|key| profile.symbols.strings[key].into()).collect())
    }

    /// Whether [`Profile::labels_to_frames`] made this frame from a label. Such a frame has the key for its file.
    pub fn made(&self, frame: &ReportedFrame<'_>) -> bool {
        frame.mapping.is_none() && self.0.contains(frame.file)
    }
}

/// What a report calls all of a module's code that has no name: `[libz.so]`, `[JIT]` or `[unknown]`.
pub(super) fn in_brackets(module: &str) -> String {
    match module.starts_with('[') {
        true => Printable(module).to_string(),
        false => format!("[{}]", Printable(module)),
    }
}

/// `file+0xoffset`, which is the same in every process that maps the file; or else the address itself.
pub(super) fn address_name(address: u64, mapping: Option<MappingView<'_>>) -> String {
    let mapping = mapping.filter(|mapping| (1..=MAX_PATH).contains(&mapping.path().len()));
    let in_file = mapping.and_then(|mapping| {
        let offset = address.checked_sub(mapping.range().start)?.wrapping_add(mapping.file_offset());
        Some(format!("{}+{offset:#x}", file_name(mapping.path())))
    });
    in_file.unwrap_or_else(|| format!("{address:#x}"))
}

/// Whether a function's name only stands in for a missing one. A symbolized mapping calls such an address
/// `file+0xoffset`; outside all mappings it is a number or `[unknown]`.
fn is_only_an_address(name: &str, mapping: Option<MappingView<'_>>) -> bool {
    let number = match mapping.map(|mapping| mapping.path()).filter(|path| (1..=MAX_PATH).contains(&path.len())) {
        Some(path) => name.strip_prefix(file_name(path)).and_then(|rest| rest.strip_prefix('+')),
        None if name == UNKNOWN => return true,
        None => Some(name),
    };
    number.and_then(|number| number.strip_prefix("0x")).is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok())
}
