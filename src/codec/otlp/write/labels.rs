//! Sorts each set of labels into what describes a resource, the sample's attributes, and a link.

use super::attributes::{AttributeTable, AttributeValue, put_key_value};
use crate::codec::otlp::conventions::{RENAMED, UNITS, is_of_resource};
use crate::codec::otlp::schema::resource;
use crate::codec::protobuf::wire::Wire;
use crate::link::{SPAN_ID_KEY, TRACE_ID_KEY};
use crate::profile::LabelRow;
use crate::util::intern::ListInterner;
use crate::{Profile, TraceLink};
use foldhash::HashMap;

/// What a set of labels becomes.
#[derive(Clone, Copy)]
pub(super) struct SortedLabels {
    /// A list in [`LabelPlan::resources`].
    pub resource: u32,
    /// A list in [`LabelPlan::attribute_lists`].
    pub attributes: u32,
    pub link: TraceLink,
}

/// How the labels with one key are used in the whole profile.
#[derive(Clone, Copy, Default)]
struct LabelKeyUse {
    has_text: bool,
    /// The unit of its first number.
    unit: Option<u32>,
    has_other_units: bool,
    repeats: bool,
}

/// What the labels with one key become.
struct KeyPlan<'a> {
    attribute: &'a str,
    /// `None` where each label keeps its own.
    unit: Option<&'a str>,
    is_of_resource: bool,
}

pub(super) struct LabelPlan<'a> {
    profile: &'a Profile,
    plans: HashMap<u32, KeyPlan<'a>>,
    /// One for each of the profile's sets.
    pub sets: Vec<SortedLabels>,
    pub resources: ListInterner<LabelRow>,
    pub attribute_lists: ListInterner<u32>,
    /// The attribute keys that a reader must not rename, since they were the labels' own.
    pub kept_keys: Vec<&'a str>,
    /// The attribute keys whose unit a reader must not translate.
    pub kept_units: Vec<&'a str>,
}

impl<'a> LabelPlan<'a> {
    pub fn new(profile: &'a Profile, attributes: &mut AttributeTable) -> Self {
        let mut new = Self {
            profile,
            plans: HashMap::default(),
            sets: Vec::new(),
            resources: ListInterner::default(),
            attribute_lists: ListInterner::default(),
            kept_keys: Vec::new(),
            kept_units: Vec::new(),
        };
        new.plan_keys();

        let link_keys = [TRACE_ID_KEY, SPAN_ID_KEY].map(|key| profile.label_key(key));
        let (mut rows, mut resource, mut list) = (Vec::new(), Vec::new(), Vec::new());
        let mut known = HashMap::<LabelRow, u32>::default();
        for set in profile.label_sets.iter() {
            set.clone_into(&mut rows);
            rows.sort_by_key(|label| label.key);
            let link = new.take_link(&mut rows, link_keys);
            resource.clear();
            list.clear();
            for same in rows.chunk_by(|a, b| a.key == b.key) {
                match same {
                    _ if new.plans[&same[0].key].is_of_resource => resource.extend_from_slice(same),
                    &[label] => list.push(*known.entry(label).or_insert_with(|| new.attribute(same, attributes))),
                    _ => list.push(new.attribute(same, attributes)),
                }
            }
            let (resource, attributes) = (new.resources.intern(&resource), new.attribute_lists.intern(&list));
            new.sets.push(SortedLabels { resource, attributes, link });
        }
        new
    }

    pub fn put_resource(&self, id: u32, wire: &mut Wire<'_>) {
        for label in &self.resources[id] {
            put_key_value(wire, resource::ATTRIBUTE, self.plans[&label.key].attribute, self.value(label));
        }
    }

    fn key_uses(&self) -> Vec<(u32, LabelKeyUse)> {
        let mut uses = HashMap::<u32, (LabelKeyUse, usize)>::default();
        for (set, number) in self.profile.label_sets.iter().zip(1..) {
            for label in set {
                let (key, last_set) = uses.entry(label.key).or_default();
                key.repeats |= std::mem::replace(last_set, number) == number;
                key.has_text |= !label.is_number();
                key.has_other_units |= label.is_number() && *key.unit.get_or_insert(label.unit) != label.unit;
            }
        }
        let mut uses: Vec<_> = uses.into_iter().map(|(key, (used, _))| (key, used)).collect();
        uses.sort_unstable_by_key(|&(key, _)| key);
        uses
    }

    /// A key or a unit is translated only where a reader can undo that; the others are listed as kept.
    fn plan_keys(&mut self) {
        let (strings, uses) = (&self.profile.symbols.strings, self.key_uses());
        for &(id, used) in &uses {
            let (key, own_unit) = (&strings[id], used.unit.map(|unit| &strings[unit]));
            let unit = match own_unit {
                None => Some(""),
                Some(own) if used.has_other_units || UNITS.iter().any(|&(_, ucum)| ucum == own) => None,
                Some(own) => Some(UNITS.iter().find(|&&(name, _)| name == own).map_or(own, |&(_, ucum)| ucum)),
            };
            // Only such a label can be a resource's attribute, which has no unit.
            let is_plain = !used.repeats && !used.has_other_units && unit.or(own_unit) == Some("");
            let renamed = RENAMED.iter().find(|renamed| {
                let fits = if renamed.is_number { !used.has_text } else { own_unit.is_none() };
                renamed.label == key
                    && is_plain
                    && fits
                    && uses.iter().all(|&(id, _)| strings[id] != *renamed.attribute)
            });
            let attribute = renamed.map_or(key, |renamed| renamed.attribute);
            self.kept_keys.extend(RENAMED.iter().any(|renamed| renamed.attribute == key).then_some(key));
            self.kept_units.extend(unit.is_none().then_some(attribute));
            self.plans.insert(id, KeyPlan { attribute, unit, is_of_resource: is_plain && is_of_resource(attribute) });
        }
    }

    /// Takes out the two labels that pprof has for a link, if they are there once each and in our form.
    fn take_link(&self, rows: &mut Vec<LabelRow>, keys: [Option<u32>; 2]) -> TraceLink {
        let [trace_id, span_id] = keys.map(|key| {
            let mut labels = rows.iter().filter(|label| Some(label.key) == key);
            labels
                .next()
                .filter(|_| labels.next().is_none())
                .map_or("", |label| &self.profile.symbols.strings[label.text])
        });
        let link = TraceLink::from_hex(trace_id, span_id);
        link.inspect(|_| rows.retain(|label| !keys.contains(&Some(label.key)))).unwrap_or_default()
    }

    /// No key may repeat in OTLP, so the labels of one that does become an array.
    fn attribute(&self, same_key: &[LabelRow], attributes: &mut AttributeTable) -> u32 {
        let (plan, number) = (&self.plans[&same_key[0].key], same_key.iter().find(|label| label.is_number()));
        let unit = number.map_or("", |label| plan.unit.unwrap_or(&self.profile.symbols.strings[label.unit]));
        if let [label] = same_key {
            return attributes.add(plan.attribute, self.value(label), unit);
        }
        let values: Vec<_> = same_key.iter().map(|label| self.value(label)).collect();
        attributes.add(plan.attribute, AttributeValue::Array(&values), unit)
    }

    fn value(&self, label: &LabelRow) -> AttributeValue<'a> {
        if label.is_number() {
            AttributeValue::Number(label.number)
        } else {
            AttributeValue::Text(&self.profile.symbols.strings[label.text])
        }
    }
}
