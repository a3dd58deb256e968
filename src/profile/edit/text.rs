//! Edits of names, paths and the header.

use crate::profile::log::clamp;
use crate::profile::{FunctionRow, MappingRow, Profile};
use crate::util::intern::{Interner, Strings};
use foldhash::HashMap;
use std::time::{Duration, SystemTime};

/// What a text that [`Profile::rewrite`] offers is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TextKind {
    /// The name of a function. A new one also replaces its system name, which would give the old one away.
    FunctionName,
    /// The path of a function's source file.
    SourceFile,
    /// The path of a mapping's file.
    MappingPath,
    /// The name of a sample type, or of the period's type.
    SampleType,
}

impl Profile {
    /// Replaces each name and path for which `change` returns a new one. It is asked once for each distinct text of
    /// each kind, and never about the empty one. A text that was replaced everywhere is in no output.
    ///
    /// ```
    /// # let mut profile = pprof_deck::ProfileBuilder::new([("samples", "count")])?.take().resolve(&());
    /// use pprof_deck::TextKind;
    ///
    /// profile.rewrite(|kind, text| match kind {
    ///     TextKind::SourceFile | TextKind::MappingPath => text.strip_prefix("/home/ci/").map(String::from),
    ///     _ => None,
    /// });
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    pub fn rewrite(&mut self, mut change: impl FnMut(TextKind, &str) -> Option<String>) {
        let mut answers = HashMap::default();
        let mut rewritten = |strings: &mut Strings, kind, old: u32| match old {
            0 => 0,
            _ => *answers
                .entry((kind, old))
                .or_insert_with(|| change(kind, &strings[old]).map_or(old, |text| strings.intern(&text))),
        };

        // Nothing changes until the host's code has run for the last time, since it may panic.
        let (symbols, mut functions) = (&mut self.symbols, Interner::default());
        let function_ids = (0..symbols.functions.len()).map(|id| {
            let mut row = symbols.functions[id];
            let old = if row.name == 0 { row.system_name } else { row.name };
            let name = rewritten(&mut symbols.strings, TextKind::FunctionName, old);
            if name != old {
                (row.name, row.system_name) = (name, symbols.plain_system_name(name));
            }
            functions
                .intern(FunctionRow { file: rewritten(&mut symbols.strings, TextKind::SourceFile, row.file), ..row })
        });
        let function_ids: Vec<u32> = function_ids.collect();
        let path = |row: &MappingRow| MappingRow {
            path: rewritten(&mut symbols.strings, TextKind::MappingPath, row.path),
            ..*row
        };
        let mappings: Vec<_> = self.mappings.iter().map(path).collect();
        let mut header = self.header.clone();
        let types = header.sample_types.iter_mut().chain(&mut header.period_type).map(|own| &mut own.name);
        for name in types.chain([&mut header.default_sample_type]) {
            let old = symbols.strings.intern(name);
            let new = rewritten(&mut symbols.strings, TextKind::SampleType, old);
            symbols.strings[new].clone_into(name);
        }

        (self.header, symbols.functions) = (header, functions);
        let unverified = self.take_unverified();
        self.mappings.clone_from(&mappings);
        self.mark_unverified(&unverified);
        self.replace_mappings(mappings);
        self.lines.items_mut().iter_mut().for_each(|line| line.function = function_ids[line.function as usize]);
        self.compact_in_place();
    }

    /// Sets when sampling began, and how long it went on. The times of samples stay as they are.
    pub fn set_time(&mut self, start: SystemTime, duration: Duration) {
        let nanos = |duration: Duration| clamp(duration.as_nanos() as i128);
        self.header.time_nanos = start.duration_since(SystemTime::UNIX_EPOCH).map_or(0, nanos);
        self.header.duration_nanos = nanos(duration);
    }

    /// Chooses the sample type that viewers show first.
    ///
    /// # Errors
    ///
    /// If there is no such sample type.
    pub fn set_default_sample_type(&mut self, name: &str) -> crate::Result<()> {
        self.header.set_default_sample_type(name)
    }

    /// Replaces the comments.
    pub fn set_comments<C: Into<String>>(&mut self, comments: impl IntoIterator<Item = C>) {
        self.header.comments = comments.into_iter().map(Into::into).collect();
        // A profile that was read still has the old ones among its strings.
        self.compact_in_place();
    }
}
