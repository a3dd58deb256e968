//! Names the code that the trace itself has named. No file has those names, so they are given with any symbolizer.

use crate::{Frame, FrameSink, Mapping, Result, Symbolizer};

pub(super) struct FromTrace;

impl Symbolizer for FromTrace {
    fn symbolize(&self, module: &Mapping, addresses: &[u64], sink: &mut FrameSink<'_>) -> Result<()> {
        let Some(functions) = &module.module().evidence().traced else { return Ok(()) };
        let base = module.range().start;
        for (index, address) in addresses.iter().enumerate() {
            if let Some((start, name)) = functions.find(address - base) {
                sink.push(index, &Frame::new(&name).with_entry(base + start));
            }
        }
        Ok(())
    }
}
