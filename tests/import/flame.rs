//! The flame graph.

use crate::command::Folder;
use crate::questions::machine;
use crate::{bytes, named};
use pprof_deck::report::{FlameGraphOptions, write_flame_graph};

fn draw(stacks: &[(&[&str], i64)]) -> String {
    Folder::with(&[("in", &bytes(&named(stacks)))]).stdout("convert in -f svg")
}

/// The tooltip and the colour of each frame.
fn frames(svg: &str) -> Vec<(&str, &str)> {
    let frames = svg.split("<g><title>").skip(1).map(|frame| {
        let (title, rest) = frame.split_once("</title>").unwrap();
        (title, rest.split_once("rgb(").unwrap().1.split(')').next().unwrap())
    });
    let mut frames: Vec<_> = frames.collect();
    frames.sort_unstable();
    frames
}

fn titles(svg: &str) -> Vec<&str> {
    frames(svg).into_iter().map(|(title, _)| title).collect()
}

#[test]
fn an_inlined_frame_has_a_mark_and_a_colour_of_its_own() {
    let svg = draw(&[(&["*f", "main"], 3), (&["f", "main"], 1)]);
    let expected =
        ["all (4 calls, 100%)", "f (1 calls, 25.00%)", "f [inlined] (3 calls, 75.00%)", "main (4 calls, 100.00%)"];
    assert_eq!(titles(&svg), expected);
    assert_ne!(frames(&svg)[1].1, frames(&svg)[2].1);
}

#[test]
fn the_library_draws_the_graph_of_the_command() {
    let profile = machine();
    let folder = Folder::with(&[("in", &bytes(&profile))]);
    let titled = || FlameGraphOptions::new().with_title("in");
    for (flags, options) in [
        ("", titled()),
        (
            "-s samples --hide parse --full-names",
            titled().with_sample_type("samples").with_hidden("parse").with_full_names(true),
        ),
    ] {
        let mut svg = Vec::new();
        write_flame_graph(&profile, &mut svg, &options).unwrap();
        assert_eq!(String::from_utf8(svg).unwrap(), folder.stdout(&format!("convert in -f svg {flags}")), "{flags}");
    }
}

#[test]
fn a_diff_draws_each_function_once_with_its_net_change() {
    // `f` is inlined in only one of the builds.
    let svg = draw(&[(&["f", "main"], 5), (&["*f", "main"], -2), (&["g", "main"], -1)]);
    let both = "+2 calls net, of 3 calls more and 1 calls less";
    let (all, main) = (format!("all ({both}, 100%)"), format!("main ({both}, 100.00%)"));
    assert_eq!(titles(&svg), [&all, "f (+3 calls, 75.00%)", "g (-1 calls, 25.00%)", &main]);
    assert_eq!([frames(&svg)[1].1, frames(&svg)[2].1], ["240,110,100", "105,150,240"]);
}

#[test]
fn a_label_is_short_and_its_tooltip_is_whole() {
    let folder = Folder::with(&[("in", &bytes(&named(&[(&["void ns::Set<int>::add(int) const"], 1500)])))]);
    let svg = folder.stdout("convert in -f svg");
    assert!(svg.contains("<title>void ns::Set&lt;int&gt;::add(int) const (1,500 calls, 100.00%)</title>"));
    assert!(svg.contains(">ns::Set::add</text>") && svg.contains(">in: 1,500 calls</text>"), "{svg}");
    assert!(folder.stdout("convert in -f svg --full-names").contains("::add(int) const</text>"));
}

#[test]
fn processes_are_roots_and_kernel_and_jit_code_have_colours() {
    let folder = Folder::with(&[("in", &bytes(&machine()))]);
    let svg = folder.stdout("convert in -f svg");
    assert!(svg.contains(">in: cpu 150.00ms</text>"), "{svg}");
    let color = |name: &str| {
        let (_, color) = frames(&svg).into_iter().find(|(title, _)| title.starts_with(&format!("{name} ("))).unwrap();
        Vec::from_iter(color.split(',').map(|part| part.parse::<u8>().unwrap()))
    };
    assert!(titles(&svg).contains(&"web (70.00ms, 46.67%)") && titles(&svg).contains(&"db (80.00ms, 53.33%)"));
    assert_eq!([color("main")[2], color("schedule")[2], color("render")[2]], [70, 235, 90]);
    assert_eq!(titles(&svg).iter().filter(|title| title.starts_with("[unknown] (")).count(), 1);
    let by_thread = folder.stdout("convert in -f svg --root-label tid --drop-label tid");
    assert!(by_thread.contains("<title>1 (") && !by_thread.contains("<title>db ("));
    assert!(!folder.stdout("convert in -f svg --label process=db").contains("<title>db ("));
}

#[test]
fn a_name_is_only_ever_text() {
    for (name, shown) in [
        ("<script>&", "&lt;script&gt;&amp;"),
        ("[u8; 4]", "[u8; 4]"),
        ("worker 12", "worker 12"),
        ("# a", "# a"),
        ("\"]]>", "&quot;]]&gt;"),
        ("a\n\0\u{ffff}", "a\\n\\u{0}\u{fffd}"),
        ("a_[i]", "a_[i]"),
    ] {
        let svg = draw(&[(&[name], 2)]);
        assert!(titles(&svg).len() == 2 && titles(&svg).contains(&&*format!("{shown} (2 calls, 100.00%)")), "{name}");
    }
}

#[test]
fn extremes_give_a_small_graph_with_the_right_total() {
    let deep: Vec<_> = ["leaf"].into_iter().chain(vec!["recurse"; 100_000]).chain(["main"]).collect();
    let svg = draw(&[(&deep, 1)]);
    assert_eq!(titles(&svg).len(), 502);
    assert!(["main (", "leaf (", "[frames left out] ("].iter().all(|title| svg.contains(title)));

    assert_eq!(titles(&draw(&[(&["a"], 999_999), (&["b", "a"], 1)])).len(), 2);
    assert!(draw(&[(&["a"], i64::MAX), (&["b"], i64::MAX), (&["c"], i64::MAX)]).contains("33.33%"));
    let junk = draw(&[(&["f", "0x0", "0x7f31"], 1), (&["f", "[unknown]", "[unknown]"], 1)]);
    assert_eq!(titles(&junk), ["[unknown] (2 calls, 100.00%)", "all (2 calls, 100%)", "f (2 calls, 100.00%)"]);
    let names: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    let stacks: Vec<_> = names.iter().map(|name| [name.as_str()]).collect();
    let svg = draw(&Vec::from_iter(stacks.iter().map(|stack| (&stack[..], 1))));
    assert_eq!(titles(&svg), ["[too narrow to draw] (3,000 calls, 100.00%)", "all (3,000 calls, 100%)"]);
    assert!(draw(&[]).contains("No sample"));
}
