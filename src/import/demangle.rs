//! Demangles the names that an input brings: perf without a demangler prints linkage names, and many profilers store them.

use crate::Profile;
use crate::profile::FunctionRow;
use crate::symbolize::{demangle, undecorate, without_llvm_suffix};
use foldhash::HashMap;

/// A short symbol can stand for an enormous name. Names stay mangled once all text has grown by this much.
const MAX_GROWTH: usize = 256 << 20;

/// As in pprof, a function whose name differs from its system name is left alone. The symbol becomes the system name.
pub(super) fn with_readable_names(mut profile: Profile) -> Profile {
    let strings = &mut profile.symbols.strings;
    let max_bytes = strings.bytes().saturating_add(MAX_GROWTH);
    let (mut readable, mut text) = (HashMap::<u32, Option<u32>>::default(), String::new());
    let mut rename = |function: FunctionRow| {
        let symbol = match (function.name, function.system_name) {
            (0, symbol) | (symbol, 0) => symbol,
            (name, symbol) => (name == symbol).then_some(symbol)?,
        };
        let name = readable.entry(symbol).or_insert_with(|| {
            (strings.bytes() < max_bytes && readable_name(&strings[symbol], &mut text)).then(|| strings.intern(&text))
        });
        Some(FunctionRow { name: (*name)?, system_name: symbol, ..function })
    };
    let renamed = Vec::from_iter(profile.symbols.functions.iter().map(|&function| rename(function)));
    if renamed.iter().any(Option::is_some) {
        // Each function keeps its number.
        let old = std::mem::take(&mut profile.symbols.functions);
        renamed
            .into_iter()
            .zip(old.iter())
            .for_each(|(new, &old)| _ = profile.symbols.functions.push(new.unwrap_or(old)));
        profile.is_compact = false;
    }
    profile
}

/// Puts the readable form of `name` into `text`, and says whether it has one. What tools write around a symbol stays:
/// a module and `!` or DTrace's backtick before it, and `@plt`, a version or `+offset` after it.
fn readable_name(name: &str, text: &mut String) -> bool {
    let (module, rest) = name.split_at(name.find(['`', '!']).map_or(0, |separator| separator + 1));
    // MSVC's names have `@` in them.
    let is_msvc = rest.starts_with('?');
    let (symbol, ending) = rest.split_at(rest.find(|c| c == '+' || c == '@' && !is_msvc).unwrap_or(rest.len()));
    module.clone_into(text);
    if is_msvc {
        text.extend(undecorate(symbol));
    } else if !symbol.starts_with("__GI_") {
        // glibc's internal aliases are not mangled, and stay as the input has them.
        demangle(without_llvm_suffix(symbol), text);
    }
    let is_mangled = text.len() > module.len();
    text.push_str(ending);
    is_mangled
}
