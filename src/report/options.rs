//! What a report shows.

/// What adds up to one frame of a [`Report`](super::Report).
///
/// In all but [`Address`](Self::Address), code without a name is `[file]`, such as `[libc.so.6]`, and addresses in no
/// mapping are `[unknown]`. Several such frames in a row are one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// The functions that have one name, or else one address, which is `file+0xoffset` or a bare number.
    #[default]
    Address,
    /// The functions that have one name. Use it to compare two builds, whose files and lines differ.
    Name,
    /// One function. Where several have one name, as static functions may, each frame has its source file (or else
    /// its module) as its `file`. Where even that is the same, the `line` is the one where the function starts.
    Function,
    /// One source line of a function. The frame has its `file` and `line`.
    Line,
    /// The binaries or libraries that have one file name. All JIT code is `[JIT]`.
    Module,
    /// One value of the label with this key, or else `[none]`. Each stack is that one frame.
    Label(String),
}

/// What a [`Report`](super::Report) shows.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    pub(super) sample_type: Option<String>,
    pub(super) inline_marks: bool,
    pub(super) hidden: Vec<String>,
    pub(super) grouping: Grouping,
}

impl ReportOptions {
    /// The profile's default sample type, with inlined calls shown as any others.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the sample type, such as `alloc_space`. perf's spelling `cycles:P` also finds `cycles_P`.
    #[must_use]
    pub fn with_sample_type(mut self, name: impl Into<String>) -> Self {
        self.sample_type = Some(name.into());
        self
    }

    /// Marks inlined calls, which keeps them apart from real calls of the same function.
    #[must_use]
    pub fn with_inline_marks(mut self, marks: bool) -> Self {
        self.inline_marks = marks;
        self
    }

    /// Leaves out the frames whose whole or short names contain `text`, as [`Profile::hide`](crate::Profile::hide)
    /// does, but only from the report. Each call adds a text.
    #[must_use]
    pub fn with_hidden(mut self, text: impl Into<String>) -> Self {
        self.hidden.push(text.into());
        self
    }

    /// Chooses what adds up to one frame. The default is [`Grouping::Address`].
    #[must_use]
    pub fn with_grouping(mut self, grouping: Grouping) -> Self {
        self.grouping = grouping;
        self
    }
}
