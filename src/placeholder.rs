//! The frames that stand for what a stack lacks.

/// The root frame of a sample whose stack is missing, in whole or in part. None is 0, which a row stores for "no root".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    NoStack = 1,
    Truncated,
    Lost,
    OverBudget,
}

impl Placeholder {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoStack => "[no stack]",
            Self::Truncated => "[truncated]",
            Self::Lost => "[lost samples]",
            Self::OverBudget => "[over budget]",
        }
    }
}
