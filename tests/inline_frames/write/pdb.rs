//! A PDB with all that a lookup reads: modules, procedures, inline sites, lines and names. It has no hash tables.

use super::Choices;
use super::codeview::{ModuleWriter, SharedTables, TEXT_SECTION, halves, record};
use super::msf::{join, words};
use crate::code::Code;
use crate::program::{FILES, FUNCTIONS};

const TYPE_OFFSETS_STREAM: usize = 5;
const ID_OFFSETS_STREAM: usize = 6;
const NAMES_STREAM: usize = 7;
const SECTIONS_STREAM: usize = 8;
const FIRST_MODULE_STREAM: usize = 9;
const NO_STREAM: usize = 0xffff;

const LF_MODIFIER: usize = 0x1001;
const LF_CLASS: usize = 0x1504;
const LF_STRUCTURE: usize = 0x1505;
const LF_UNION: usize = 0x1506;
const LF_FUNC_ID: usize = 0x1601;
const LF_MFUNC_ID: usize = 0x1602;
const LF_SUBSTR_LIST: usize = 0x1604;
const LF_STRING_ID: usize = 0x1605;
const LF_STRUCTURE2: usize = 0x1609;
const LF_UNION2: usize = 0x160a;
const FIRST_INDEX: usize = 0x1000;
const SECTION_IS_CODE: usize = 0x6000_0020;

/// `section_headers` are those of the image. `filler` is the bytes of variables in each procedure.
pub fn file(
    code: &Code,
    (guid, age): ([u8; 16], usize),
    section_headers: &[u8],
    filler: usize,
    choices: &mut Choices,
) -> Vec<u8> {
    let (mut types, mut ids) = (NumberedRecords::default(), NumberedRecords::default());
    let function_ids =
        (0..FUNCTIONS.len()).map(|function| add_function(function, &mut types, &mut ids, choices)).collect();
    // The last module has no code. It exports the functions that others import.
    let exporter = code.functions.iter().map(|function| function.unit + 1).max().unwrap();
    let mut strings = vec![0];
    let mut add_string = |text: &str| {
        strings.extend(text.bytes().chain([0]));
        strings.len() - text.len() - 1
    };
    let exporter_name = add_string(&module_name(exporter).to_uppercase());
    let shared = SharedTables { function_ids, paths: FILES.map(add_string), exporter_name };

    let (mut modules, mut module_list) = (Vec::new(), Vec::new());
    for unit in 0..=exporter {
        let mut module = ModuleWriter::new(unit, &shared, choices);
        code.functions
            .iter()
            .filter(|function| function.unit == unit)
            .for_each(|function| module.add(function, filler));
        let (symbols, subsections) = module.finish(unit == exporter);
        module_list.extend([&[0; 32][..], &halves(&[0, FIRST_MODULE_STREAM + unit])].concat());
        module_list.extend(words(&[symbols.len(), 0, subsections.len(), 0, 0, 0, 0]));
        module_list.extend(format!("{0}\0{0}\0", module_name(unit)).bytes());
        module_list.resize(module_list.len().next_multiple_of(4), 0);
        modules.push([symbols, subsections, words(&[0])].concat());
    }

    // A version, a time, the id, and a hash table from names to streams that has one entry.
    let info = [
        &words(&[20_000_404, 0, age])[..],
        &guid,
        &words(&[7]),
        b"/names\0",
        &words(&[1, 1, 1, 1, 0, 0, NAMES_STREAM, 0]),
    ];
    let mut streams = vec![
        Vec::new(),
        info.concat(),
        types.stream(TYPE_OFFSETS_STREAM),
        dbi_stream(age, &module_list, &contributions(code, choices)),
        ids.stream(ID_OFFSETS_STREAM),
        words(&types.known_offsets),
        words(&ids.known_offsets),
        [words(&[0xeffe_effe, 1, strings.len()]), strings, words(&[0, 0])].concat(),
        section_headers.to_vec(),
    ];
    streams.extend(modules);
    join(&streams, [4096, 512, 1024, 8192][choices.below(4)].max(if filler > 1000 { 4096 } else { 0 }))
}

fn module_name(unit: usize) -> String {
    format!(r"C:\build\unit{unit}.obj")
}

fn dbi_stream(age: usize, modules: &[u8], contributions: &[u8]) -> Vec<u8> {
    let mut debug_streams = [NO_STREAM; 11];
    debug_streams[5] = SECTIONS_STREAM;
    let part_lens = [modules.len(), contributions.len(), 0, 0, 0, 0, 2 * debug_streams.len(), 0];
    let header = [
        words(&[0xffff_ffff, 19_990_903, age]),
        halves(&[NO_STREAM, 0, NO_STREAM, 0, NO_STREAM, 0]),
        words(&part_lens),
        halves(&[0, 0x8664, 0, 0]),
    ];
    [&header.concat(), modules, contributions, &halves(&debug_streams)].concat()
}

fn contributions(code: &Code, choices: &mut Choices) -> Vec<u8> {
    let is_second_version = choices.one_in(2);
    let mut bytes = words(&[0xeffe_0000 + if is_second_version { 20_140_516 } else { 19_970_605 }]);
    let mut parts: Vec<_> = code.functions.iter().flat_map(|f| f.parts().map(|part| (part, f.unit))).collect();
    parts.sort_by_key(|(part, _)| part.start);
    if choices.one_in(2) {
        // Without a section for each function, neighbours from one object file are one contribution.
        parts.dedup_by(|(next, next_unit), (last, unit)| {
            last.end = if next_unit == unit { next.end } else { last.end };
            next_unit == unit
        });
    }
    for (part, unit) in parts {
        bytes.extend(words(&[
            TEXT_SECTION,
            part.start as usize,
            (part.end - part.start) as usize,
            SECTION_IS_CODE,
            unit,
            0,
            0,
        ]));
        bytes.extend(if is_second_version { &[0; 4][..] } else { &[] });
    }
    bytes
}

/// The type stream or the id stream.
#[derive(Default)]
struct NumberedRecords {
    bytes: Vec<u8>,
    count: usize,
    /// The number and the offset of some of the records.
    known_offsets: Vec<usize>,
}

impl NumberedRecords {
    /// Returns the record's number.
    fn add(&mut self, kind: usize, fields: &[u8], name: &str, choices: &mut Choices) -> usize {
        if choices.one_in(3) {
            self.known_offsets.extend([FIRST_INDEX + self.count, self.bytes.len()]);
        }
        self.bytes.extend(record(kind, &[fields, name.as_bytes(), &[0]].concat()));
        self.count += 1;
        FIRST_INDEX + self.count - 1
    }

    fn stream(&self, offsets_stream: usize) -> Vec<u8> {
        let mut header = words(&[20_040_203, 56, FIRST_INDEX, FIRST_INDEX + self.count, self.bytes.len()]);
        header.extend(halves(&[offsets_stream, NO_STREAM]));
        header.extend(words(&[4, 0x3_ffff, 0, 0, 0, 4 * self.known_offsets.len(), 0, 0]));
        [header, self.bytes.clone()].concat()
    }
}

/// Returns the function's id.
fn add_function(
    function: usize,
    types: &mut NumberedRecords,
    ids: &mut NumberedRecords,
    choices: &mut Choices,
) -> usize {
    let (source, mut scope) = (&FUNCTIONS[function], 0);
    // A type of its own keeps it apart from a function of the same name.
    let own_type = types.add(LF_MODIFIER, &words(&[0x74 + function]), "", choices);
    if source.is_method() {
        // The fixed fields, and how many numbers follow them. A number is a small value, or a tag and a value.
        let (kind, fixed_len, numbers) =
            [(LF_CLASS, 16, 1), (LF_STRUCTURE, 16, 1), (LF_UNION, 8, 1), (LF_STRUCTURE2, 16, 2), (LF_UNION2, 8, 2)]
                [choices.below(5)];
        let mut fields = vec![0; fixed_len];
        for _ in 0..numbers {
            let (tag, len) = [(8, 0), (0x8000, 1), (0x8002, 2), (0x8004, 4), (0x800a, 8)][choices.below(5)];
            fields.extend([halves(&[tag]), vec![1; len]].concat());
        }
        let class = types.add(kind, &fields, source.scope, choices);
        return ids.add(LF_MFUNC_ID, &words(&[class, own_type]), source.name, choices);
    }
    if !source.scope.is_empty() {
        // A long name is stored in pieces.
        let (start, end) = source.scope.split_at(choices.below(3));
        let mut pieces = vec![start.len()];
        pieces.extend(start.chars().map(|letter| ids.add(LF_STRING_ID, &[0; 4], &letter.to_string(), choices)));
        let list = if start.is_empty() { 0 } else { ids.add(LF_SUBSTR_LIST, &words(&pieces), "", choices) };
        scope = ids.add(LF_STRING_ID, &words(&[list]), end, choices);
    }
    ids.add(LF_FUNC_ID, &words(&[scope, own_type]), source.name, choices)
}
