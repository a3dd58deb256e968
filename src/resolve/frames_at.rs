//! The frames of one address, without a profile.

use crate::profile::Symbols;
use crate::symbolize::{Answers, Lookup};
use crate::{AddressSpace, Error, ErrorKind, Frame, Lookups, Result, Symbolizer};

impl AddressSpace {
    /// Calls `visit` with each frame of the code that is at `address` now, innermost first. The address must be inside
    /// its instruction: subtract 1 from a return address.
    ///
    /// For many addresses, a profile is much faster.
    ///
    /// ```
    /// # #[cfg(all(feature = "native", target_os = "linux"))] {
    /// use pprof_deck::{AddressSpace, NativeSymbolizer};
    ///
    /// let (process, address) = (AddressSpace::current_process()?, std::process::abort as *const () as u64);
    /// let mut names = Vec::new();
    /// process.frames_at(address, &NativeSymbolizer::new(), |frame| names.push(frame.name().to_owned()))?;
    /// assert_eq!(names.last().unwrap(), "std::process::abort");
    /// # }
    /// # Ok::<(), pprof_deck::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if it is in no mapping or has no name. The message has the symbolizer's notes.
    pub fn frames_at(
        &self,
        address: u64,
        symbolizer: &(impl Symbolizer + ?Sized),
        mut visit: impl FnMut(&Frame<'_>),
    ) -> Result<()> {
        let not_found = |why: &str| Error::new(ErrorKind::NotFound, format!("{address:#x} {why}"));
        let find = || self.tree().find(address).map(|(mapping, _)| mapping.clone());
        let mapping = find().or_else(|| self.refresh().ok().and_then(|()| find()));
        let mapping = mapping.ok_or_else(|| not_found("is in no mapping"))?;

        let (mut symbols, mut answers) = (Symbols::default(), Answers::new(1, 0));
        let mut lookup = [Lookup::new(mapping.clone(), [(address, 0)].into_iter())];
        symbolizer.symbolize_all(&mut Lookups::new(&mut symbols, &mut answers, &mut lookup, &mut 0));
        let chain = answers.chain(0);
        if chain.is_empty() {
            let notes: String = lookup[0].remarks.notes.iter().flat_map(|note| ["; ", note]).collect();
            return Err(not_found(&format!("has no name{notes}")).at(mapping.path().display()));
        }
        for (depth, answer) in chain.iter().enumerate() {
            let (function, strings) = (&symbols.functions[answer.function as usize], &symbols.strings);
            let frame = Frame::new(&strings[function.name])
                .with_system_name(&strings[function.system_name])
                .with_file(&strings[function.file])
                .with_start_line(function.start_line)
                .with_line(answer.line)
                .with_column(answer.column)
                .with_entry(answer.entry)
                .with_inlined(answer.inlined || depth + 1 < chain.len())
                .with_wrapper(answer.wrapper)
                .with_folded(answer.folded);
            visit(&frame);
        }
        Ok(())
    }
}
