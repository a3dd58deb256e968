//! Gives the symbolizer a locator that asks the servers. It is called only for modules that have samples, and only for
//! files that are nowhere on this host.

use super::debuginfod::Debuginfod;
use super::fetch::Fetcher;
use super::flags::DownloadFlags;
use super::meter::Meter;
use super::symbol_path::SymbolPath;
use super::symbol_store::SymbolStores;
use crate::failure::{Failure, Result};
use indicatif::ProgressBar;
use pprof_deck::{Error, ErrorKind, NativeSymbolizer};
use std::sync::Arc;

/// A thread waits for its download, so the symbolizer gets at least this many.
const PARALLEL_DOWNLOADS: usize = 8;

pub struct Downloads(Arc<Meter>);

impl Downloads {
    pub fn attach(
        mut symbolizer: NativeSymbolizer,
        flags: &DownloadFlags,
        threads: usize,
        quiet: bool,
    ) -> Result<(NativeSymbolizer, Self)> {
        let meter = Arc::new(Meter::new(quiet));
        if !flags.any() {
            return Ok((symbolizer, Self(meter)));
        }
        let usage = |flag: &'static str| move |why: String| Failure::Usage(format!("{flag}: {why}"));
        let path = SymbolPath::parse(&flags.symbol_server).map_err(usage("--symbol-server"))?;
        let mut warnings = Vec::from_iter(path.warnings.iter().map(|warning| format!("--symbol-server: {warning}")));
        let debuginfod = flags.debuginfod.then(|| Debuginfod::from_environment(&mut warnings));
        let debuginfod = debuginfod.transpose().map_err(usage("--debuginfod"))?;
        warnings.iter().for_each(|warning| meter.warn(warning));
        let stores = SymbolStores::new(path.servers);
        for folder in path.folders {
            symbolizer = symbolizer.with_debug_dir(folder);
        }

        let fetcher = Fetcher::new(meter.clone()).map_err(Failure::Usage)?;
        let symbolizer = symbolizer.with_threads(threads.max(PARALLEL_DOWNLOADS)).with_locator(move |wanted| {
            let mut reasons = Vec::new();
            let found = stores.get(wanted, &fetcher, &mut reasons);
            match found.or_else(|| debuginfod.as_ref()?.get(wanted, &fetcher, &mut reasons)) {
                None if !reasons.is_empty() => Err(Error::new(ErrorKind::NotFound, reasons.join("; "))),
                found => Ok(found),
            }
        });
        Ok((symbolizer, Self(meter)))
    }

    /// Has downloads drawn on this bar from now on.
    pub fn show_on(&self, bar: ProgressBar) {
        self.0.show_on(bar);
    }
}
