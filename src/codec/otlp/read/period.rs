//! Our profile has one period, and each of OTLP's has its own. This chooses among those.

use crate::profile::{Header, ValueType};

#[derive(Default)]
pub(super) struct PeriodChoice {
    period_type: Option<ValueType>,
    period: i64,
    /// What a count of samples was first said to be worth: so many nanoseconds of CPU time, or 0 for just "1 sample".
    first_rate: Option<i64>,
    has_other_rates: bool,
}

impl PeriodChoice {
    /// The first of the periods that say the most is kept. Off-CPU profiles have an empty one, and a column of counts
    /// may have "1 sample".
    pub fn offer(&mut self, period_type: Option<(&str, &str)>, period: i64) {
        let is_one_sample = |own: Option<(&str, &str)>, period: i64| own == Some(("samples", "count")) && period == 1;
        let merit = |own: Option<(&str, &str)>, period: i64| {
            let is_named = own.is_some_and(|(name, _)| !name.is_empty());
            (is_named && !is_one_sample(own, period), is_named, period != 0, own.is_some())
        };
        let cpu_rate = Some(period).filter(|_| period_type == Some(("cpu", "nanoseconds")) && period > 0);
        if let Some(rate) = cpu_rate.or(is_one_sample(period_type, period).then_some(0)) {
            self.has_other_rates |= *self.first_rate.get_or_insert(rate) != rate;
        }
        if merit(period_type, period) > merit(self.period_type.as_ref().map(ValueType::pair), self.period) {
            (self.period_type, self.period) = (period_type.map(ValueType::from), period);
        }
    }

    /// `header` has all the sample types by now.
    pub fn apply(self, header: &mut Header) {
        (header.period_type, header.period) = (self.period_type, self.period);
        if self.has_other_rates && header.has_cpu_time_only_as_counts() {
            header.set_period_to_one_sample();
        }
    }
}
