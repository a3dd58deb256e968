//! The trait of all that names addresses.

use super::lookups::Lookups;
use super::sink::FrameSink;
use crate::{Mapping, Result};
use std::sync::Arc;

/// Names the addresses of a module.
///
/// A pair `(first, second)` and a slice of symbolizers are symbolizers too: each address goes to the first that
/// answers it. `()` answers nothing, which leaves a profile that can be symbolized later.
///
/// ```
/// use pprof_deck::{Frame, FrameSink, Mapping, Result, Symbolizer};
///
/// struct Jit(Vec<(std::ops::Range<u64>, String)>);
///
/// impl Symbolizer for Jit {
///     fn symbolize(&self, _module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
///         for (index, address) in addresses.iter().enumerate() {
///             if let Some((_, name)) = self.0.iter().find(|(code, _)| code.contains(address)) {
///                 sink.push(index, &Frame::new(name));
///             }
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Symbolizer {
    /// Pushes the frames of each address that it knows, innermost first.
    ///
    /// It is called once for each module of a profile. `addresses` are run-time addresses, sorted and distinct, and
    /// already inside their instruction: do not subtract 1.
    ///
    /// # Errors
    ///
    /// An error goes into the profile's diagnostics. The frames pushed before it stay, and the other addresses go to
    /// the next symbolizer.
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()>;

    /// Names the addresses of all the modules of a profile. As provided, it calls [`symbolize`](Self::symbolize) for
    /// each in turn.
    ///
    /// Write your own to see all modules first: to read a file once for many mappings, or to ask a server once. One
    /// that wraps another symbolizer should pass this call on.
    fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
        lookups.answer_each(|module, addresses, sink| self.symbolize(module, addresses, sink));
    }
}

impl Symbolizer for () {
    fn symbolize(&self, _: &Mapping, _: &[u64], _: &mut FrameSink<'_>) -> Result<()> {
        Ok(())
    }
}

impl<A: Symbolizer, B: Symbolizer> Symbolizer for (A, B) {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        sink.fill_gaps(addresses, |addresses, sink| self.0.symbolize(module, addresses, sink));
        sink.fill_gaps(addresses, |addresses, sink| self.1.symbolize(module, addresses, sink));
        Ok(())
    }

    fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
        self.0.symbolize_all(lookups);
        self.1.symbolize_all(lookups);
    }
}

impl<S: Symbolizer> Symbolizer for [S] {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        for symbolizer in self {
            sink.fill_gaps(addresses, |addresses, sink| symbolizer.symbolize(module, addresses, sink));
        }
        Ok(())
    }

    fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
        self.iter().for_each(|symbolizer| symbolizer.symbolize_all(lookups));
    }
}

macro_rules! through_pointer {
    ($($pointer:ty),*) => {$(
        impl<S: Symbolizer + ?Sized> Symbolizer for $pointer {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
                (**self).symbolize(module, addresses, sink)
            }

            fn symbolize_all(&self, lookups: &mut Lookups<'_>) {
                (**self).symbolize_all(lookups);
            }
        }
    )*};
}
through_pointer!(&S, Box<S>, Arc<S>);
