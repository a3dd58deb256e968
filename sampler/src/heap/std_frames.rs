//! Tells the frames of Rust's standard library from the program's own.

use pprof_deck::Frame;

/// Our frames, the compiler's shims, and the layers that only pass a request on to them. None of these calls the
/// program's code, so this pattern can be stored as pprof's `drop_frames`, which also drops all that a frame calls.
pub(super) const ALLOCATOR_FRAMES: &str = "<?pprof_deck_sampler::heap::.*|(__rustc::)?__r(ust|g)_(re)?alloc.*|\
    <?alloc::(alloc|raw_vec)::.*|core::alloc::.*";

const STD_CRATES: [&str; 4] = ["alloc", "core", "std", "hashbrown"];

/// Whether the frame's function was written in one of [`STD_CRATES`].
///
/// A plain path starts with its crate. For a trait's method the source file says more: `<String as From<app::Id>>::from`
/// is the program's, and `<app::Id as ToString>::to_string` is not. Without debug info the name must do, which takes the
/// second for the program's too.
pub(super) fn is_std(frame: &Frame<'_>) -> bool {
    match frame.name().split_once("::") {
        Some((first, _)) if !first.contains('<') => STD_CRATES.contains(&first),
        _ if !frame.file().is_empty() => is_std_file(frame.file()),
        _ => frame.name().strip_prefix('<').is_some_and(is_std_method),
    }
}

fn is_std_file(path: &str) -> bool {
    let in_toolchain = ["/rustc/", "/rust/deps/"].iter().any(|start| path.starts_with(start));
    let is_hashbrown = |folder: &str| {
        folder.strip_prefix("hashbrown-").is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
    };
    let in_library =
        ["library/alloc/src/", "library/core/src/", "library/std/src/"].iter().any(|part| path.contains(part));
    in_toolchain || in_library || path.split('/').any(is_hashbrown)
}

/// `qualified` is `Type>::method` or `Type as Trait>::method`.
fn is_std_method(qualified: &str) -> bool {
    let (self_type, rest) = split_outside_brackets(qualified, " as ");
    let (self_type, the_trait) = (split_outside_brackets(self_type, ">").0, split_outside_brackets(rest, ">").0);
    let names_other_crate = |text| crates_in(text).any(|name| !STD_CRATES.contains(&name));
    let [type_name, trait_name] = [self_type, the_trait].map(|text| text.split('<').next().unwrap_or_default());
    // A program can implement a foreign trait for a foreign type only with a type of its own as the trait's argument.
    let has_own_argument = names_other_crate(the_trait) && !names_other_crate(self_type);
    let is_own_type = !type_name.starts_with(['[', '(']) && names_other_crate(type_name);
    !(is_own_type || names_other_crate(trait_name) || has_own_argument)
}

/// Splits at the first `separator` that is not inside `<…>`. The second part is empty if there is none.
fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '>' if text[..at].ends_with('-') => {}
            _ if depth == 0 && text[at..].starts_with(separator) => {
                return (&text[..at], &text[at + separator.len()..]);
            }
            '<' => depth += 1,
            '>' if depth == 0 => break,
            '>' => depth -= 1,
            _ => {}
        }
    }
    (text, "")
}

/// The first part of each path in a type.
fn crates_in(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    paths.filter_map(|path| Some(path.split_once("::")?.0)).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_alone_tells_whose_function_it_is() {
        for (name, expected) in [
            ("alloc::vec::Vec<T,A>::push", true),
            ("hashbrown::raw::RawTable<T,A>::reserve_rehash", true),
            ("<alloc::vec::Vec<app::Id>>::push", true),
            ("<alloc::vec::Vec<app::Id> as core::clone::Clone>::clone", true),
            ("<alloc::vec::Vec<app::Id> as core::iter::FromIterator<app::Id>>::from_iter::<app::Ids>", true),
            ("<T as alloc::string::ToString>::to_string", true),
            ("<[app::Id]>::to_vec", true),
            ("<app::Id as core::convert::From<alloc::string::String>>::from", false),
            ("<alloc::string::String as core::convert::From<app::Id>>::from", false),
            ("app::<impl core::convert::From<app::Id> for alloc::string::String>::from", false),
            ("<alloc::string::String as app::Shout>::shout", false),
            ("<&app::Id>::new", false),
            ("allocator::run", false),
            ("main", false),
            ("", false),
        ] {
            assert_eq!(is_std(&Frame::new(name)), expected, "{name}");
        }
    }

    #[test]
    fn file_tells_whose_method_it_is() {
        for (file, expected) in [
            ("/rustc/59807616e/library/alloc/src/string.rs", true),
            ("/opt/toolchain/lib/rustlib/src/rust/library/core/src/fmt/mod.rs", true),
            ("/home/a/.cargo/registry/src/index/hashbrown-0.17.0/src/map.rs", true),
            ("/home/a/hashbrown-demo/src/main.rs", false),
        ] {
            assert_eq!(
                is_std(&Frame::new("<app::Id as alloc::string::ToString>::to_string").with_file(file)),
                expected
            );
        }
    }
}
