//! What the text formats of raw stacks have in common.

use super::records::Records;
use super::scanner::Scanner;
use crate::profile::Header;
use crate::{Error, Result, StackKind};

/// Reads the lines between a format's header and its next section.
pub(super) trait TextFormat {
    /// The sample types and the period, as far as the header line gives them.
    fn header(&self) -> Header;

    fn kind(&self) -> StackKind {
        StackKind::ReturnAddresses
    }

    /// Whether a line that starts with `---` is the format's own, and no new section.
    fn owns(&self, _dashed: &[u8]) -> bool {
        false
    }

    /// Takes a line that is no comment.
    fn line(&mut self, line: &[u8], samples: &mut Records<'_>) -> Result<()>;

    /// Takes what follows a `#`.
    fn comment(&mut self, _text: &[u8]) {}

    /// Ends the records. `at_end` says that the file ends here too, so that it may have been cut short.
    fn finish(&mut self, at_end: bool, samples: &mut Records<'_>) -> Result<()>;

    /// How the file names of the profiler's own library start, if its frames are at the leaves of the stacks.
    fn own_libraries(&self) -> &'static [&'static str] {
        &[]
    }
}

/// Whether the line has the shape `NUMBERS @ 0x…`.
pub(super) fn is_record(line: &[u8]) -> bool {
    let mut scanner = Scanner::new(line);
    scanner.take(|byte| byte.is_ascii_digit() || b" \t:[]".contains(&byte));
    scanner.eat("@ 0x")
}

/// Compares the sum of a file's records with the total in its header, to notice a file that was cut short. The two need
/// not be equal in a whole file.
pub(super) struct StatedTotal {
    stated: i64,
    sum: Option<i64>,
}

impl StatedTotal {
    pub fn new(stated: i64) -> Self {
        Self { stated, sum: None }
    }

    #[inline]
    pub fn add(&mut self, value: i64) {
        self.sum = Some(self.sum.unwrap_or(0).saturating_add(value));
    }

    pub fn check(&self, at_end: bool, samples: &mut Records<'_>) -> Result<()> {
        let stated = self.stated;
        match self.sum {
            None if at_end && stated > 0 => {
                return Err(Error::malformed(format!("the header counts {stated}, but no record follows")));
            }
            Some(sum) if at_end && sum < stated => samples
                .notes
                .push(format!("the input may be cut short: its header counts {stated}, and its records only {sum}")),
            _ => {}
        }
        Ok(())
    }
}
