//! Makes a tall graph short, by drawing a chain of a runtime's frames as one.
//!
//! In an async Rust service, a hundred frames of tokio, hyper and axum lie between a thread's start and the user's
//! handler. Nearly all only pass the time on to one callee. Such a callee *joins* the frame that draws its caller, and
//! its own callees move up:
//!
//! ```text
//! | tokio::worker::run                      |      | [3 frames of tokio, hyper]              |
//! | tokio::Harness::poll             | park |  =>  | shop::checkout | shop::search    | park |
//! | hyper::Dispatcher::poll          |
//! | shop::checkout | shop::search    |
//! ```
//!
//! Every frame that is still drawn keeps its width, and stays under all its callers. A frame joins only if:
//!
//! 1. it and its caller are both of a known runtime, so the user's functions always have frames of their own;
//! 2. it is nearly as wide as the frame that it joins, so that a real fork in the runtime still shows; and
//! 3. neither it nor its caller takes much time by itself.

use super::tree::{Content, Node};
use crate::report::entries::{EntryCall, ReportEntries};
use crate::report::short_name;

/// A graph is left as it is if every frame of at least [`NOTABLE_PERCENT`] is in these rows, which fit 720 pixels.
const FIRST_SCREEN_ROWS: usize = 38;
const NOTABLE_PERCENT: u128 = 1;
/// The least width of a frame that joins another, in percent of the other's.
const JOINING_PERCENT: u128 = 70;

/// The standard libraries of Rust and C++.
const STANDARD: [&str; 5] = ["std", "core", "alloc", "hashbrown", "__gnu_cxx"];
/// The crates that run tasks and route requests. Each is listed whole, since a user's crate may be `axum_demo`.
const FRAMEWORKS: &[&str] = &[
    "actix_http",
    "actix_rt",
    "actix_server",
    "actix_service",
    "actix_web",
    "async_executor",
    "async_io",
    "async_std",
    "async_task",
    "axum",
    "axum_core",
    "axum_extra",
    "futures",
    "futures_core",
    "futures_executor",
    "futures_lite",
    "futures_task",
    "futures_util",
    "h2",
    "hyper",
    "hyper_util",
    "mio",
    "rayon",
    "rayon_core",
    "smol",
    "tokio",
    "tokio_stream",
    "tokio_util",
    "tonic",
    "tower",
    "tower_http",
    "tower_layer",
    "tower_service",
    "tracing",
    "tracing_futures",
    "warp",
];

/// Joins frames if the graph is tall. The order of `nodes` stays.
pub fn join_frames(nodes: Vec<Node>, entries: &ReportEntries) -> Vec<Node> {
    let total = nodes[0].weight.width();
    let is_notable = |width: u128| 100 * width >= NOTABLE_PERCENT * total;
    if nodes.iter().all(|node| node.row < FIRST_SCREEN_ROWS || !is_notable(node.weight.width())) {
        return nodes;
    }
    let mut own_widths: Vec<u128> = nodes.iter().map(|node| node.weight.width()).collect();
    nodes[1..].iter().for_each(|node| own_widths[node.parent] -= node.weight.width());
    let mut is_runtime = vec![None; entries.list.len()];
    let may_join = nodes.iter().zip(own_widths).map(|(node, own_width)| match node.content {
        Content::Call(call) if !is_notable(own_width) => {
            *is_runtime[call.entry()].get_or_insert_with(|| runtime_of(call, entries).is_some())
        }
        _ => false,
    });
    let may_join: Vec<bool> = may_join.collect();

    // `drawn_by` has, for each of `nodes`, the one of `drawn` that it became or joined.
    let (mut drawn, mut drawn_by) = (Vec::<Node>::new(), vec![0; nodes.len()]);
    for (at, node) in nodes.into_iter().enumerate() {
        let parent = drawn_by[node.parent];
        if let Content::Call(call) = node.content
            && may_join[at]
            && may_join[node.parent]
            && 100 * node.weight.width() >= JOINING_PERCENT * drawn[parent].weight.width()
        {
            drawn_by[at] = parent;
            drawn[parent].joined.push((call, node.weight));
        } else {
            drawn_by[at] = drawn.len();
            drawn.push(Node { parent, row: drawn.get(parent).map_or(0, |parent| parent.row + 1), ..node });
        }
    }
    drawn
}

/// The frameworks that these functions are of, in order, without their suffixes: `hyper` for `hyper_util`.
pub fn frameworks(calls: impl Iterator<Item = EntryCall>, entries: &ReportEntries) -> Vec<&'static str> {
    let mut found = Vec::new();
    for runtime in calls.filter_map(|call| runtime_of(call, entries)).filter(|runtime| !STANDARD.contains(runtime)) {
        let family = runtime.split('_').next().filter(|&first| first != "async").unwrap_or(runtime);
        if !found.contains(&family) {
            found.push(family);
        }
    }
    found
}

/// The runtime that a function is of. Its name decides where that has a path, since a user's function can have lines
/// in a runtime's macros, and since folded stacks and symbol tables have no files.
fn runtime_of(call: EntryCall, entries: &ReportEntries) -> Option<&'static str> {
    match entries.source(call) {
        ("", _) => runtime_of_name(entries.frame(call).name()),
        (file, _) => runtime_of_file(file),
    }
}

fn known(name: &str) -> Option<&'static str> {
    STANDARD.iter().chain(FRAMEWORKS).find(|&&known| known == name).copied()
}

/// `/rustc/HASH/library/core/…`, or `…/tokio-util-0.7.1/src/…` in Cargo's registry.
fn runtime_of_file(path: &str) -> Option<&'static str> {
    let steps: Vec<_> = path.split(['/', '\\']).collect();
    steps.windows(3).find_map(|steps| match steps {
        ["library", name, "src"] | ["vendor", name, "src"] => known(&name.replace('-', "_")),
        [_, folder, "src"] => {
            let (name, version) = folder.rsplit_once('-')?;
            known(&name.replace('-', "_")).filter(|_| version.starts_with(|first: char| first.is_ascii_digit()))
        }
        _ => None,
    })
}

fn runtime_of_name(name: &str) -> Option<&'static str> {
    let Some(inner) = name.strip_prefix('<') else {
        // A space may follow the return type of a C++ function.
        let path = if name.contains(' ') { &short_name(name) } else { name };
        return known(path.split_once("::")?.0);
    };
    // `<Type as Trait>::method` is the user's if either the type or the trait is. A type may have no path, as `F`.
    let mut depth = 0usize;
    let outside_arguments = inner
        .replace("->", "")
        .chars()
        .map_while(|letter| {
            match letter {
                '<' => depth += 1,
                '>' => depth = depth.checked_sub(1)?,
                _ => {}
            }
            Some(if depth == 0 { letter } else { ' ' })
        })
        .collect::<String>();
    let paths = outside_arguments.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    let mut runtimes = paths.filter_map(|path| path.split_once("::")).map(|(root, _)| known(root));
    let first = runtimes.next()?;
    runtimes.all(|runtime| runtime.is_some()).then_some(first?)
}
