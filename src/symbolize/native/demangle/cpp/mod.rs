//! C++ names in the Itanium mangling, spelled as `c++filt --no-verbose` spells them.
//!
//! This stands in for cpp_demangle, which cannot read C++20's constraints or some of libstdc++'s templates, and whose
//! recursion overflows a stack of 128 KiB on names that compilers write. Here nothing recurses: the parser and the
//! printer each keep a list of what is left to do.
//!
//! ```text
//! symbol --parser, with the rules in names, types and expressions--> tree --printer--> text
//! ```
//!
//! The grammar is section 5.1 of the Itanium C++ ABI. Constraints are read, but not printed.

mod attempts;
mod expressions;
mod names;
mod operators;
mod parser;
mod printer;
mod scopes;
mod tree;
mod types;

pub(super) use attempts::demangle;
