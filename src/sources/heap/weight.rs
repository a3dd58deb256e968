//! What one recorded block stands for.

/// Sums of weights count in units of 2^-16, so that taking a weight away undoes adding it, in any order.
const FRACTION_BITS: u32 = 16;

/// A number of objects and a number of bytes, each with a fraction.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockWeight {
    whole: [u64; 2],
    fraction: [u16; 2],
}

impl BlockWeight {
    /// A block that a Poisson sampler picked stands for 1/p blocks, where p was its chance.
    pub fn sampled(size: u64, interval: u64) -> Self {
        let chance = if interval == 0 { 1.0 } else { -(-(size.max(1) as f64) / interval as f64).exp_m1() };
        if chance >= 1.0 {
            return Self { whole: [1, size], fraction: [0; 2] };
        }
        Self::new(1.0 / chance, size as f64 / chance)
    }

    /// What is negative or not a number counts as 0.
    pub fn new(objects: f64, bytes: f64) -> Self {
        let units = [objects, bytes].map(|value| (value * f64::from(1u32 << FRACTION_BITS)).round() as u128);
        let whole = units.map(|units| (units >> FRACTION_BITS).try_into().unwrap_or(u64::MAX));
        Self { whole, fraction: units.map(|units| units as u16) }
    }

    /// Objects and bytes, in the units of a sum. 2^48 of the largest add up without overflow.
    #[inline]
    pub fn units(self) -> [u128; 2] {
        [0, 1].map(|column| u128::from(self.whole[column]) << FRACTION_BITS | u128::from(self.fraction[column]))
    }
}

/// The whole number nearest to a sum of [`BlockWeight::units`].
pub(super) fn round(units: u128) -> u128 {
    units.saturating_add(1 << (FRACTION_BITS - 1)) >> FRACTION_BITS
}
