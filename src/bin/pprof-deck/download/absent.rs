//! What a build without the feature `download` does with its flags.

use super::flags::DownloadFlags;
use crate::failure::{Failure, Result};
use indicatif::ProgressBar;
use pprof_deck::NativeSymbolizer;

pub struct Downloads;

impl Downloads {
    pub fn attach(
        symbolizer: NativeSymbolizer,
        flags: &DownloadFlags,
        _threads: usize,
        _quiet: bool,
    ) -> Result<(NativeSymbolizer, Self)> {
        if !flags.any() {
            return Ok((symbolizer, Self));
        }
        let flag = if flags.debuginfod { "--debuginfod" } else { "--symbol-server" };
        let advice = "install it with `--features download`, or pass --debug-dir with files that you have fetched";
        Err(Failure::Usage(format!("{flag}: this pprof-deck was built without downloads; {advice}")))
    }

    pub fn show_on(&self, _: ProgressBar) {}
}
