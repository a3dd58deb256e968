//! prost messages, with inline frames as the lines of one location.

use super::Symbols;
use crate::input::{Map, Samples, map_of};
use prost::Message;

/// The part of profile.proto that we write.
#[rustfmt::skip]
mod proto {
    use prost::Message;
    #[derive(Message)] pub struct Profile {
        #[prost(message, repeated, tag = "1")] pub sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")] pub sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")] pub mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")] pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")] pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")] pub string_table: Vec<String>,
    }
    #[derive(Message)] pub struct ValueType {
        #[prost(uint32, tag = "1")] pub kind: u32,
        #[prost(uint32, tag = "2")] pub unit: u32,
    }
    #[derive(Message)] pub struct Sample {
        #[prost(uint64, repeated, tag = "1")] pub location_id: Vec<u64>,
        #[prost(int64, repeated, tag = "2")] pub value: Vec<i64>,
        #[prost(bytes, repeated, tag = "3")] pub label: Vec<Vec<u8>>,
    }
    #[derive(Message)] pub struct Mapping {
        #[prost(uint64, tag = "1")] pub id: u64,
        #[prost(uint64, tag = "2")] pub start: u64,
        #[prost(uint64, tag = "3")] pub limit: u64,
        #[prost(uint64, tag = "4")] pub offset: u64,
        #[prost(uint32, tag = "5")] pub filename: u32,
        #[prost(uint32, tag = "6")] pub build_id: u32,
        #[prost(bool, tag = "7")] pub has_functions: bool,
        #[prost(bool, tag = "8")] pub has_filenames: bool,
        #[prost(bool, tag = "9")] pub has_line_numbers: bool,
        #[prost(bool, tag = "10")] pub has_inline_frames: bool,
    }
    #[derive(Message)] pub struct Location {
        #[prost(uint64, tag = "1")] pub id: u64,
        #[prost(uint64, tag = "2")] pub mapping_id: u64,
        #[prost(uint64, tag = "3")] pub address: u64,
        #[prost(message, repeated, tag = "4")] pub line: Vec<Line>,
    }
    #[derive(Message)] pub struct Line {
        #[prost(uint32, tag = "1")] pub function_id: u32,
        #[prost(uint32, tag = "2")] pub line: u32,
    }
    #[derive(Message)] pub struct Function {
        #[prost(uint32, tag = "1")] pub id: u32,
        #[prost(uint32, tag = "2")] pub name: u32,
        #[prost(uint32, tag = "3")] pub system_name: u32,
        #[prost(uint32, tag = "4")] pub filename: u32,
    }
}

/// The samples hold indexes into `pcs`.
pub fn encode(maps: &[Map], pcs: &[u64], symbols: &Symbols, samples: &Samples<u32>) -> Vec<u8> {
    let mut p =
        proto::Profile { string_table: symbols.strings.iter().map(|s| s.to_string()).collect(), ..Default::default() };
    let mut string = |s: &str| {
        p.string_table.push(s.into());
        p.string_table.len() as u32 - 1
    };
    p.sample_type.push(proto::ValueType { kind: string("samples"), unit: string("count") });
    for (m, id) in maps.iter().zip(1..) {
        let (filename, build_id) = (string(&m.path), string(&m.build_id));
        p.mapping.push(proto::Mapping {
            id,
            start: m.start,
            limit: m.end,
            offset: m.offset,
            filename,
            build_id,
            ..Default::default()
        });
    }
    for (&[name, system_name, filename], id) in symbols.functions.iter().zip(1..) {
        p.function.push(proto::Function { id, name, system_name, filename });
    }
    for ((&address, frames), id) in pcs.iter().zip(&symbols.frames).zip(1..) {
        let map = map_of(maps, address);
        if let Some(m) = map.filter(|_| !frames.is_empty()).map(|m| &mut p.mapping[m]) {
            (m.has_functions, m.has_filenames, m.has_line_numbers, m.has_inline_frames) = (true, true, true, true);
        }
        let line = frames.iter().map(|&(f, line)| proto::Line { function_id: f + 1, line }).collect();
        p.location.push(proto::Location { id, mapping_id: map.map_or(0, |m| m as u64 + 1), address, line });
    }
    for (stack, count) in samples.iter() {
        let location_id = stack.iter().map(|&pc| pc as u64 + 1).collect();
        p.sample.push(proto::Sample { location_id, value: vec![count], label: vec![] });
    }
    p.encode_to_vec()
}
