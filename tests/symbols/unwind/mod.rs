//! The unwinder, at every instruction of real compilers' output.

mod compilers;
mod damage;
mod musl;
mod recording;
mod small_stack;
