//! The frames of one address, without a profile.

use crate::symbolize::{Answers, Lookup};
use crate::{AddressSpace, Error, ErrorKind, Frame, Lookups, Profile, Result, Symbolizer};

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

        let (Profile { mut symbols, mut lines, .. }, mut answers) =
            (Profile::new(<_>::default(), <_>::default()), Answers::new(1));
        let mut lookup = [Lookup::new(mapping.clone(), [(address, 0)].into_iter())];
        symbolizer.symbolize_all(&mut Lookups::new((&mut symbols, &mut lines), &mut answers, &mut lookup, &mut 0));
        let (depth, facts) = (lines[answers.list(0)].len(), answers.facts(0));
        if depth == 0 {
            let notes: String = lookup[0].remarks.notes.iter().flat_map(|note| ["; ", note]).collect();
            return Err(not_found(&format!("has no name{notes}")).at(mapping.path().display()));
        }
        for (count, (row, is_wrapper)) in (1..).zip(answers.frames(0, &lines)) {
            let (function, strings) = (&symbols.functions[row.function as usize], &symbols.strings);
            let frame = Frame::new(&strings[function.name])
                .with_system_name(&strings[function.system_name])
                .with_file(&strings[function.file])
                .with_start_line(function.start_line)
                .with_line(row.line)
                .with_column(row.column)
                .with_entry(facts.entry)
                .with_inlined(facts.is_cut || count < depth)
                .with_wrapper(is_wrapper)
                .with_folded(facts.folded);
            visit(&frame);
        }
        Ok(())
    }
}
