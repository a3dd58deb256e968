//! Names from the export table, the last resort.
//!
//! Most functions are not exported, so the nearest export is usually the wrong one. An address gets a name only if
//! the unwind tables put it in that function, or if no instruction between the two could end a function.

use super::image::{PeImage, Rva};
use super::instructions::is_one_function;
use super::undecorate;
use crate::Result;
use crate::files::Search;
use crate::symbolize::native::backend::Resolver;
use crate::symbolize::native::table::{Batch, Function, Line, Point};
use object::read::pe::ExportTable;

pub(super) struct Exports {
    image: PeImage,
    /// Each export and the RVA of its name, sorted. Read on first use.
    list: Option<Vec<(Rva, u32)>>,
}

impl Exports {
    pub fn new(image: PeImage) -> Option<Self> {
        (!image.exports.is_empty()).then(|| Self { image, list: None })
    }
}

impl Resolver for Exports {
    fn resolve(&mut self, points: &[Point], batch: &mut Batch<'_>, search: &mut Search<'_>) -> Result<()> {
        let (points, image) = (batch.unanswered(points), &self.image);
        if points.is_empty() {
            return Ok(());
        }
        let list = match &mut self.list {
            Some(list) => list,
            unread => unread.insert(read_list(image)?),
        };

        let (file, mut last) = (image.pages.file(), None);
        for point in points {
            let Some(index) = export_around(image, list, Rva(point.address.wrapping_sub(image.preferred_base) as u32))
            else {
                continue;
            };
            let (start, name) = list[index];
            let function = match last {
                Some((known, function)) if known == index => function,
                _ => {
                    let stored = image.stored_from(Rva(name)).ok_or_else(|| file.damaged("the name of an export"))?;
                    let name = undecorate::name(batch, &image.pages.text(stored), false);
                    batch.intern(Function { name, ..Function::default() })
                }
            };
            last = Some((index, function));
            batch.answer(
                point,
                [Line { function, ..Line::default() }],
                image.preferred_base.checked_add(start.0.into()),
            );
            if list.get(index + 1).is_some_and(|next| next.0 == start) {
                batch.set_folded(point);
            }
        }
        if last.is_some() {
            search.note(format!("exported symbols only from {}", file.path().display()));
        }
        self.image.pages.trim();
        Ok(())
    }

    fn memory(&self) -> usize {
        self.list.as_deref().map_or(0, size_of_val) + self.image.pages.memory()
    }
}

fn read_list(image: &PeImage) -> Result<Vec<(Rva, u32)>> {
    let (file, stored) = (image.pages.file(), image.stored_from(Rva(image.exports.start)).unwrap_or_default());
    let bytes = file.read(stored.start..stored.end.min(stored.start + image.exports.len() as u64))?;
    let table = ExportTable::parse(&bytes, image.exports.start).map_err(|error| file.damaged(error))?;
    let named = table.name_iter().filter_map(|(name, index)| Some((Rva(table.address_by_index(index).ok()?), name)));
    let mut list: Vec<_> = named.collect();
    // Stable: the table is in the order of the names, and the first of several stands for all.
    list.sort_by_key(|export| export.0);
    Ok(list)
}

/// The index of the first export of the function that surely holds `rva`.
fn export_around(image: &PeImage, list: &[(Rva, u32)], rva: Rva) -> Option<usize> {
    let first_at = |start: Rva| {
        let index = list.partition_point(|export| export.0 < start);
        (list.get(index)?.0 == start).then_some(index)
    };
    let bounds = image.function_bounds(rva)?;
    bounds.entry.and_then(first_at).or_else(|| {
        let (start, _) = *list[..list.partition_point(|export| export.0 <= rva)].last()?;
        let inside = start >= bounds.earliest_start && (bounds.entry.is_some() || is_one_function(image, start, rva)?);
        first_at(start).filter(|_| inside)
    })
}
