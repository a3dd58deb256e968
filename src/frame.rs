//! One source-level call.

/// One source-level call: a function and a place in it. It borrows its text.
///
/// A [`Symbolizer`](crate::Symbolizer) answers with frames, a [`Segment`](crate::Segment) can be made of them, and a
/// [`Profile`](crate::Profile) shows them. Empty text and the number 0 mean "unknown".
///
/// ```
/// let frame = pprof_deck::Frame::new("parse").with_file("parser.py").with_line(12).with_start_line(9);
/// assert_eq!((frame.name(), frame.line()), ("parse", 12));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    name: &'a str,
    system_name: &'a str,
    file: &'a str,
    line: i64,
    column: i64,
    start_line: i64,
    entry: u64,
    inlined: bool,
    wrapper: bool,
    folded: bool,
}

macro_rules! field {
    ($(#[$doc:meta])* $field:ident: $type:ty, $get:ident, $with:ident) => {
        $(#[$doc])*
        #[inline]
        pub const fn $get(&self) -> $type {
            self.$field
        }

        #[doc = concat!("Sets [`", stringify!($get), "`](Self::", stringify!($get), ").")]
        #[inline]
        #[must_use]
        pub const fn $with(mut self, $field: $type) -> Self {
            self.$field = $field;
            self
        }
    };
}

impl<'a> Frame<'a> {
    /// A frame of the function that people know by this name.
    #[inline]
    pub fn new(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }

    /// The function's name, demangled.
    #[inline]
    pub const fn name(&self) -> &'a str {
        self.name
    }

    field! {
        /// The function's name as the linker knows it.
        system_name: &'a str, system_name, with_system_name
    }
    field! {
        /// The source file that [`line`](Self::line) is in.
        file: &'a str, file, with_file
    }
    field! {
        /// The line being run; in a caller, the line of the call.
        line: i64, line, with_line
    }
    field! {
        /// The column in that line, from 1.
        column: i64, column, with_column
    }
    field! {
        /// The line where the function is declared. Go's PGO needs it.
        start_line: i64, start_line, with_start_line
    }
    field! {
        /// The run-time address where the machine function that holds this frame starts. Profiles do not store it.
        entry: u64, entry, with_entry
    }
    field! {
        /// Whether the call was inlined into its caller.
        ///
        /// A symbolizer needs to set this only on the last frame of an address, when it does not give that frame's
        /// callers. The frames before the last are inlined by their position.
        inlined: bool, is_inlined, with_inlined
    }
    field! {
        /// Whether the compiler made the function up (`DW_AT_trampoline`). Logical stacks leave such callers out.
        /// Profiles do not store it.
        wrapper: bool, is_wrapper, with_wrapper
    }
    field! {
        /// Whether the linker folded several functions into this code, so that the name is only one of them.
        folded: bool, is_folded, with_folded
    }
}
