//! Notices when the call chains in the text of `perf script` were walked without frame pointers.

/// Without frame pointers, a chain stops at its leaf, or one of the next two addresses is in no mapping.
const FRAMES_CHECKED: usize = 3;
const MIN_CHAINS: u64 = 5;

#[derive(Default)]
pub(super) struct JunkCheck {
    chains: u64,
    broken_chains: u64,
    /// Of the chain that is being read.
    user_frames: usize,
    has_junk: bool,
}

impl JunkCheck {
    /// Takes the line of a chain's next frame, from the leaf.
    pub fn frame(&mut self, line: &str) {
        let is_kernel = line.starts_with("ffff") && line.find([' ', '\t']) == Some(16);
        if self.user_frames > 0 || !is_kernel {
            self.has_junk |= (1..FRAMES_CHECKED).contains(&self.user_frames) && line.ends_with("([unknown])");
            self.user_frames += 1;
        }
    }

    pub fn end_chain(&mut self) {
        self.chains += u64::from(self.user_frames > 0);
        self.broken_chains += u64::from(self.user_frames == 1 || self.has_junk);
        (self.user_frames, self.has_junk) = (0, false);
    }

    pub fn note(&self) -> Option<String> {
        (self.chains >= MIN_CHAINS && 2 * self.broken_chains > self.chains).then(|| {
            format!(
                "frame pointers are missing: {}% of the call chains stop at once or run into junk; record with \
                 `perf record --call-graph dwarf`, or build with frame pointers",
                100 * self.broken_chains / self.chains
            )
        })
    }
}
