//! What each frame is called in a report.

use crate::builder::Placeholder;
use crate::profile::{LocationView, SampleView};
use crate::util::text::{Printable, file_name};
use foldhash::HashMap;

/// Numbers the names, so that each is escaped and hashed once.
#[derive(Default)]
pub(super) struct Names {
    /// By number.
    pub list: Vec<String>,
    numbers: HashMap<String, u32>,
    by_source: HashMap<Source, u32>,
}

/// Text is known by its place in the profile, which stores each text once.
#[derive(PartialEq, Eq, Hash)]
enum Source {
    Text(*const str),
    Address(u64, Option<(*const str, u64)>),
}

impl Names {
    /// Calls `push` with each frame's number and whether it is inlined, root first, and at least once.
    pub fn of_stack(&mut self, sample: &SampleView<'_>, mut push: impl FnMut(u32, bool)) {
        if sample.locations().len() == 0 {
            push(self.of_text(Placeholder::NoStack.name()), false);
        }
        for location in sample.locations().rev() {
            if location.frames().len() == 0 {
                push(self.of_address(&location), false);
            }
            for frame in location.frames().rev() {
                let name = [frame.name(), frame.system_name()].into_iter().find(|name| !name.is_empty());
                let number = match name {
                    Some(name) => self.of_text(name),
                    None => self.of_address(&location),
                };
                push(number, frame.is_inlined());
            }
        }
    }

    fn of_text(&mut self, name: &str) -> u32 {
        self.number(Source::Text(name), || printable(name))
    }

    fn of_address(&mut self, location: &LocationView<'_>) -> u32 {
        let place = place(location).map(|(path, offset)| (std::ptr::from_ref(path), offset));
        self.number(Source::Address(location.address(), place), || address_name(location))
    }

    fn number(&mut self, source: Source, name: impl FnOnce() -> String) -> u32 {
        *self.by_source.entry(source).or_insert_with(|| {
            *self.numbers.entry(name()).or_insert_with_key(|name| {
                self.list.push(name.clone());
                self.list.len() as u32 - 1
            })
        })
    }
}

/// The file that holds a location, and its offset there.
fn place<'a>(location: &LocationView<'a>) -> Option<(&'a str, u64)> {
    /// Longer than any real path. Each address's name repeats a part of it.
    const MAX_PATH: usize = 4096;
    let mapping = location.mapping().filter(|mapping| (1..=MAX_PATH).contains(&mapping.path().len()))?;
    let offset = location.address().checked_sub(mapping.range().start)?.wrapping_add(mapping.file_offset());
    Some((mapping.path(), offset))
}

/// The same in every process that maps the file.
pub(super) fn address_name(location: &LocationView<'_>) -> String {
    match place(location) {
        Some((path, offset)) => format!("{}+{offset:#x}", Printable(file_name(path))),
        None => format!("{:#x}", location.address()),
    }
}

pub(super) fn printable(text: &str) -> String {
    Printable(text).to_string()
}
