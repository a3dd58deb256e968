//! Asks a symbolizer about addresses, through the public API.

use pprof_deck::{AddressSpace, Mapping, Profile, ProfileBuilder, Sample, StackKind, Symbolizer};
use std::collections::HashMap;

/// An owned frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub name: String,
    pub system_name: String,
    pub file: String,
    pub line: i64,
    pub column: i64,
    pub start_line: i64,
    pub folded: bool,
}

/// A profile with one sample for each run-time address.
pub fn profile(symbolizer: &impl Symbolizer, module: &Mapping, addresses: &[u64]) -> Profile {
    let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")]).unwrap());
    space.map(module.clone()).unwrap();
    for &address in addresses {
        builder.add(Sample::new(&space, &[address], &[1]).kind(StackKind::Adjusted)).unwrap();
    }
    builder.take().resolve(symbolizer)
}

/// The frames of each address, innermost first, and the module's notes. An address without a name has no frames.
pub fn ask(symbolizer: &impl Symbolizer, module: &Mapping, addresses: &[u64]) -> (Vec<Vec<Found>>, String) {
    let profile = profile(symbolizer, module, addresses);
    let mut chains = HashMap::new();
    for location in profile.samples().flat_map(|sample| sample.locations()) {
        let offset = location.address().wrapping_sub(module.range().start).wrapping_add(module.file_offset());
        let placeholders = [format!("+{offset:#x}"), format!("{:#x}", location.address())];
        let named = location.frames().filter(|frame| !placeholders.iter().any(|end| frame.name().ends_with(end)));
        let chain = named.map(|frame| Found {
            name: frame.name().into(),
            system_name: if frame.system_name().is_empty() { frame.name() } else { frame.system_name() }.into(),
            file: frame.file().into(),
            line: frame.line(),
            column: frame.column(),
            start_line: frame.start_line(),
            folded: frame.is_folded(),
        });
        chains.insert(location.address(), chain.collect::<Vec<_>>());
    }
    let notes: Vec<_> = profile.diagnostics().modules().iter().flat_map(|module| module.notes()).collect();
    (addresses.iter().map(|address| chains[address].clone()).collect(), notes.join("\n"))
}

/// `leaf a.c:3 <- caller a.c:9`, with file names but no folders; `?` for no frames.
pub fn chain_text(chain: &[Found]) -> String {
    let frames = chain.iter().map(|frame| match frame.file.rsplit(['/', '\\']).next().unwrap() {
        "" => frame.name.clone(),
        file => format!("{} {file}:{}", frame.name, frame.line),
    });
    if chain.is_empty() { "?".into() } else { frames.collect::<Vec<_>>().join(" <- ") }
}
