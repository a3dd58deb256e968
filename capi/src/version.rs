//! The version of the header, and that of the library.

/// The first part of this header's version.
pub const PPROF_DECK_VERSION_MAJOR: u32 = 0;
/// The second part.
pub const PPROF_DECK_VERSION_MINOR: u32 = 1;
/// The third part.
pub const PPROF_DECK_VERSION_PATCH: u32 = 0;
/// The three as one number: 1.2.3 is 1002003.
pub const PPROF_DECK_VERSION: u32 =
    PPROF_DECK_VERSION_MAJOR * 1_000_000 + PPROF_DECK_VERSION_MINOR * 1000 + PPROF_DECK_VERSION_PATCH;

/// The `PPROF_DECK_VERSION` of the library that is running. If it is lower than the header's, calls or fields may be
/// missing. Safe in a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn pprof_deck_version() -> u32 {
    PPROF_DECK_VERSION
}

#[cfg(test)]
mod tests {
    use super::*;

    /// cbindgen takes only literals, so the constants cannot come from the manifest.
    #[test]
    fn constants_are_the_manifests_version() {
        let version = format!("{PPROF_DECK_VERSION_MAJOR}.{PPROF_DECK_VERSION_MINOR}.{PPROF_DECK_VERSION_PATCH}");
        assert_eq!(version, env!("CARGO_PKG_VERSION"));
    }
}
