//! The programs that are measured. Both do little but allocate.

use crate::measure::timed;
use serde_json::{Value, json};
use std::io::BufRead;

/// The argument that chooses each.
pub const PROGRAMS: [&str; 2] = ["json", "syn"];

const TAGS: [&str; 3] = ["a", "bb", "ccc"];
const KEPT: usize = 4000;
const REQUESTS_IN_A_ROUND: usize = 500;

fn request(seed: usize) -> String {
    let item = |n: usize| json!({"sku": format!("item-{}", n * seed), "count": n, "tags": &TAGS[n % 3..]});
    let items: Vec<_> = (0..10 + seed % 50).map(item).collect();
    json!({"user": {"id": seed, "name": format!("user {seed}")}, "items": items}).to_string()
}

/// A service that parses JSON requests into trees, keeps the last 4,000, and answers.
fn json_service() -> impl FnMut() {
    let (requests, mut kept, mut served) = ((0..256).map(request).collect::<Vec<_>>(), vec![Value::Null; KEPT], 0);
    move || {
        for _ in 0..REQUESTS_IN_A_ROUND {
            let tree: Value = serde_json::from_str(&requests[served % requests.len()]).unwrap();
            std::hint::black_box(tree["items"].clone().to_string());
            kept[served * 7919 % KEPT] = tree;
            served += 1;
        }
    }
}

/// Parses and prints the source files of our builder, with syn and prettyplease.
fn formatter() -> impl FnMut() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../src/builder")).unwrap();
    let sources: Vec<_> = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    move || {
        let trees: Vec<_> = sources.iter().map(|source| syn::parse_file(source).unwrap()).collect();
        trees.iter().for_each(|tree| drop(std::hint::black_box(prettyplease::unparse(tree))));
    }
}

/// Works one round for each line of standard input, and prints its CPU seconds.
pub fn serve() {
    let mut round: Box<dyn FnMut()> = match std::env::args().nth(1).as_deref() {
        Some("syn") => Box::new(formatter()),
        _ => Box::new(json_service()),
    };
    for _ in std::io::stdin().lock().lines() {
        println!("{}", timed(&mut round).1.cpu);
    }
}
