//! What had to be left out of a trace.

/// How many places get a note of their own.
const MAX_NOTES: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Damage {
    notes: Vec<String>,
    others: u64,
}

impl Damage {
    /// `at` is the place in the file.
    #[cold]
    pub fn add(&mut self, at: u64, what: impl std::fmt::Display) {
        match self.notes.len() < MAX_NOTES {
            true => self.notes.push(format!("byte {at}: {what}")),
            false => self.others += 1,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    pub fn into_notes(mut self) -> Vec<String> {
        self.notes.extend((self.others > 0).then(|| format!("other damaged places in the trace: {}", self.others)));
        self.notes
    }
}
