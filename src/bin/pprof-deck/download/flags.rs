//! The flags that allow downloads. A build without the feature has them too, so that it can say what it lacks.

/// Without one of these, the command does not use the network.
#[derive(clap::Args, Clone)]
pub struct DownloadFlags {
    /// Download missing ELF files and their debug info from the servers in DEBUGINFOD_URLS
    #[arg(long, conflicts_with = "no_symbolize")]
    pub debuginfod: bool,
    /// Download missing PDBs and Windows images from here; also takes _NT_SYMBOL_PATH's syntax; may be repeated
    #[arg(long, value_name = "URL", conflicts_with = "no_symbolize")]
    pub symbol_server: Vec<String>,
}

impl DownloadFlags {
    pub fn any(&self) -> bool {
        self.debuginfod || !self.symbol_server.is_empty()
    }
}
