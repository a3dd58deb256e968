//! The programs on the system's allocator.

use std::alloc::System;

#[global_allocator]
static ALLOCATOR: System = System;

fn main() {
    peers::sampler::heap::serve();
}
