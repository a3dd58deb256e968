//! Adds the samples of all the file's profiles up, as the columns of one.

use super::dictionary::DecodedDictionary;
use super::headers::{JoinedHeaders, SourceProfile};
use super::rows::{self, each};
use super::values::AttributeItem;
use crate::codec::allowance::HASH_ENTRY_BYTES;
use crate::codec::otlp::conventions::{RENAMED, UNITS};
use crate::codec::otlp::schema::{profile, proto};
use crate::codec::protobuf::message::decode_row;
use crate::link::{SPAN_ID_KEY, TRACE_ID_KEY};
use crate::profile::LabelRow;
use crate::profile::log::LogEntry;
use crate::util::intern::{Interner, ListInterner};
use crate::util::text::hex;
use crate::{Error, Result, TraceLink};
use foldhash::{HashMap, HashSet};

/// What compacting needs for each sample, beside its copy.
const COMPACT_BYTES_PER_SAMPLE: usize = 48;

/// What the links of a file's samples become.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::codec) enum LinkForm {
    /// Links, which leave equal stacks in one sample.
    Links,
    /// The labels that pprof has for them, so that all that works on labels sees them.
    Labels,
}

pub(super) struct SampleReader<'a, 'b> {
    link_form: LinkForm,
    dictionary: &'a mut DecodedDictionary<'b>,
    headers: &'a JoinedHeaders<'a>,
    /// The attribute keys that are renamed, such as `thread.id`, each with its label key, such as `tid`.
    keys: HashMap<u32, u32>,
    /// The same for units: `By` becomes `bytes`.
    units: HashMap<u32, u32>,
    /// The attributes that a profile gives all of its samples.
    profile_attributes: ListInterner<i32>,
    /// A resource, a list in `profile_attributes`, the link that becomes labels, and a sample's own attributes.
    attribute_lists: ListInterner<i32>,
    /// The label set of each of `attribute_lists`.
    label_sets: Vec<u32>,
    /// The stack and the label set of each of our samples.
    samples: Interner<(u32, u32)>,
    scratch: Vec<i32>,
}

impl<'a, 'b> SampleReader<'a, 'b> {
    pub fn new(dictionary: &'a mut DecodedDictionary<'b>, headers: &'a JoinedHeaders<'a>, link_form: LinkForm) -> Self {
        let mut pair = |texts: [&str; 2]| texts.map(|text| dictionary.texts.strings.intern(text)).into();
        let mut keys: HashMap<u32, u32> = RENAMED.iter().map(|key| pair([key.attribute, key.label])).collect();
        keys.retain(|key, _| !headers.kept_keys.contains(key));
        let units = UNITS.iter().map(|&(own, ucum)| pair([ucum, own])).collect();
        Self {
            link_form,
            dictionary,
            headers,
            keys,
            units,
            profile_attributes: ListInterner::default(),
            attribute_lists: ListInterner::default(),
            label_sets: Vec::new(),
            samples: Interner::default(),
            scratch: Vec::new(),
        }
    }

    pub fn read(&mut self, source: &SourceProfile<'_>) -> Result<()> {
        let context = [source.place.resource as i32, self.profile_attributes.intern(&source.attributes) as i32];
        let (mut sample, allowance) = (proto::Sample::default(), self.dictionary.texts.allowance);
        each("sample", source.bytes, profile::SAMPLE, |_, row| {
            decode_row(row, &mut sample, allowance)?;
            let id = self.sample(&sample, context, source)?;
            self.add_values(&sample, id, source.column)
        })
    }

    /// Finds or adds our sample with this one's stack and labels, and returns its number.
    fn sample(&mut self, sample: &proto::Sample, context: [i32; 2], source: &SourceProfile<'_>) -> Result<u32> {
        let link_index = if self.link_form == LinkForm::Labels { sample.link_index } else { 0 };
        self.scratch.clear();
        self.scratch.extend(context.iter().chain([&link_index]).chain(&sample.attribute_indices));
        let list = self.attribute_lists.intern(&self.scratch) as usize;
        if list == self.label_sets.len() {
            self.dictionary.texts.allowance.take(2 * HASH_ENTRY_BYTES + size_of_val(&self.scratch[..]))?;
            let set = self.label_set(&sample.attribute_indices, self.link(link_index)?, source)?;
            self.label_sets.push(set);
        }
        let (dictionary, set) = (&mut *self.dictionary, self.label_sets[list]);
        let stack = rows::index("stack", sample.stack_index, dictionary.stacks.len())?;
        let (id, columns) = (self.samples.intern((stack, set)), self.headers.header.sample_types.len());
        let samples = &mut dictionary.profile.samples;
        if id as usize == samples.labels.len() {
            let stack = &dictionary.stacks[stack];
            dictionary.texts.allowance.take(
                2 * (size_of_val(stack) + columns * size_of::<i64>()) + HASH_ENTRY_BYTES + COMPACT_BYTES_PER_SAMPLE,
            )?;
            samples.stacks.push(stack.iter().copied());
            samples.values.resize(samples.values.len() + columns, 0);
            samples.labels.push(set);
        }
        Ok(id)
    }

    fn link(&self, index: i32) -> Result<TraceLink> {
        Ok(self.dictionary.links[rows::index("link", index, self.dictionary.links.len())? as usize])
    }

    /// Where a key repeats, the first of these wins: the link's ids, the sample, its profile, its resource.
    fn label_set(&mut self, own: &[i32], link: TraceLink, source: &SourceProfile<'_>) -> Result<u32> {
        let dictionary = &*self.dictionary;
        let attributes = own.iter().chain(&source.attributes).map(|&index| dictionary.attribute(index));
        let resource = self.headers.resources[source.place.resource as u32].chunk_by(|a, b| a.key == b.key).map(Ok);
        let (mut labels, mut seen) = (Vec::new(), HashSet::default());
        for (values, at) in attributes.chain(resource).zip(0..) {
            let values = values?;
            dictionary.texts.allowance.take(2 * size_of::<LabelRow>() * values.len().max(1))?;
            if values.first().is_some_and(|first| seen.insert(first.key) || at < own.len()) {
                labels.extend(values.iter().map(|&value| self.label(value)));
            }
        }
        let (trace_id, span_id) = (link.trace_id(), link.span_id());
        let ids = [(TRACE_ID_KEY, &trace_id[..]), (SPAN_ID_KEY, &span_id[..])];
        for (key, id) in ids.into_iter().filter(|(_, id)| id.iter().any(|&byte| byte != 0)) {
            let texts = &mut self.dictionary.texts;
            texts.allowance.take(2 * size_of::<LabelRow>())?;
            let (key, text) = (texts.strings.intern(key), texts.intern(&hex(id))?);
            labels.retain(|label| label.key != key);
            labels.push(LabelRow { key, text, ..LabelRow::default() });
        }
        labels.sort_by_key(|label: &LabelRow| label.key);
        Ok(self.dictionary.profile.label_sets.intern(&labels))
    }

    fn label(&self, mut value: AttributeItem) -> LabelRow {
        if !self.headers.kept_units.contains(&value.key) {
            value.unit = self.units.get(&value.unit).copied().unwrap_or(value.unit);
        }
        AttributeItem { key: self.keys.get(&value.key).copied().unwrap_or(value.key), ..value }.label()
    }

    fn add_values(&mut self, sample: &proto::Sample, id: u32, column: usize) -> Result<()> {
        let (values, times) = (&sample.values, &sample.timestamps_unix_nano);
        if values.is_empty() && times.is_empty()
            || !values.is_empty() && !times.is_empty() && values.len() != times.len()
        {
            return Err(Error::malformed(format!("it has {} values and {} times", values.len(), times.len())));
        }
        let link = self.link(if self.link_form == LinkForm::Links { sample.link_index } else { 0 })?;
        let (dictionary, columns) = (&mut *self.dictionary, self.headers.header.sample_types.len());
        let profile = &mut dictionary.profile;
        for at in 0..values.len().max(times.len()) {
            let (value, time) = (values.get(at).copied().unwrap_or(1), times.get(at).copied().unwrap_or(0));
            let sum = &mut profile.samples.values[id as usize * columns + column];
            *sum = profile.diagnostics.add_up(*sum, value);
            if value != 0 && (time != 0 || !link.is_none()) {
                dictionary.texts.allowance.take(2 * (size_of::<LogEntry>() + columns * size_of::<i64>()) + 16)?;
                profile.samples.log.push(id, time, link, (0..columns).map(|own| if own == column { value } else { 0 }));
            }
        }
        Ok(())
    }
}
