//! From addresses to frames: the trait, and the backends that ship with the crate.

#[cfg(feature = "native")]
mod native;
mod sink;

#[cfg(feature = "native")]
pub use native::NativeSymbolizer;
pub use sink::FrameSink;
pub(crate) use sink::{Answer, Answers};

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
}

impl Symbolizer for () {
    fn symbolize(&self, _: &Mapping, _: &[u64], _: &mut FrameSink<'_>) -> Result<()> {
        Ok(())
    }
}

impl<A: Symbolizer, B: Symbolizer> Symbolizer for (A, B) {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        sink.ask(&self.0, module, addresses);
        sink.ask(&self.1, module, addresses);
        Ok(())
    }
}

impl<S: Symbolizer> Symbolizer for [S] {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        self.iter().for_each(|symbolizer| sink.ask(symbolizer, module, addresses));
        Ok(())
    }
}

macro_rules! through_pointer {
    ($($pointer:ty),*) => {$(
        impl<S: Symbolizer + ?Sized> Symbolizer for $pointer {
            fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
                (**self).symbolize(module, addresses, sink)
            }
        }
    )*};
}
through_pointer!(&S, Box<S>, Arc<S>);
