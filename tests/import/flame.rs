//! The flame graph.

use crate::command::Folder;
use crate::questions::machine;
use crate::{bytes, named};
use pprof_deck::report::{FlameGraphOptions, write_flame_graph};
use pprof_deck::{Frame, ProfileBuilder, Sample, Segment};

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

/// The label, the row, and the start and width of each frame.
fn places(svg: &str) -> Vec<(String, u64, u64, u64)> {
    let places = svg.split("<g><title>").skip(1).map(|frame| {
        let value = |name: &str| frame.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap();
        let number = |name: &str| value(name).parse::<u64>().unwrap();
        let label = value("data-label").replace("&lt;", "<").replace("&gt;", ">");
        (label, (number("y") - 76) / 16, number("fg:x"), number("fg:w"))
    });
    let mut places: Vec<_> = places.collect();
    places.sort_by_key(|&(_, row, start, _)| (row, start));
    places
}

fn assert_places(svg: &str, expected: &[(&str, u64, u64, u64)]) {
    let places = places(svg);
    assert_eq!(Vec::from_iter(places.iter().map(|place| (&*place.0, place.1, place.2, place.3))), expected);
}

#[test]
fn callees_lie_side_by_side_under_their_caller() {
    let svg = Folder::with(&[("in", b"main;b;c 2\nmain 1\nmain;a 4\nmain;b 1\nidle 8\n")]).stdout("convert in -f svg");
    let expected =
        [("all", 0, 0, 16), ("idle", 1, 0, 8), ("main", 1, 8, 8), ("a", 2, 9, 4), ("b", 2, 13, 3), ("c", 3, 14, 2)];
    assert_places(&svg, &expected);
    assert!(svg.contains(r#"total_samples="16""#) && svg.contains(r#"<rect x="81.2500%" y="108" width="18.7500%""#));
}

#[test]
fn a_tall_graph_draws_a_chain_of_runtime_frames_as_one() {
    let poll =
        "tokio::task::poll;<core::pin::Pin<P> as core::future::Future>::poll;std::panic::catch_unwind;".repeat(20);
    let route = "<F as axum_core::Handler<(M,), S>>::call::{{closure}};hyper::dispatch;".repeat(3);
    let text = format!(
        "{poll}{route}axum_demo::pay::{{{{closure}}}}::{{{{closure}}}} 50
        {poll}{route}<alloc::vec::Vec<T> as axum_demo::Rank>::rank;core::sort;core::sort::run;core::sort::merge 40
        {poll}tokio::park;mio::select;epoll_wait 10\n"
    );
    let folder = Folder::with(&[("in", text.as_bytes())]);
    let svg = folder.stdout("convert in -f svg");
    assert_places(
        &svg,
        &[
            ("all", 0, 0, 100),
            ("[66 frames of tokio, axum, hyper]", 1, 0, 100),
            ("<alloc::vec::Vec as Rank>::rank", 2, 0, 40),
            ("axum_demo::pay{…}", 2, 40, 50),
            ("tokio::park +1", 2, 90, 10),
            ("core::sort +1", 3, 0, 40),
            ("epoll_wait", 3, 90, 10),
            ("core::sort::merge", 4, 0, 40),
        ],
    );
    assert_eq!(svg.matches("\nhyper::dispatch (90 samples, 90.00%)").count(), 3);
    assert_eq!(places(&folder.stdout("convert in -f svg --all-frames")).len(), 75);
    let short = Folder::with(&[("in", b"tokio::run;tokio::poll;core::poll;work 1\n")]).stdout("convert in -f svg");
    assert_eq!(places(&short).len(), 5);
}

#[test]
fn a_function_without_a_path_in_its_name_goes_by_its_file() {
    let frame = |name, file| Frame::new(name).with_file(file).with_start_line(7).with_line(8);
    let runtime = [
        frame("poll<app::Task>", "/registry/src/index/tokio-util-0.7.1/src/task.rs"),
        frame("{closure#0}", "/rustc/5980/library/core/src/pin.rs"),
    ];
    let frames = [
        &[frame("{async_fn#0}", "/tokio-demo/src/cart.rs"), frame("app::wait", runtime[0].file())],
        &runtime.repeat(20)[..],
    ]
    .concat();
    let mut builder = ProfileBuilder::new([("calls", "count")]).unwrap();
    builder.add(Sample::from_segments(&[Segment::named(&frames)], &[1])).unwrap();
    let svg = Folder::with(&[("in", &bytes(&builder.take().resolve(&())))]).stdout("convert in -f svg");
    assert_eq!(
        Vec::from_iter(places(&svg).into_iter().map(|place| place.0)),
        ["all", "[40 frames of tokio]", "app::wait", "cart.rs:7{…}"]
    );
}

#[test]
fn a_label_ends_in_the_function_that_holds_a_closure() {
    for (name, label) in [
        ("app::serve::{{closure}}::{{closure}}", "app::serve{…}"),
        ("app::serve::<u8>::{async_fn#0}::{closure#12}", "app::serve{…}"),
        ("app::{impl#2}::run::{closure#0}::inner", "app::{impl#2}::run{…}::inner"),
        ("run(int)::{lambda(int, long)#2}::operator()(int, long) const", "run{…}"),
    ] {
        assert_eq!(places(&draw(&[(&[name], 1)]))[1].0, label);
    }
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
