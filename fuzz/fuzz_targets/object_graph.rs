//! In any graph, each object counts once under its own type, and every path is short.
#![no_main]

use pprof_deck::Profile;
use pprof_deck::heap::{ObjectGraph, RootKind};
use std::collections::BTreeMap;

const KINDS: [RootKind; 5] =
    [RootKind::Static, RootKind::Stack, RootKind::Handle, RootKind::Other, RootKind::Finalizer];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut graph, mut objects) = (ObjectGraph::new(), BTreeMap::new());
    let mut rest = bytes;
    while let Some((&[call, id, name], after)) = rest.split_first_chunk() {
        rest = after;
        let (id, detail) = (u64::from(id), usize::from(call >> 3));
        match call & 7 {
            0 => graph.add_root(id, KINDS[detail % KINDS.len()], &[name][..detail / 16]),
            1 => graph.add_reference(id, name.into()),
            2 => graph.set_max_paths(name.into()),
            _ => {
                let references = rest.split_off(..(detail % 8).min(rest.len())).unwrap();
                let size = [0, 24, 1 << 62, u64::MAX][detail / 8];
                graph.add_object(id, [name], size, references.iter().map(|&to| to.into())).unwrap();
                objects.entry(id).or_insert((name, size));
            }
        }
    }

    let mut file = Vec::new();
    graph.take().resolve(&()).write_gzip(&mut file).unwrap();
    let add = |sums: &mut BTreeMap<String, [i64; 2]>, name: &str, values: [i64; 2]| {
        let sum = sums.entry(name.into()).or_default();
        *sum = [sum[0] + values[0], sum[1].saturating_add(values[1])];
    };
    let (mut expected, mut found) = (BTreeMap::new(), BTreeMap::new());
    for (name, size) in objects.into_values() {
        add(&mut expected, &pprof_deck::escape_bytes(&[name]), [1, size.try_into().unwrap_or(i64::MAX)]);
    }
    for sample in Profile::read(&file[..]).unwrap().samples() {
        assert!((2..=66).contains(&sample.frames().count()));
        add(&mut found, sample.frames().next().unwrap().name(), sample.values().try_into().unwrap());
    }
    assert_eq!(found, expected);
});
