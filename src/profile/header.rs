//! What a profile says about itself.

use crate::{Error, ErrorKind, Result};

const SAMPLE_COUNT: (&str, &str) = ("samples", "count");
const CPU_TIME: (&str, &str) = ("cpu", "nanoseconds");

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
    /// Set by Pyroscope's budget, for the OTLP writer. It is not stored.
    pub is_for_pyroscope: bool,
}

impl Header {
    /// `[samples/count, cpu/nanoseconds]`
    pub fn type_list(&self) -> String {
        let types: Vec<_> = self.sample_types.iter().map(|column| format!("{}/{}", column.name, column.unit)).collect();
        format!("[{}]", types.join(", "))
    }

    /// The column `samples/count`, if the period is CPU time. Backends show its values times the period as CPU time.
    pub fn counts_column(&self) -> Option<usize> {
        self.period_type.as_ref().filter(|own| own.pair() == CPU_TIME)?;
        self.sample_types.iter().position(|own| own.pair() == SAMPLE_COUNT)
    }

    /// The column `cpu/nanoseconds`.
    pub fn cpu_column(&self) -> Option<usize> {
        self.sample_types.iter().position(|own| own.pair() == CPU_TIME)
    }

    /// Makes the period "1 sample", for counts that no one period turns into CPU time.
    pub fn set_period_to_one_sample(&mut self) {
        (self.period_type, self.period) = (Some(SAMPLE_COUNT.into()), 1);
    }

    /// Whether the counts times the period are the only record of CPU time.
    pub fn has_cpu_time_only_as_counts(&self) -> bool {
        self.counts_column().is_some() && self.cpu_column().is_none()
    }

    pub fn end_nanos(&self) -> i64 {
        self.time_nanos.saturating_add(self.duration_nanos)
    }

    pub fn set_default_sample_type(&mut self, name: &str) -> Result<()> {
        if !self.sample_types.iter().any(|column| column.name == name) {
            return Err(Error::invalid(format!("\"{name}\" is none of the sample types {}", self.type_list())));
        }
        name.clone_into(&mut self.default_sample_type);
        Ok(())
    }

    /// A default sample type that is not among them is forgotten.
    pub fn set_sample_types(&mut self, types: Vec<ValueType>) {
        let has_default = |types: &[ValueType]| types.iter().any(|own| own.name == self.default_sample_type);
        if has_default(&self.sample_types) && !has_default(&types) {
            self.default_sample_type.clear();
        }
        self.sample_types = types;
    }

    /// The sample types that a sum of the two has. Theirs must be equal, with one exception. A heap dump from before
    /// the program's first `free` has no `alloc_` columns, and its others may lack their `inuse_`.
    pub fn shared_types(&self, other: &Self) -> Result<SharedTypes> {
        let all = || (0..self.sample_types.len()).collect();
        if self.sample_types == other.sample_types {
            return Ok(SharedTypes { types: self.sample_types.clone(), own_columns: all(), other_columns: all() });
        }
        let [own_columns, other_columns] = [self, other].map(|header| {
            let columns = 0..header.sample_types.len();
            columns.filter(|&column| !header.sample_types[column].name.starts_with("alloc_")).collect::<Vec<_>>()
        });
        let types = own_columns.iter().zip(&other_columns).map(|(&own, &theirs)| {
            let (own, theirs) = (&self.sample_types[own], &other.sample_types[theirs]);
            let names = |full: &ValueType, short: &ValueType| {
                let stem = full.name.strip_prefix("inuse_");
                full.unit == short.unit && stem.is_some_and(|stem| stem == short.name || full.name == short.name)
            };
            [(own, theirs), (theirs, own)]
                .into_iter()
                .find(|(full, short)| names(full, short))
                .map(|pair| pair.0.clone())
        });
        match types.collect::<Option<Vec<_>>>() {
            Some(types) if !types.is_empty() && own_columns.len() == other_columns.len() => {
                Ok(SharedTypes { types, own_columns, other_columns })
            }
            _ => Err(self.mismatch(other)),
        }
    }

    fn mismatch(&self, other: &Self) -> Error {
        Error::new(
            ErrorKind::Mismatch,
            format!("the sample types differ: {} and {}", self.type_list(), other.type_list()),
        )
    }

    /// [`absorb`](Self::absorb), if the sample types are equal.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.sample_types != other.sample_types {
            return Err(self.mismatch(other));
        }
        self.absorb(other);
        Ok(())
    }

    /// As pprof merges: the earliest time, the summed duration and the largest period. Comments may then repeat.
    pub fn absorb(&mut self, other: &Self) {
        if self.time_nanos == 0 || other.time_nanos != 0 && other.time_nanos < self.time_nanos {
            self.time_nanos = other.time_nanos;
        }
        self.duration_nanos = self.duration_nanos.saturating_add(other.duration_nanos);
        let has_other_rate = (&self.period_type, self.period) != (&other.period_type, other.period) && other.period > 0;
        if has_other_rate && self.period > 0 && self.has_cpu_time_only_as_counts() {
            self.set_period_to_one_sample();
        } else if self.period_type.is_none() || self.period_type == other.period_type && self.period < other.period {
            (self.period_type, self.period) = (other.period_type.clone(), other.period);
        }
        self.comments.extend_from_slice(&other.comments);
        if self.default_sample_type.is_empty()
            && self.sample_types.iter().any(|own| own.name == other.default_sample_type)
        {
            self.default_sample_type.clone_from(&other.default_sample_type);
        }
        if self.doc_url.is_empty() {
            self.doc_url.clone_from(&other.doc_url);
        }
    }
}

/// The sample types that two profiles share, and where each has them.
pub(crate) struct SharedTypes {
    pub types: Vec<ValueType>,
    pub own_columns: Vec<usize>,
    pub other_columns: Vec<usize>,
}
