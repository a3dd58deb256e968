//! The operators that can be a function's name.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arity {
    One,
    Two,
    /// Expressions with it have a rule of their own.
    Special,
}

/// The symbol for a code.
pub(super) fn find(code: &str) -> Option<(&'static str, Arity)> {
    use Arity::{One, Special, Two};
    Some(match code {
        "nw" => ("new", Special),
        "na" => ("new[]", Special),
        "dl" => ("delete", Special),
        "da" => ("delete[]", Special),
        "aw" => ("co_await", Special),
        "cl" => ("()", Special),
        "ix" => ("[]", Special),
        "pt" => ("->", Special),
        "qu" => ("?", Special),
        "pp" => ("++", Special),
        "mm" => ("--", Special),
        "ps" => ("+", One),
        "ng" => ("-", One),
        "ad" => ("&", One),
        "de" => ("*", One),
        "co" => ("~", One),
        "nt" => ("!", One),
        "pl" => ("+", Two),
        "mi" => ("-", Two),
        "ml" => ("*", Two),
        "dv" => ("/", Two),
        "rm" => ("%", Two),
        "an" => ("&", Two),
        "or" => ("|", Two),
        "eo" => ("^", Two),
        "ls" => ("<<", Two),
        "rs" => (">>", Two),
        "aS" => ("=", Two),
        "pL" => ("+=", Two),
        "mI" => ("-=", Two),
        "mL" => ("*=", Two),
        "dV" => ("/=", Two),
        "rM" => ("%=", Two),
        "aN" => ("&=", Two),
        "oR" => ("|=", Two),
        "eO" => ("^=", Two),
        "lS" => ("<<=", Two),
        "rS" => (">>=", Two),
        "eq" => ("==", Two),
        "ne" => ("!=", Two),
        "lt" => ("<", Two),
        "gt" => (">", Two),
        "le" => ("<=", Two),
        "ge" => (">=", Two),
        "ss" => ("<=>", Two),
        "aa" => ("&&", Two),
        "oo" => ("||", Two),
        "cm" => (",", Two),
        "pm" => ("->*", Two),
        "ds" => (".*", Two),
        _ => return None,
    })
}
