//! What a recording's records add up to, and what its user should know of that.

use super::header::Header;

#[derive(Default)]
pub(super) struct Seen {
    /// The times of the first and the last sample.
    pub span: Option<(u64, u64)>,
    /// The number and the summed periods of the samples of the first event.
    pub first_event: (u64, u64),
    /// Records that found a buffer full, as the kernel told when there was room again.
    pub overruns: u64,
    /// The same by perf's count at the end, which also has the last ones.
    pub overruns_in_all: u64,
    /// What samples had instead of the user part of their stacks.
    pub not_unwound: Option<&'static str>,
    pub without_stacks: bool,
    pub idle: bool,
    pub foreign: u64,
    pub throttles: u64,
}

impl Seen {
    /// What everyone who opens the profile should know.
    pub fn warning(&self) -> Option<String> {
        Some(format!(
            "user stacks are missing: this recording has {}, which are not unwound; build with frame pointers \
             (-fno-omit-frame-pointer, -Cforce-frame-pointers=yes) and record with `perf record --call-graph fp`",
            self.not_unwound?
        ))
    }

    pub fn notes(&self, header: &Header) -> impl Iterator<Item = String> {
        let lost = self.overruns.max(self.overruns_in_all);
        let note = |count: u64, text: &str| (count > 0).then(|| text.replace("{}", &count.to_string()));
        let notes = [
            self.warning(),
            self.span.is_none().then(|| "the recording has no samples".into()),
            self.without_stacks.then(|| "samples have no callers; record with `perf record -g` for them".into()),
            note(lost, "records that perf lost: {}; give it more room (--mmap-pages) or a lower rate (-F)"),
            note(self.throttles, "times that the kernel paused sampling: {}; record at a lower rate (-F)"),
            note(self.foreign, "samples whose frames in a virtual machine or hypervisor were left out: {}"),
            header.ambiguous_path.as_ref().map(|path| {
                format!("{path} stands for several builds, and is taken for the first; record with --buildid-mmap")
            }),
        ];
        notes.into_iter().flatten()
    }
}
