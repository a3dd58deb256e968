//! The names of sample types: which characters backends refuse in them, and finding a type by either spelling.

use super::{Profile, TextKind};
use crate::{Error, Result};

/// The unit of counts that came with fractions, which a profile's whole numbers cannot hold.
pub(crate) const MILLIONTHS: &str = "millionths";

/// Pyroscope and Parca split a profile's type at colons, so perf's `cycles:P` becomes `cycles_P`.
pub(crate) fn without_colons(name: &str) -> String {
    name.replace(':', "_")
}

/// Pyroscope refuses hyphens too.
pub(crate) fn pyroscope_spelling(name: &str) -> String {
    without_colons(name).replace('-', "_")
}

impl Profile {
    /// The position of the sample type with this name. If there is none, `:`, `-` and `_` count as equal, so that
    /// perf's `cycles:P` finds `cycles_P`.
    ///
    /// # Errors
    ///
    /// If there is no such type. The message lists those that there are.
    pub fn sample_index(&self, name: &str) -> Result<usize> {
        let names = || self.sample_types().map(|(own, _)| own);
        let respelled = || names().position(|own| pyroscope_spelling(own) == pyroscope_spelling(name));
        let missing = || Error::invalid(format!("\"{name}\" is none of the sample types {}", self.header.type_list()));
        names().position(|own| own == name).or_else(respelled).ok_or_else(missing)
    }

    /// Replaces each `:` in the name of a sample type with `_`, as our readers of perf's files do. Backends cannot
    /// query a type that has a colon.
    pub fn replace_colons_in_sample_types(&mut self) {
        if self.sample_types().any(|(name, _)| name.contains(':')) {
            self.rewrite(|kind, name| (kind == TextKind::SampleType).then(|| without_colons(name)));
        }
    }
}
