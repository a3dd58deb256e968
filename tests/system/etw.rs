//! Two real kernel traces, through the example.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/etw_replay.rs"]
pub mod example;

use crate::support::{go_pprof, shared};
use crate::{K, count_by, frames, label, rows};
use pprof_deck::Counter;
use pprof_deck::SampleView;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::io::Read;

#[test]
fn the_example_maps_each_kind_of_event() {
    let trace = r#"
{"t":1,"e":"interval","ph":"start","source":0,"new":5000,"old":10000}
{"t":2,"e":"process","ph":"dcstart","pid":8,"ppid":4,"name":"a.exe"}
{"t":3,"e":"image","ph":"start","pid":8,"base":"1000","size":4096,"path":"a.exe"}
{"t":3,"e":"rsds","pid":8,"base":"1000","guid":"0123456789abcdef0123456789abcdef","age":26,"pdb":"a.pdb"}
{"t":4,"e":"sample","cpu":0,"tid":12,"ip":"8000000000000010","count":2}
{"t":5,"e":"stack","cpu":0,"et":4,"pid":8,"tid":12,"pcs":["8000000000000010"]}
{"t":6,"e":"key_user","cpu":0,"et":4,"pid":8,"tid":12,"key":"f0"}
{"t":7,"e":"image","ph":"stop","pid":8,"base":"2000","size":4096,"path":"old.dll"}
{"t":8,"e":"key_rundown","key":"f0","pcs":["2020","1031"]}"#;
    let (profile, _) = example::replay(trace.as_bytes()).unwrap();
    assert_eq!(rows(&profile), ["a.exe 8/12: K+10 old.dll+20 a.exe+30 x2"]);
    assert_eq!(profile.totals(), [2, 1_000_000]);
    assert_eq!(profile.mappings().next().unwrap().build_id(), Some("0123456789ABCDEF0123456789ABCDEF1A"));

    let error = example::replay(trace.replace(r#""ip":"8"#, r#""ip":"z"#).as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), r#"line 6: "ip" is missing, or not a hex number"#);
}

/// The samples that are not idle, by `pid/tid` and the addresses of their stacks, or `None` where they have no stack.
/// It goes through the trace backwards, where each key is defined before its use and each user part comes first.
fn samples_by_reference(events: &[Value]) -> HashMap<(String, Option<Vec<u64>>), i64> {
    let hex = |value: &Value| u64::from_str_radix(value.as_str().unwrap(), 16).unwrap();
    let pcs_of = |event: &Value| Vec::from_iter(event["pcs"].as_array().unwrap().iter().map(hex));
    let (mut keys, mut next_user, mut stacks, mut samples) =
        <(HashMap<_, Vec<u64>>, HashMap<_, Vec<u64>>, HashMap<_, _>, HashMap<_, _>)>::default();
    for event in events.iter().rev() {
        let (kind, tid) = (event["e"].as_str().unwrap(), event["tid"].as_u64());
        let cpu = event["cpu"].as_u64().filter(|_| tid == Some(0));
        match kind {
            "key_delete" | "key_rundown" => {
                _ = keys.insert((*pcs_of(event).last().unwrap() >= K, hex(&event["key"])), pcs_of(event))
            }
            "thread" if event["ph"] == "stop" => _ = next_user.remove(&tid),
            "stack" | "key_kernel" | "key_user" => {
                let mut pcs = if kind == "stack" {
                    pcs_of(event)
                } else {
                    keys[&(kind == "key_kernel", hex(&event["key"]))].clone()
                };
                pcs[1..].iter_mut().for_each(|pc| *pc = pc.saturating_sub(1));
                if pcs[0] < K {
                    next_user.insert(tid, pcs.clone());
                } else if event["pid"].as_u64() > Some(4) {
                    pcs.extend(next_user.get(&tid).into_iter().flatten());
                }
                stacks.insert((tid, cpu, event["et"].as_u64()), (event["pid"].as_u64().unwrap(), pcs));
            }
            "sample" if tid != Some(0) || event.get("dpc").or(event.get("isr")).is_some() => {
                let key = match stacks.remove(&(tid, cpu, event["t"].as_u64())) {
                    Some((pid, mut pcs)) => {
                        if pcs[0] != hex(&event["ip"]) && pcs[0] < K && hex(&event["ip"]) >= K {
                            pcs.insert(0, hex(&event["ip"]));
                        }
                        (format!("{pid}/{}", tid.unwrap()), Some(pcs))
                    }
                    None => (String::new(), None),
                };
                *samples.entry(key).or_default() += 1;
            }
            _ => {}
        }
    }
    samples
}

#[test]
#[ignore = "needs ../shared and go"]
fn real_traces_give_the_known_figures_with_and_without_thread_rundown() {
    for (name, total, (pid, in_program), (unknown, with_pid)) in
        [("x64", 6320, ("3676", 5129), (1083, 1082)), ("x86", 6810, ("3644", 4900), (1765, 1761))]
    {
        let mut text = String::new();
        example::open(&shared(&format!("data/etw/net452-{name}.jsonl.gz"))).unwrap().read_to_string(&mut text).unwrap();
        let (profile, summary) = example::replay(text.as_bytes()).unwrap();
        assert_eq!(profile.totals(), [total, total * 1_000_000]);
        assert_eq!(count_by(&profile, |sample| label(sample, "pid"))[pid], in_program);
        assert_eq!(summary.processes()[0].name(), Some(&*format!("Test.{name}.exe")));
        assert_eq!(summary.idle() as usize + total as usize, text.matches(r#""e":"sample""#).count());
        assert_eq!((summary.unowned(), profile.diagnostics().count(Counter::LateEvent)), (0, 0));
        assert!(go_pprof(&profile, &["-sample_index=0", "-tags"]).contains(&format!("Test.{name}.exe")));

        // Images move by whole pages, so an address's low bits stay.
        let shape =
            |pcs: &mut dyn Iterator<Item = u64>| Vec::from_iter(pcs.filter(|&pc| pc != 0).map(|pc| pc & (K | 0xfff)));
        let is_idle = |line: &&str| line.contains(r#""tid":0,"ip""#) && line.ends_with("\"}");
        let busy = Vec::from_iter(text.lines().filter(|line| !is_idle(line)));
        let events = Vec::from_iter(busy.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let mut expected = std::collections::BTreeMap::<_, i64>::new();
        for ((thread, pcs), count) in samples_by_reference(&events) {
            *expected.entry(pcs.map(|pcs| (thread, shape(&mut pcs.into_iter())))).or_default() += count;
        }
        let found = count_by(&profile, |sample| {
            let pcs = shape(&mut sample.locations().filter(|at| at.frames().len() == 0).map(|at| at.address()));
            let thread = format!("{}/{}", label(sample, "pid"), label(sample, "tid"));
            (!frames(sample).ends_with("[no stack]")).then_some((thread, pcs))
        });
        let wrong = Vec::from_iter(found.iter().filter(|(stack, count)| expected.get(stack) != Some(count)));
        assert!(found == expected, "{name}: {wrong:x?}");

        // These are win32k.sys's addresses. It calls back into user mode, so they are inside user parts too.
        let mut unmapped = profile.samples().flat_map(|sample| sample.locations()).filter(|at| at.mapping().is_none());
        assert!(unmapped.all(|at| !(0xffff_f960_0000_0000..0xffff_f961_0000_0000).contains(&at.address())));

        let pdbs = events.iter().filter(|event| event["e"] == "rsds");
        let pdbs = HashSet::<_>::from_iter(
            pdbs.map(|pdb| format!("{}{:x}", pdb["guid"].as_str().unwrap(), pdb["age"].as_u64().unwrap())),
        );
        for file in ["ntoskrnl.exe", "ntdll.dll", "clr.dll"] {
            let mapping = profile.mappings().find(|mapping| mapping.path().ends_with(file)).unwrap();
            assert!(pdbs.contains(&mapping.build_id().unwrap().to_lowercase()), "{mapping:?}");
        }

        let is_rundown = |line: &&str| line.contains(r#""e":"thread","ph":"dc"#);
        let without = Vec::from_iter(busy.into_iter().filter(|line| !is_rundown(line))).join("\n");
        let (blind, summary) = example::replay(without.as_bytes()).unwrap();
        let with_stacks = |profile| Vec::from_iter(rows(profile).into_iter().filter(|row| !row.contains("[no stack]")));
        assert_eq!((blind.totals(), with_stacks(&blind)), (profile.totals(), with_stacks(&profile)));
        assert!(summary.unowned() <= unknown - with_pid, "{summary}");

        // Without stacks either, the owners of the old threads cannot be known.
        let tells_owner = |line: &&str| line.contains(r#""et":"#) || line.contains(r#""e":"thread","ph":"stop"#);
        let bare = Vec::from_iter(without.lines().filter(|line| !tells_owner(line))).join("\n");
        let starts = events.iter().filter(|event| event["e"] == "thread" && event["ph"] == "start");
        let young = HashSet::<_>::from_iter(starts.map(|start| start["tid"].to_string()).chain(["0".into()]));
        let old = |sample: &SampleView<'_>| (!young.contains(&label(sample, "tid"))).then(|| label(sample, "process"));
        let owners = count_by(&example::replay(bare.as_bytes()).unwrap().0, old);
        assert_eq!((owners.len(), owners[&Some("[unknown]".into())]), (2, unknown as i64));
    }
}
