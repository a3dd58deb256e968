//! Makes a linker symbol readable, whether it is a C++ name or a C name with the marks of its calling convention.

use super::parser::Undecorator;
use crate::symbolize::native::table::{Batch, Name};

/// The readable name and the system name of a symbol. `has_underscore` says that C names have one in front.
pub(in crate::symbolize::native) fn name(batch: &mut Batch<'_>, symbol: &[u8], has_underscore: bool) -> Name {
    let text = crate::escape_bytes(symbol);
    match undecorate(&text) {
        Some(readable) => batch.demangled(&readable, &text),
        None => match plain_c_name(&text, has_underscore) {
            plain if plain.len() == text.len() => batch.name(symbol),
            plain => Name { system: batch.string(&text), ..batch.name(plain.as_bytes()) },
        },
    }
}

/// The readable form of a C++ name that starts with `?`.
pub(crate) fn undecorate(symbol: &str) -> Option<String> {
    let rest = symbol.strip_prefix('?')?;
    // A conversion's name is completed by its signature.
    let is_conversion = rest.starts_with("?B") || rest.starts_with("?$?B");
    if is_conversion { Undecorator::new(rest).whole_symbol() } else { Undecorator::new(rest).qualified_name() }
}

/// Removes the marks of the C calling conventions: `f@@8`, and on 32-bit x86 `_f`, `_f@8` and `@f@8`.
/// Exports do not have the plain underscore, so there it is part of the name.
fn plain_c_name(symbol: &str, has_underscore: bool) -> &str {
    let is_size = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match symbol.rsplit_once('@').filter(|(name, size)| name.len() > 1 && is_size(size) && !name.starts_with('?')) {
        Some((name, _)) => name.strip_suffix('@').or(name.strip_prefix(['_', '@'])).unwrap_or(name),
        None => symbol.strip_prefix('_').filter(|name| has_underscore && !name.is_empty()).unwrap_or(symbol),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_from_clang_become_qualified_names() {
        for (symbol, name) in [
            ("??2@YAPEAX_K@Z", "operator new"),
            ("?anon@?A0x6F05DDB8@@YAHH@Z", "`anonymous namespace'::anon"),
            ("??R<lambda_0>@?0??use@@YAHPEAUS@a@@0@Z@QEBA?A?<auto>@@XZ", "`use'::`1'::<lambda_0>::operator()"),
            ("??0?$B@U?$B@H$02@a@@$0?BE@@a@@QEAA@XZ", "a::B<a::B<int,3>,-20>::B<a::B<int,3>,-20>"),
            ("??W?$B@U?$B@H$02@a@@$0?BE@@a@@QEAA_NH@Z", "a::B<a::B<int,3>,-20>::operator||"),
            ("??Z?$B@U?$B@H$02@a@@$0?BE@@a@@QEAAXH@Z", "a::B<a::B<int,3>,-20>::operator-="),
            ("??1?$B@PEBUS@a@@$02@a@@QEAA@XZ", "a::B<a::S const *,3>::~B<a::S const *,3>"),
            ("??$?0N@?$B@PEBUS@a@@$02@a@@QEAA@N@Z", "a::B<a::S const *,3>::B<a::S const *,3><double>"),
            ("??$pack@$$V@a@@YAXXZ", "a::pack<>"),
            ("??$pack@W4E@a@@_K_N@a@@YAXW4E@0@_K_N@Z", "a::pack<a::E,unsigned __int64,bool>"),
            ("??$t@P6AXAEAUS@a@@0ZZ@@YAXXZ", "t<void (__cdecl*)(a::S &,a::S &,...)>"),
            ("??$t@$$A6AHD@Z@@YAXXZ", "t<int __cdecl(char)>"),
            ("??$t@$$BY02H@@YAXXZ", "t<int [3]>"),
            ("?dtor$16@?0?main@4HA", "`main'::`1'::dtor$16"),
            ("??__Ecount@a@@YAXXZ", "`dynamic initializer for 'a::count''"),
            ("??BS@a@@QEBAHXZ", "a::S::operator int"),
            ("??$t@$$QEAUS@a@@@@YAXXZ", "t<a::S &&>"),
        ] {
            assert_eq!(undecorate(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn deep_multiplying_cut_or_rare_symbols_stay_as_they_are() {
        let deep = format!("?f@{}{}@YAXXZ", "?$a@V".repeat(20_000), "@@".repeat(20_000));
        let multiplying = format!("?f@{}H{}@@YAXXZ", "?$a@V".repeat(40) + "?$a@", "@@V1@V1@".repeat(40));
        for symbol in [&deep, &multiplying, "?", "?f@", "?f@7@@", "??0@@", "??\u{e9}"] {
            assert_eq!(undecorate(symbol), None);
        }
    }

    #[test]
    fn calling_conventions_leave_c_names() {
        let names = ["_f", "_f@8", "@f@8", "f@@16", "f", "_", "f@x"].map(|symbol| plain_c_name(symbol, true));
        assert_eq!((names, plain_c_name("_f", false)), (["f", "f", "f", "f", "f", "_", "f@x"], "_f"));
    }
}
