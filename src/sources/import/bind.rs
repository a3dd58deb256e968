//! Binds a file's stacks to the programs that they were taken in.

use super::go;
use super::local_file::LocalFiles;
use super::map::{MapEntry, MemoryMap};
use crate::files::Evidence;
use crate::profile::Header;
use crate::sources::shared::named_binary::{BinaryMatch, NamedBinary};
use crate::sources::shared::options::ImportOptions;
use crate::util::text::{path_from_text, path_text, start_of};
use crate::{AddressSpace, Error, Mapping, Profile, RawProfile, Result};
use std::path::PathBuf;
use std::time::SystemTime;

#[cfg(feature = "native")]
use super::layout::{is_go, layout};

#[cfg(not(feature = "native"))]
fn is_go(_: &std::path::Path) -> bool {
    false
}

#[cfg(not(feature = "native"))]
fn layout(_: &std::path::Path, _: &[go::NamedAddress], _: &ImportOptions) -> Result<Vec<Mapping>> {
    Err(Error::new(crate::ErrorKind::Unsupported, "the input has no memory map, and making one needs \"native\""))
}

/// A stored profile can give one long text to any number of mappings. This bounds the copies.
const MAX_PATH_BYTES: usize = 4096;

/// A file of raw stacks, as it was read.
pub(super) struct RawStacks {
    pub raw: RawProfile,
    pub header: Header,
    /// The address space of all the samples. It is still empty.
    pub space: AddressSpace,
    pub map: MemoryMap,
    /// `None` if the format is not text.
    pub comments: Option<go::Comments>,
}

/// Fills the samples' address space, from the input's map or from the binary.
pub(super) fn raw_stacks(stacks: RawStacks, options: &ImportOptions) -> Result<RawProfile> {
    let RawStacks { mut raw, mut header, space, map: MemoryMap { entries, mut notes, .. }, comments } = stacks;
    let named_addresses = comments.as_ref().map_or(&[][..], |comments| &comments.named_addresses);
    let binary = options.open_binary()?;
    let main = main_path(&entries, binary.as_ref());

    let mut files = LocalFiles::new(options, &mut notes);
    for entry in &entries {
        let is_main = Some(entry.mapping.path()) == main.as_deref();
        space.map_in_place(files.identify(entry, binary.as_ref().filter(|_| is_main)).with_main(is_main));
    }
    let local_main = main.as_deref().map(|path| files.local_path(path));
    match &binary {
        Some(NamedBinary { path, file, .. }) if main.is_none() => {
            let code = layout(path, named_addresses, options)?;
            let is_in_code = |pc| code.iter().any(|segment| segment.range().contains(&pc));
            if raw.addresses().next().is_some() && !raw.addresses().any(is_in_code) {
                let cure = "if it is position-independent, add the process's /proc/PID/maps under MAPPED_LIBRARIES:";
                notes.push(format!("no address is in {} as it was linked; {cure}", path.display()));
            }
            // Go's comments have shown that it is the right build.
            let evidence =
                Evidence { named_by_user: true, id_is_assumed: named_addresses.is_empty(), ..Evidence::NONE };
            for segment in code {
                space.map_in_place(segment.with_file(file.clone()).with_evidence(evidence.clone()));
            }
        }
        None if entries.is_empty() => {
            notes.push("the input has no memory map, so nothing can be named; pass --binary with the program".into());
        }
        _ => {}
    }

    let program = binary.map(|binary| binary.path).or(local_main);
    let from_go = || !named_addresses.is_empty() || program.as_deref().is_some_and(is_go);
    raw.set_all_logical(options.logical.unwrap_or_else(|| comments.is_some() && from_go()));
    set_missing_time(&mut header, options);
    raw.set_header(header);
    notes.into_iter().for_each(|note| raw.add_note(note));
    Ok(raw)
}

/// Lets a profile without a time end when its input was written.
pub(crate) fn set_missing_time(header: &mut Header, options: &ImportOptions) {
    let written = options.time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    if let Some(end) = written.and_then(|time| i64::try_from(time.as_nanos()).ok()).filter(|_| header.time_nanos == 0) {
        header.time_nanos = end.saturating_sub(header.duration_nanos.max(0)).max(0);
    }
}

/// Gives the binary's path to the mappings of a stored profile that it stands for. The build id stays, and is checked.
pub(crate) fn stored_profile(profile: &mut Profile, binary: &NamedBinary) -> Result<()> {
    // pprof gives a profile without a map one mapping that starts at 0.
    if profile.mappings.first().is_none_or(|row| row.start == 0 && row.path == 0) {
        return Err(Error::invalid("it has no memory map to put the binary in; give --binary with the raw stacks"));
    }
    let text = |id| start_of(&profile.symbols.strings[id], MAX_PATH_BYTES);
    let modules = profile.mappings.iter();
    let modules =
        modules.map(|row| Mapping::new(0..0, 0, path_from_text(text(row.path))).with_build_id(text(row.build_id)));
    // In profile.proto, the main program is the first mapping.
    let chosen =
        binary.choose(modules).filter(|&(_, reason)| reason > BinaryMatch::Program).map_or(0, |(index, _)| index);
    let old_path = Some(profile.mappings[chosen].path).filter(|&path| path != 0);
    let path = profile.symbols.strings.intern(&path_text(&binary.path));
    profile.mappings[chosen].path = path;
    profile.mappings.iter_mut().filter(|row| Some(row.path) == old_path).for_each(|row| row.path = path);
    Ok(())
}

/// The map's file that the binary stands for. Without a binary, the first that is no library.
fn main_path(entries: &[MapEntry], binary: Option<&NamedBinary>) -> Option<PathBuf> {
    let mut mappings = entries.iter().map(|entry| &entry.mapping);
    let index = match binary {
        Some(binary) => binary.choose(mappings)?.0,
        None => mappings.position(|mapping| mapping.main_rank() > 0)?,
    };
    Some(entries[index].mapping.path().into())
}
