//! Holds 64 MiB, and writes what `jemalloc_pprof` makes of that to standard output.

use std::io::Write;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[unsafe(export_name = "malloc_conf")]
static MALLOC_CONF: &[u8; 45] = b"prof:true,prof_active:true,lg_prof_sample:10\0";

#[inline(never)]
fn hoard() -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(64 << 20))
}

fn main() {
    let _held = hoard();
    let dump = jemalloc_pprof::PROF_CTL.as_ref().unwrap().blocking_lock().dump_pprof().unwrap();
    std::io::stdout().write_all(&dump).unwrap();
}
