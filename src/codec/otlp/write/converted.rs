//! How many bytes Pyroscope makes of our OTLP, which is what its limit on size counts.
//!
//! It turns each sample type of each resource into a pprof profile, with its own copy of the locations, functions and
//! strings that the samples use. So a request of 1 MiB with four types and two processes may become 8 MiB. The sizes
//! here are upper bounds, since we do not know the order in which it numbers the rows.

use super::attributes::AttributeTable;
use super::labels::LabelPlan;
use crate::Profile;
use foldhash::HashSet;
use prost::encoding::encoded_len_varint;

/// One converted profile's header, and the labels that the server adds to it.
const PROFILE_BYTES: usize = 512;
/// A field's key and its length, or its key and an index into a table.
const FIELD_BYTES: usize = 4;
/// A label, which has two indexes.
const LABEL_BYTES: usize = 2 + 2 * FIELD_BYTES;
/// A link becomes two labels, with 48 hex digits.
const LINK_BYTES: usize = 2 * (LABEL_BYTES + 2) + 48;
/// A mapping, and the copy that it makes for kernel frames.
const MAPPING_BYTES: usize = 2 * 64;

pub(in crate::codec) fn converted_len(profile: &Profile) -> usize {
    let labels = LabelPlan::new(profile, &mut AttributeTable::default());
    let resource = |sample: &u32| labels.sets[profile.samples.labels[*sample as usize] as usize].resource;
    let mut samples: Vec<u32> = (0..profile.samples.labels.len() as u32).collect();
    samples.sort_by_key(resource);
    let resources = samples.chunk_by(|a, b| resource(a) == resource(b));
    profile.columns() * resources.map(|samples| len_of_one_column(profile, &labels, samples)).sum::<usize>()
}

fn len_of_one_column(profile: &Profile, labels: &LabelPlan<'_>, samples: &[u32]) -> usize {
    let stacks = samples.iter().flat_map(|&sample| &profile.samples.stacks[sample]);
    let locations: HashSet<u32> = stacks.copied().collect();
    let (mut functions, mut mappings, mut strings) = (HashSet::default(), HashSet::default(), HashSet::default());
    let (mut len, id_bytes) = (PROFILE_BYTES, encoded_len_varint(locations.len() as u64));
    let number = |number: i64| 1 + encoded_len_varint(number as u64);

    let (log, mut order) = (&profile.samples.log, Vec::new());
    for &sample in samples {
        let set = profile.samples.labels[sample as usize];
        strings.extend(profile.label_sets[set].iter().flat_map(|label| [label.key, label.text]));
        let sorted = &labels.sets[set as usize];
        let value = profile.values(sample).iter().map(|&value| number(value)).max().unwrap_or(0);
        let own = 2 * FIELD_BYTES + value + id_bytes * profile.samples.stacks[sample].len();
        let own = own + LABEL_BYTES * labels.attribute_lists[sorted.attributes].len();
        // A sample is written once for each link that it has.
        len += match log.by_link(log.of(sample), &mut order).count() {
            0 if sorted.link.is_none() => own,
            links => links.max(1) * (own + LINK_BYTES),
        };
    }
    for row in locations.iter().map(|&id| &profile.locations[id as usize]) {
        mappings.extend(row.mapping);
        len += 3 * FIELD_BYTES + number(row.address as i64);
        for line in &profile.lines[row.lines] {
            functions.insert(line.function);
            len += 2 + FIELD_BYTES + number(line.line);
        }
    }
    for row in functions.iter().map(|&id| &profile.symbols.functions[id as usize]) {
        strings.extend([row.name, row.system_name, row.file]);
        len += 2 + 4 * FIELD_BYTES + number(row.start_line);
    }
    for row in mappings.iter().map(|&id| &profile.mappings[id as usize]) {
        strings.extend([row.path, row.build_id]);
        len += MAPPING_BYTES + profile.symbols.strings[row.path].len();
    }
    len + strings.iter().map(|&id| FIELD_BYTES + profile.symbols.strings[id].len()).sum::<usize>()
}
