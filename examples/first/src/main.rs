use pprof_deck::{AddressSpace, NativeSymbolizer, ProfileBuilder, Sample, StackKind, report};

unsafe extern "C" {
    fn backtrace(pcs: *mut u64, len: i32) -> i32; // glibc's; a profiler brings its own unwinder
}

#[inline(always)]
fn inlined(pcs: &mut [u64; 1]) {
    unsafe { backtrace(pcs.as_mut_ptr(), 1) };
}

fn main() -> pprof_deck::Result<()> {
    let (process, mut pcs) = (AddressSpace::current_process()?, [0]);
    inlined(&mut pcs);
    let mut builder = ProfileBuilder::new([("samples", "count")])?;
    builder.add(Sample::new(&process, &pcs, &[1]).kind(StackKind::ReturnAddresses))?;
    let profile = builder.take().resolve(&NativeSymbolizer::new());
    report::write_text(&profile, std::io::stdout())?;
    profile.write_gzip(std::fs::File::create("first.pb.gz")?) // for go tool pprof
}
