//! Binds a file's stacks to the programs that they were taken in.

use super::map::Map;
use super::{ImportOptions, go};
use crate::builder::{Run, Table};
use crate::files::{id, open};
use crate::util::text::{file_name, path_text};
use crate::{AddressSpace, Error, Mapping, Profile, RawProfile, Result};
use foldhash::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "native")]
use super::layout::{is_go, layout};

#[cfg(not(feature = "native"))]
fn is_go(_: &Path) -> bool {
    false
}

#[cfg(not(feature = "native"))]
fn layout(_: &Path, _: &[go::Witness]) -> Result<Vec<Mapping>> {
    Err(Error::new(crate::ErrorKind::Unsupported, "the input has no memory map, and making one needs \"native\""))
}

/// A file of raw stacks, as it was read.
pub(super) struct Stacks {
    pub raw: RawProfile,
    /// That of all the samples. It is still empty.
    pub space: AddressSpace,
    pub map: Map,
    /// `None` if the format is not text.
    pub comments: Option<go::Comments>,
}

pub(super) fn bind(stacks: Stacks, options: &ImportOptions) -> Result<RawProfile> {
    let Stacks { mut raw, space, map: Map { mut mappings, deleted, .. }, comments } = stacks;
    let witnesses = comments.as_ref().map_or(&[][..], |comments| &comments.witnesses);
    let (binary, opened) = options.binary.as_deref().map(open).transpose()?.unzip();
    let mut main = main_path(&mappings, binary.as_deref());
    let notes = &mut raw.diagnostics.notes;

    let mut build_ids = HashMap::default();
    for (index, mapping) in mappings.iter_mut().enumerate() {
        let is_main = Some(mapping.path()) == main.as_deref();
        let replacement = binary.as_deref().filter(|_| is_main);
        let local = replacement.map_or_else(|| under_sysroot(mapping.path(), options), Path::to_owned);
        let build_id = mapping.build_id().map(str::to_owned).or_else(|| {
            let found = build_ids.entry(local).or_insert_with_key(|local| build_id(local)).clone();
            if found.is_some() && replacement.is_none() && deleted.binary_search(&index).is_ok() {
                let path = mapping.path().display();
                notes.push(format!("{path} had been deleted; its names are right only if the same build is back"));
            }
            found
        });
        *mapping = Mapping::new(mapping.range(), mapping.file_offset(), replacement.unwrap_or(mapping.path()))
            .with_build_id(build_id.unwrap_or_default())
            .with_main(is_main);
    }
    match &binary {
        Some(binary) if main.is_none() => {
            let code = layout(binary, witnesses)?;
            if misses_every_address(&code, &raw.tables) {
                let cure = "if it is position-independent, add the process's /proc/PID/maps under MAPPED_LIBRARIES:";
                notes.push(format!("no address is in {} as it was linked; {cure}", binary.display()));
            }
            mappings.extend(code);
        }
        None if mappings.is_empty() => {
            notes.push("the input has no memory map, so nothing can be named; pass --binary with the program".into());
        }
        _ => {}
    }

    main = binary.or_else(|| main.map(|path| under_sysroot(&path, options)));
    let from_go = || !witnesses.is_empty() || main.as_deref().is_some_and(is_go);
    raw.all_logical = options.logical.unwrap_or_else(|| comments.is_some() && from_go());
    for mapping in mappings {
        // The binary is this host's file. Without a build id, a symbolizer would seek its path only in its sysroot.
        space.map_in_place(match &opened {
            Some(file) if Some(mapping.path()) == main.as_deref() => mapping.with_file(file.clone()),
            _ => mapping,
        });
    }
    Ok(raw)
}

/// False if there is no address.
fn misses_every_address(code: &[Mapping], tables: &[Table]) -> bool {
    let runs = tables.iter().flat_map(Table::rows).flat_map(|row| row.runs());
    let mut pcs = runs.flat_map(|run| if let Run::Pcs { pcs, .. } = run { pcs } else { &[] }).peekable();
    pcs.peek().is_some() && !pcs.any(|pc| code.iter().any(|segment| segment.range().contains(pc)))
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
fn main_path(mappings: &[Mapping], binary: Option<&Path>) -> Option<PathBuf> {
    let name = |path: &Path| file_name(&path_text(path)).to_owned();
    let namesake = binary.map(name).and_then(|wanted| mappings.iter().find(|mapping| name(mapping.path()) == wanted));
    namesake.or_else(|| mappings.iter().find(|mapping| mapping.main_rank() > 0)).map(|mapping| mapping.path().into())
}

fn under_sysroot(path: &Path, options: &ImportOptions) -> PathBuf {
    options.sysroot.as_ref().map_or_else(|| path.into(), |root| root.join(path.strip_prefix("/").unwrap_or(path)))
}

fn build_id(path: &Path) -> Option<String> {
    id::elf::build_id_of_file(&open::open_regular(path).ok()?)
}
