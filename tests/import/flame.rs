//! The flame graph.

use crate::command::Folder;
use crate::{bytes, named};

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
fn a_diff_shows_growth_and_shrinkage_side_by_side() {
    let svg = draw(&[(&["f", "main"], 3), (&["g", "main"], -1)]);
    for title in ["[grew] (3 calls, 75.00%)", "[shrank] (1 calls, 25.00%)", "g (1 calls, 25.00%)"] {
        assert!(titles(&svg).contains(&title), "{:?}", titles(&svg));
    }
}

#[test]
fn a_name_is_only_ever_text() {
    for (name, shown) in [
        ("<script>&", "&lt;script&gt;&amp;"),
        ("[u8; 4]", "[u8; 4]"),
        ("worker 12", "worker 12"),
        ("# a", "#\u{a0}a"),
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
    assert!(draw(&[]).contains("No sample"));
}
