//! ELF, from committed fixtures.

use crate::{Row, llvm};
use pprof_deck::NativeSymbolizer;

pub fn rows() -> Vec<Row> {
    Vec::new()
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs llvm-symbolizer"]
fn this_test_program_agrees_with_llvm_symbolizer() {
    let program = std::env::current_exe().unwrap();
    assert!(llvm::assert_agreement(&NativeSymbolizer::new(), &program, &program, llvm::same_frame) > 100);
}
