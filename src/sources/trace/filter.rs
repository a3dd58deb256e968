//! A filter over a run of open calls, so that an exit that matches none of them need not visit each.

pub(super) const FILTER_WORDS: usize = 8;

/// It may claim a call that was not added, but never denies one that was.
#[derive(Clone, Copy)]
pub(super) struct CallFilter {
    /// A Bloom filter of the functions. It is enough for a recursion, which has few.
    filter: [u64; 4],
    /// The lowest and the highest function.
    functions: [u64; 2],
    /// The lowest and the highest token. If tokens are stack pointers, that of a call which has ended is outside.
    tokens: [u64; 2],
}

impl CallFilter {
    pub const EMPTY: Self = Self { filter: [0; 4], functions: [u64::MAX, 0], tokens: [u64::MAX, 0] };

    /// The token 0 stands for any.
    pub fn of(function: u64, token: u64) -> Self {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = function.wrapping_mul(ODD);
        let hash = (mixed ^ mixed >> 32).wrapping_mul(ODD);
        let filter = std::array::from_fn(|word| 1 << (hash >> (58 - 6 * word) & 63));
        Self { filter, functions: [function; 2], tokens: if token == 0 { [0, u64::MAX] } else { [token; 2] } }
    }

    pub fn union(self, other: Self) -> Self {
        let both = |a: [u64; 2], b: [u64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        Self {
            filter: std::array::from_fn(|word| self.filter[word] | other.filter[word]),
            functions: both(self.functions, other.functions),
            tokens: both(self.tokens, other.tokens),
        }
    }

    /// Whether a call of one may match a call of the other.
    pub fn may_match(self, other: Self) -> bool {
        let overlap = |a: [u64; 2], b: [u64; 2]| a[0] <= b[1] && b[0] <= a[1];
        overlap(self.functions, other.functions)
            && overlap(self.tokens, other.tokens)
            && self.filter.iter().zip(other.filter).all(|(a, b)| a & b != 0)
    }

    pub fn to_words(self) -> [u64; FILTER_WORDS] {
        let Self { filter: [a, b, c, d], functions: [e, f], tokens: [g, h] } = self;
        [a, b, c, d, e, f, g, h]
    }

    pub fn from_words([a, b, c, d, e, f, g, h]: [u64; FILTER_WORDS]) -> Self {
        Self { filter: [a, b, c, d], functions: [e, f], tokens: [g, h] }
    }
}
