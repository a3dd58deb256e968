//! Binds a file's stacks to the programs that they were taken in.

use super::go;
use super::local_file::LocalFiles;
use super::map::{MapEntry, MemoryMap};
use super::options::ImportOptions;
use crate::files::{Evidence, open};
use crate::profile::Header;
use crate::util::text::{file_name, path_text};
use crate::{AddressSpace, Error, Profile, RawProfile, Result, Symbolizer};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

#[cfg(feature = "native")]
use super::layout::{is_go, layout};

#[cfg(not(feature = "native"))]
fn is_go(_: &Path) -> bool {
    false
}

#[cfg(not(feature = "native"))]
fn layout(_: &Path, _: &[go::Witness], _: &dyn Symbolizer) -> Result<Vec<crate::Mapping>> {
    Err(Error::new(crate::ErrorKind::Unsupported, "the input has no memory map, and making one needs \"native\""))
}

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
pub(super) fn raw_stacks(
    stacks: RawStacks,
    options: &ImportOptions,
    symbolizer: &dyn Symbolizer,
) -> Result<RawProfile> {
    let RawStacks { mut raw, mut header, space, map: MemoryMap { entries, mut notes, .. }, comments } = stacks;
    let witnesses = comments.as_ref().map_or(&[][..], |comments| &comments.witnesses);
    let binary = options.binary.as_deref().map(open).transpose()?;
    let main = main_path(&entries, binary.as_ref().map(|(path, _)| &**path));

    let mut files = LocalFiles::new(options, &mut notes);
    for entry in &entries {
        let is_main = Some(entry.mapping.path()) == main.as_deref();
        space.map_in_place(files.identify(entry, binary.as_ref().filter(|_| is_main)).with_main(is_main));
    }
    let local_main = main.as_deref().map(|path| files.local_path(path));
    match &binary {
        Some((path, file)) if main.is_none() => {
            let code = layout(path, witnesses, symbolizer)?;
            let is_in_code = |pc| code.iter().any(|segment| segment.range().contains(&pc));
            if raw.addresses().next().is_some() && !raw.addresses().any(is_in_code) {
                let cure = "if it is position-independent, add the process's /proc/PID/maps under MAPPED_LIBRARIES:";
                notes.push(format!("no address is in {} as it was linked; {cure}", path.display()));
            }
            // Go's comments have shown that it is the right build.
            let evidence = Evidence { named_by_user: true, id_is_assumed: witnesses.is_empty(), ..Evidence::NONE };
            for segment in code {
                space.map_in_place(segment.with_file(file.clone()).with_evidence(evidence.clone()));
            }
        }
        None if entries.is_empty() => {
            notes.push("the input has no memory map, so nothing can be named; pass --binary with the program".into());
        }
        _ => {}
    }

    let program = binary.map(|(path, _)| path).or(local_main);
    let from_go = || !witnesses.is_empty() || program.as_deref().is_some_and(is_go);
    raw.set_all_logical(options.logical.unwrap_or_else(|| comments.is_some() && from_go()));
    set_missing_time(&mut header, options);
    raw.set_header(header);
    notes.into_iter().for_each(|note| raw.add_note(note));
    Ok(raw)
}

/// Lets a profile without a time end when its input was written.
pub(super) fn set_missing_time(header: &mut Header, options: &ImportOptions) {
    let written = options.time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    if let Some(end) = written.and_then(|time| i64::try_from(time.as_nanos()).ok()).filter(|_| header.time_nanos == 0) {
        header.time_nanos = end.saturating_sub(header.duration_nanos.max(0)).max(0);
    }
}

/// Puts the binary, if there is one, in the place of a pprof profile's main file. The build id stays, and is checked.
pub(super) fn rename_main(profile: &mut Profile, options: &ImportOptions) -> Result<()> {
    let Some((binary, _)) = options.binary.as_deref().map(open).transpose()? else { return Ok(()) };
    // pprof gives a profile without a map one mapping that starts at 0.
    let Some(&main) = profile.mappings.first().filter(|row| row.start > 0 || row.path != 0) else {
        return Err(Error::invalid("it has no memory map to put the binary in; give --binary with the raw stacks"));
    };
    let old = Some(main.path).filter(|&path| path != 0);
    let path = profile.symbols.strings.intern(&path_text(&binary));
    profile.mappings[0].path = path;
    profile.mappings.iter_mut().filter(|row| Some(row.path) == old).for_each(|row| row.path = path);
    Ok(())
}

/// Also gives the path as a profile should store it: one that holds in any working directory.
fn open(binary: &Path) -> Result<(PathBuf, Arc<File>)> {
    let opened = open::open_regular(binary).and_then(|file| Ok((std::path::absolute(binary)?, Arc::new(file))));
    opened.map_err(|error| Error::from(error).at(binary.display()))
}

/// The map's file that has the binary's name, or else the first that is no library.
fn main_path(entries: &[MapEntry], binary: Option<&Path>) -> Option<PathBuf> {
    let mappings = || entries.iter().map(|entry| &entry.mapping);
    let name = |path: &Path| file_name(&path_text(path)).to_owned();
    let namesake = binary.map(name).and_then(|wanted| mappings().find(|mapping| name(mapping.path()) == wanted));
    namesake.or_else(|| mappings().find(|mapping| mapping.main_rank() > 0)).map(|mapping| mapping.path().into())
}
