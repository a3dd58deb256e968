//! What a profile says about itself.

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueType {
    pub name: String,
    pub unit: String,
}

impl ValueType {
    pub fn pair(&self) -> (&str, &str) {
        (&self.name, &self.unit)
    }
}

impl From<(&str, &str)> for ValueType {
    fn from((name, unit): (&str, &str)) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    pub sample_types: Vec<ValueType>,
    pub period_type: Option<ValueType>,
    pub period: i64,
    /// 0 if unknown.
    pub time_nanos: i64,
    pub duration_nanos: i64,
    pub comments: Vec<String>,
    pub default_sample_type: String,
    pub drop_frames: String,
    pub keep_frames: String,
    pub doc_url: String,
}

impl Header {
    /// `[samples/count, cpu/nanoseconds]`
    pub fn type_list(&self) -> String {
        let types: Vec<_> = self.sample_types.iter().map(|column| format!("{}/{}", column.name, column.unit)).collect();
        format!("[{}]", types.join(", "))
    }

    pub fn end_nanos(&self) -> i64 {
        self.time_nanos.saturating_add(self.duration_nanos)
    }

    pub fn check_same_types(&self, other: &Self) -> Result<()> {
        if self.sample_types != other.sample_types {
            let message = format!("the sample types differ: {} and {}", self.type_list(), other.type_list());
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(())
    }

    /// As pprof merges: the earliest time, the summed duration and the largest period. Comments may repeat: to look
    /// for that in each of many merges would take quadratic time.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.check_same_types(other)?;
        if self.time_nanos == 0 || other.time_nanos != 0 && other.time_nanos < self.time_nanos {
            self.time_nanos = other.time_nanos;
        }
        self.duration_nanos = self.duration_nanos.saturating_add(other.duration_nanos);
        if self.period_type.is_none() || self.period_type == other.period_type && self.period < other.period {
            (self.period_type, self.period) = (other.period_type.clone(), other.period);
        }
        self.comments.extend_from_slice(&other.comments);
        for (own, other) in
            [(&mut self.default_sample_type, &other.default_sample_type), (&mut self.doc_url, &other.doc_url)]
        {
            if own.is_empty() {
                own.clone_from(other);
            }
        }
        Ok(())
    }
}
