//! From counted addresses to a profile with names.
//!
//! A raw profile first becomes a profile without symbols ([`lower`]), and that is then symbolized ([`lookup`],
//! [`deck`]). A stored profile takes the second step alone, so symbolizing later equals symbolizing at once.

mod deck;
mod logical;
mod lookup;
mod lower;

pub(crate) use logical::LOGICAL_KEY;

use crate::text::path_from_text;
use crate::{Mapping, Profile, RawProfile, Symbolizer};
use std::sync::Arc;

pub(crate) fn resolve(raw: RawProfile, symbolizer: &dyn Symbolizer) -> Profile {
    let (profile, modules) = lower::lower(raw);
    name(profile, &modules, symbolizer)
}

/// `modules` describes each of the profile's mappings to the symbolizer.
fn name(mut profile: Profile, modules: &[Arc<Mapping>], symbolizer: &dyn Symbolizer) -> Profile {
    let answers = lookup::name_locations(&mut profile, modules, symbolizer);
    logical::gather(&mut profile, &answers);
    drop(answers);
    profile.compact()
}

impl Profile {
    /// Names the addresses of the mappings that are not [symbolized](crate::profile::MappingView::is_symbolized) yet.
    ///
    /// Record with `resolve(&())` in production, and call this wherever the binaries or their debug files are. The
    /// result is that of resolving at once, for logical stacks too. Only what a profile does not store is missing: a
    /// JIT's pid, and the running kernel.
    #[must_use]
    pub fn symbolize(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Self {
        let modules = self.mappings().map(|mapping| {
            let module = Mapping::new(mapping.range(), mapping.file_offset(), path_from_text(mapping.path()));
            Arc::new(module.with_build_id(mapping.build_id().unwrap_or_default()))
        });
        let modules: Vec<_> = modules.collect();
        name(self, &modules, &symbolizer)
    }
}
