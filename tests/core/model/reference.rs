//! The rules, applied to one stack at a time with nothing remembered.

use super::program::{Call, Programs};
use pprof_deck::StackKind;
use std::ops::Range;

/// Start, end, file offset and program.
type Module = (u64, u64, u64, usize);

/// What is left of each mapping.
#[derive(Clone, Default)]
pub struct Layout(Vec<(Range<u64>, Module)>);

impl Layout {
    pub fn add(&mut self, range: Range<u64>, offset: u64, program: usize) {
        self.0.extend((!range.is_empty()).then(|| (range.clone(), (range.start, range.end, offset, program))));
    }

    /// Says whether anything was there.
    pub fn cut(&mut self, cut: &Range<u64>) -> bool {
        let before = self.0.clone();
        if !cut.is_empty() {
            let sides = |(range, module): &(Range<u64>, Module)| {
                [(range.start..range.end.min(cut.start), *module), (range.start.max(cut.end)..range.end, *module)]
            };
            self.0 = before.iter().flat_map(sides).filter(|(range, _)| !range.is_empty()).collect();
        }
        self.0 != before
    }
}

pub fn locations(programs: &Programs, layout: &Layout, kind: StackKind, pcs: &[u64]) -> Vec<Vec<String>> {
    let points = pcs.iter().enumerate().map(|(depth, &pc)| {
        let exact = kind == StackKind::Adjusted || kind == StackKind::ExactLeaf && depth == 0;
        let address = if exact || pc == 0 { pc } else { pc - 1 };
        let module = layout.0.iter().find(|(range, _)| range.contains(&address)).map(|(_, module)| *module);
        let chain = module
            .map(|(start, _, offset, program)| programs.0[program].answer((address - start).wrapping_add(offset)));
        (address, module, chain.unwrap_or_default())
    });
    let points: Vec<_> = points.collect();

    let (mut locations, mut open) = (Vec::new(), Vec::new());
    for (at, &(address, module, chain)) in points.iter().enumerate() {
        if chain.is_empty() {
            locations.push(vec![format!("?{address}")]);
        } else if kind != StackKind::Logical {
            locations.push(chain.iter().map(Call::text).collect());
        } else {
            let goes_on = points.get(at + 1).is_some_and(|next| next.1 == module && is_further_out(chain, next.2));
            open.push(chain[0].text());
            if !goes_on || chain[chain.len() - 1].inlined {
                open.extend(chain[1..].iter().filter(|call| !call.wrapper).map(Call::text));
            }
            if !goes_on {
                locations.push(std::mem::take(&mut open));
            }
        }
    }
    locations
}

fn is_further_out(chain: &[Call], next: &[Call]) -> bool {
    let (Some(outer), Some(next_outer)) = (chain.last(), next.last()) else { return false };
    let entries_known = outer.entry != 0 && next_outer.entry != 0;
    if outer.inlined {
        return entries_known && outer.entry == next_outer.entry && outer.function != next[0].function;
    }
    let texts = |chain: &[Call]| chain.iter().map(Call::text).collect::<Vec<_>>();
    texts(&chain[1..]).ends_with(&texts(next)) && (!entries_known || outer.entry == next_outer.entry)
}
