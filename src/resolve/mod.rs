//! From counted addresses to a profile with names.
//!
//! A raw profile first becomes a profile without symbols ([`lower`]), and that is then symbolized ([`lookup`],
//! [`deck`]). A stored profile takes the second step alone, so symbolizing later equals symbolizing at once.

mod deck;
mod frames_at;
mod logical;
mod lookup;
mod lower;
mod traced;
#[cfg(feature = "unwind")]
mod unwinder;

use crate::util::own_work::OwnWork;
use crate::{Profile, RawProfile, Symbolizer};
use lookup::Modules;
use std::borrow::Cow;

impl RawProfile {
    /// Looks up each distinct address once, and makes the profile. It cannot fail: what has no name keeps its address,
    /// and the profile's [`diagnostics`](Profile::diagnostics) say why.
    ///
    /// With `&()` for a symbolizer, the profile can be [symbolized later](Profile::symbolize), with the same result.
    pub fn resolve(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Profile {
        resolve(self, &symbolizer)
    }
}

fn resolve(raw: RawProfile, symbolizer: &dyn Symbolizer) -> Profile {
    let _own = OwnWork::begin();
    let parts = raw.into_parts();
    let (drops_frames, is_unwanted_leaf) = (parts.drops_frames, parts.is_unwanted_leaf);
    let (profile, modules) = lower::lower(parts);
    let mut profile = name(profile, Modules::Recorded(&modules), &(traced::FromTrace, symbolizer));
    match drops_frames.then(|| profile.without_dropped_frames()) {
        Some(Ok(Cow::Owned(pruned))) => profile = pruned,
        Some(Ok(Cow::Borrowed(_))) | None => {}
        Some(Err(error)) => {
            // pprof refuses a profile with such a pattern.
            profile.header.drop_frames.clear();
            profile.diagnostics.notes.push(format!("no frames were dropped: {error}"));
        }
    }
    match is_unwanted_leaf {
        Some(is_unwanted) => profile.without_leaf_frames(is_unwanted),
        None => profile,
    }
}

fn name(mut profile: Profile, modules: Modules<'_>, symbolizer: &dyn Symbolizer) -> Profile {
    let _own = OwnWork::begin();
    let answers = lookup::name_locations(&mut profile, modules, symbolizer);
    logical::gather(&mut profile, &answers);
    drop(answers);
    profile.compact()
}

impl Profile {
    /// Names the addresses of the mappings that are not [symbolized](crate::MappingView::is_symbolized) yet.
    ///
    /// Record with `resolve(&())` in production, and call this wherever the binaries or their debug files are. The
    /// result is that of resolving at once, for logical stacks too. Only what a profile does not store is missing: a
    /// JIT's pid, and the running kernel. A mapping whose path or build id is over 4,096 bytes is left as it is.
    #[must_use]
    pub fn symbolize(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Self {
        name(self, Modules::Stored, &symbolizer)
    }

    /// Like [`symbolize`](Self::symbolize), and also looks again at the mappings that were named from a symbol table
    /// alone. Where debug info has turned up since, its frames replace those names; otherwise they stay.
    #[must_use]
    pub fn resymbolize(self, symbolizer: &(impl Symbolizer + ?Sized)) -> Self {
        name(self, Modules::StoredAgain, &symbolizer)
    }
}
