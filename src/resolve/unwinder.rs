//! An unwinder that finds its files as a symbolizer does.

use crate::NativeSymbolizer;
use crate::unwind::Unwinder;

impl NativeSymbolizer {
    /// A new unwinder that looks for files in the same places, and asks the same locator.
    pub fn unwinder(&self) -> Unwinder {
        Unwinder::searching(self.search_options().clone())
    }
}
