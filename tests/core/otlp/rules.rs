//! The rules of the format and of its consumers, which no decoder checks.

use super::wire::Message;
use super::{examples, machine, otlp_bytes};
use std::collections::BTreeSet;

const MAPPINGS: u64 = 1;
const LOCATIONS: u64 = 2;
const FUNCTIONS: u64 = 3;
const LINKS: u64 = 4;
const STRINGS: u64 = 5;
const ATTRIBUTES: u64 = 6;
const STACKS: u64 = 7;

struct Request<'a> {
    whole: Message<'a>,
    dictionary: Message<'a>,
    resources: Vec<Message<'a>>,
    scopes: Vec<Message<'a>>,
    profiles: Vec<Message<'a>>,
}

impl<'a> Request<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let (whole, inner) =
            (Message::of(bytes), |all: &[Message<'a>]| all.iter().flat_map(|one| one.messages(2)).collect::<Vec<_>>());
        let (resources, dictionary) = (whole.messages(1), whole.messages(2).remove(0));
        let scopes = inner(&resources);
        Self { profiles: inner(&scopes), whole, dictionary, resources, scopes }
    }

    fn samples(&self) -> impl Iterator<Item = Message<'a>> {
        self.profiles.iter().flat_map(|profile| profile.messages(2))
    }

    fn attribute_lists(&self) -> impl Iterator<Item = Vec<u64>> {
        let of = |table, field| self.dictionary.messages(table).into_iter().map(move |row| row.packed(field));
        let of_profiles = self.profiles.iter().map(|profile| profile.packed(11));
        of(MAPPINGS, 5).chain(of(LOCATIONS, 4)).chain(of_profiles).chain(self.samples().map(|sample| sample.packed(2)))
    }

    /// The indexes into a table that anything has.
    fn references(&self, table: u64) -> BTreeSet<u64> {
        let numbers = |rows: Vec<Message<'_>>, fields: &[u64]| -> Vec<u64> {
            rows.iter().flat_map(|row| fields.iter().map(|&field| row.number(field))).collect()
        };
        let rows = |table| self.dictionary.messages(table);
        let types = self.profiles.iter().flat_map(|profile| [profile.messages(1), profile.messages(5)].concat());
        let all = match table {
            MAPPINGS => numbers(rows(LOCATIONS), &[1]),
            LOCATIONS => rows(STACKS).iter().flat_map(|stack| stack.packed(1)).collect(),
            FUNCTIONS => numbers(rows(LOCATIONS).iter().flat_map(|row| row.messages(3)).collect(), &[1]),
            LINKS => numbers(self.samples().collect(), &[3]),
            ATTRIBUTES => self.attribute_lists().flatten().collect(),
            STACKS => numbers(self.samples().collect(), &[1]),
            _ => [
                (rows(MAPPINGS), &[4][..]),
                (rows(FUNCTIONS), &[1, 2, 3]),
                (rows(ATTRIBUTES), &[1, 3]),
                (types.collect(), &[1, 2]),
            ]
            .into_iter()
            .flat_map(|(rows, fields)| numbers(rows, fields))
            .collect(),
        };
        all.into_iter().chain([0]).collect()
    }
}

fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

/// Makes a test of each rule, and `check_all`.
macro_rules! rules {
    ($($name:ident($request:ident) $body:block)*) => {
        pub fn check_all(bytes: &[u8]) {
            $({
                let $request = Request::of(bytes);
                $body
            })*
        }

        $(#[test]
        fn $name() {
            for bytes in examples().iter().map(otlp_bytes) {
                let $request = Request::of(&bytes);
                $body
            }
        })*
    };
}

rules! {
    one_dictionary_has_seven_tables_that_start_with_an_empty_entry(request) {
        assert_eq!(request.whole.bytes(2).len(), 1);
        (MAPPINGS..=STACKS).for_each(|table| assert_eq!(request.dictionary.bytes(table)[0], b"", "table {table}"));
    }

    no_table_has_an_entry_twice(request) {
        (MAPPINGS..=STACKS).for_each(|table| assert!(distinct(request.dictionary.bytes(table)), "table {table}"));
    }

    every_entry_is_used_and_every_index_has_its_entry(request) {
        for table in MAPPINGS..=STACKS {
            assert!(request.references(table).into_iter().eq(0..request.dictionary.bytes(table).len() as u64), "table {table}");
        }
    }

    scope_has_a_profile_for_each_type_and_their_order(request) {
        for scope in &request.scopes {
            let attributes = scope.messages(1)[0].messages(3);
            let order = attributes.iter().find(|pair| pair.texts(1) == ["pprof.scope.sample_type_order"]).unwrap();
            let order = order.messages(2)[0].messages(5)[0].messages(1);
            let order: BTreeSet<_> = order.iter().map(|value| value.number(3)).collect();
            assert!(order.into_iter().eq(0..scope.bytes(2).len() as u64));
            assert!(scope.messages(2).iter().all(|profile| profile.bytes(1).len() == 1));
        }
    }

    equal_samples_and_resources_are_joined(request) {
        assert!(distinct(request.resources.iter().map(|resource| resource.bytes(1))));
        for samples in request.profiles.iter().map(|profile| profile.messages(2)) {
            assert!(distinct(samples.iter().map(|s| (s.number(1), BTreeSet::from_iter(s.packed(2)), s.number(3)))));
        }
    }

    no_key_repeats_in_a_list(request) {
        let table = request.dictionary.messages(ATTRIBUTES);
        assert!(request.attribute_lists().all(|list| distinct(list.iter().map(|&at| table[at as usize].number(1)))));
        for (owners, field) in [(&request.resources, 1), (&request.scopes, 3)] {
            assert!(owners.iter().all(|owner| distinct(owner.messages(1)[0].messages(field).iter().map(|pair| pair.texts(1)))));
        }
    }

    samples_of_a_profile_have_one_shape(request) {
        for profile in &request.profiles {
            let shapes = profile.messages(2).into_iter().map(|sample| match (sample.packed(4).len(), sample.packed_fixed(5).len()) {
                (1, 0) => "a value",
                (0, 1..) => "times",
                (values @ 1.., times) if values == times => "both",
                other => panic!("{other:?}"),
            });
            assert!(shapes.collect::<BTreeSet<_>>().len() <= 1);
        }
    }

    times_are_within_their_profile(request) {
        for profile in &request.profiles {
            let span = profile.number(3)..profile.number(3) + profile.number(4);
            assert!(profile.messages(2).iter().flat_map(|sample| sample.packed_fixed(5)).all(|time| span.contains(&time)));
        }
    }

    function_has_a_name_or_a_file(request) {
        assert!(request.dictionary.messages(FUNCTIONS)[1..].iter().all(|row| (1..=3).any(|field| row.number(field) != 0)));
    }

    links_have_ids_of_full_length(request) {
        assert!(request.dictionary.messages(LINKS)[1..].iter().all(|row| [1, 2].map(|id| row.bytes(id)[0].len()) == [16, 8]));
    }

    fields_that_are_about_to_change_are_unset(request) {
        assert!(request.profiles.iter().all(|profile| profile.bytes(9).is_empty() && profile.bytes(10).is_empty()));
    }

    values_and_resource_keys_are_in_place_as_pyroscope_needs(request) {
        let of_resources: Vec<_> = request.resources.iter().flat_map(|resource| resource.messages(1)[0].messages(1)).collect();
        assert!(of_resources.iter().all(|pair| pair.number(3) == 0 && pair.texts(1).len() == 1));
        let all = [of_resources, request.dictionary.messages(ATTRIBUTES)].concat();
        assert!(all.iter().flat_map(|pair| pair.messages(2)).all(|value| value.number(8) == 0));
    }
}

#[test]
fn default_type_is_first_and_counts_are_times_only() {
    let bytes = otlp_bytes(&machine());
    let request = Request::of(&bytes);
    let name = |profile: &Message<'_>| request.dictionary.texts(STRINGS)[profile.messages(1)[0].number(1) as usize];
    assert!(request.profiles.iter().map(name).eq(["cpu", "samples"].repeat(3)));
    let counts = request.profiles[3].messages(2);
    assert!(counts.iter().all(|sample| sample.packed(4).is_empty()));
    assert!(counts.iter().map(|sample| sample.packed_fixed(5)).eq([vec![1600], vec![1100, 1200, 1200]]));
}

#[test]
fn build_id_is_under_the_key_of_its_kind() {
    let bytes = otlp_bytes(&machine());
    let tables = Request::of(&bytes).dictionary;
    let attributes =
        tables.messages(ATTRIBUTES).into_iter().map(|row| (tables.texts(STRINGS)[row.number(1) as usize], row));
    let ids =
        attributes.filter(|(key, _)| key.contains("build_id")).map(|(key, row)| (key, row.messages(2)[0].texts(1)[0]));
    let expected = [
        ("process.executable.build_id.gnu", "ab12"),
        ("process.executable.build_id.go", "a/b/c/d"),
        ("pprof_deck.build_id", "0123456789ABCDEF0123456789ABCDEF1"),
        ("process.executable.build_id.gnu", "cd34"),
    ];
    assert_eq!(ids.collect::<Vec<_>>(), expected);
}
