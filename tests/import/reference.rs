//! pprof's own test files read as pprof reads them.

use crate::support::{self, shared};
use crate::{read, sample_types};
use pprof_deck::{LabelValue, Profile};
use std::collections::{BTreeMap, HashMap};

/// The values of each stack of addresses with its block size.
type Samples = BTreeMap<(Vec<u64>, Option<i64>), Vec<i64>>;

fn add(samples: &mut Samples, stack: Vec<u64>, size: Option<i64>, values: &[i64]) {
    let sums = samples.entry((stack, size)).or_insert_with(|| vec![0; values.len()]);
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

/// Reads the text of `Profile.String()`.
fn expected(text: &str) -> Samples {
    let (samples, locations) = text.split_once("Samples:\n").unwrap().1.split_once("Locations\n").unwrap();
    let locations = locations.split("Mappings").next().unwrap().lines().map(|line| {
        let (id, rest) = line.trim().split_once(": 0x").unwrap();
        (id, u64::from_str_radix(rest.split(' ').next().unwrap(), 16).unwrap())
    });
    let (addresses, mut all): (HashMap<_, _>, _) = (locations.collect(), Samples::new());
    let mut lines = samples.lines().skip(1).map(str::trim).peekable();
    while let Some((values, ids)) = lines.next().and_then(|line| line.split_once(':')) {
        let size =
            lines.next_if(|line| line.starts_with("bytes:[")).map(|line| line[7..line.len() - 1].parse().unwrap());
        let values: Vec<i64> = values.split_whitespace().map(|value| value.parse().unwrap()).collect();
        let stack: Vec<u64> = ids.split_whitespace().map(|id| addresses[id]).collect();
        // Our placeholder is at address 0.
        add(&mut all, if stack.is_empty() { vec![0] } else { stack }, size, &values);
    }
    all
}

fn found(profile: &Profile) -> Samples {
    let mut all = Samples::new();
    for sample in profile.samples() {
        let size = if let Some(LabelValue::Number(size, _)) = sample.label("bytes") { Some(size) } else { None };
        add(&mut all, sample.locations().map(|location| location.address()).collect(), size, sample.values());
    }
    all
}

#[test]
#[ignore = "needs the shared test data"]
fn each_legacy_file_gives_the_stacks_and_values_that_pprof_expects() {
    for name in
        ["cppbench.contention", "cppbench.cpu", "cppbench.heap", "cppbench.thread", "go.crc32.cpu", "gobench.heap"]
    {
        let profile = support::reread(&read(std::fs::read(shared(&format!("data/legacy/{name}"))).unwrap()));
        let text = std::fs::read_to_string(shared(&format!("data/legacy/{name}.string"))).unwrap();
        assert_eq!(found(&profile), expected(&text), "{name}");
        let ((kind, unit), period) = profile.period().unwrap();
        assert!(text.starts_with(&format!("PeriodType: {kind} {unit}\nPeriod: {period}\n")), "{name}");
        assert!(text.contains(&format!("Samples:\n{}\n", sample_types(&profile))), "{name}");
        for mapping in profile.mappings() {
            let (range, offset) = (mapping.range(), mapping.file_offset());
            let line = format!(": {:#x}/{:#x}/{offset:#x} {} ", range.start, range.end, mapping.path());
            assert!(text.contains(&line), "{name}{line}");
        }
    }
}

#[test]
#[ignore = "needs the shared test data"]
fn other_producers_profiles_pass_through_and_report_their_totals() {
    for name in ["large.cpu", "libdatadog-profile.pprof", "libdatadog-wordpress.pprof"] {
        let file = std::fs::read(shared(&format!("data/pprof/{name}"))).unwrap();
        let (profile, direct) = (read(&file), Profile::read(&file[..]).unwrap());
        assert_eq!((profile.samples().len(), profile.totals()), (direct.samples().len(), direct.totals()), "{name}");
        let report = pprof_deck::report::Report::new(&profile, &Default::default()).unwrap();
        assert_eq!(report.stacks().map(|(_, sum)| sum).sum::<i64>(), direct.totals()[direct.default_sample_index()]);
    }
}
