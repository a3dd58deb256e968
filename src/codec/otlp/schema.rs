//! The messages of `proto/otlp_1_10.proto`, and the numbers of the fields that are written or walked without prost.

#[allow(dead_code, clippy::all, reason = "generated")]
pub(super) mod proto {
    include!(concat!(env!("OUT_DIR"), "/otlp_1_10.rs"));
}

pub(super) mod data {
    pub const RESOURCE_PROFILES: u8 = 1;
    pub const DICTIONARY: u8 = 2;
}

pub(super) mod table {
    pub const MAPPING: u8 = 1;
    pub const LOCATION: u8 = 2;
    pub const FUNCTION: u8 = 3;
    pub const LINK: u8 = 4;
    pub const STRING: u8 = 5;
    pub const ATTRIBUTE: u8 = 6;
    pub const STACK: u8 = 7;
}

pub(super) mod resource_profiles {
    pub const RESOURCE: u8 = 1;
    pub const SCOPE_PROFILES: u8 = 2;
}

pub(super) mod resource {
    pub const ATTRIBUTE: u8 = 1;
}

pub(super) mod scope_profiles {
    pub const SCOPE: u8 = 1;
    pub const PROFILE: u8 = 2;
}

pub(super) mod scope {
    pub const NAME: u8 = 1;
    pub const VERSION: u8 = 2;
    pub const ATTRIBUTE: u8 = 3;
}

pub(super) mod profile {
    pub const SAMPLE_TYPE: u8 = 1;
    pub const SAMPLE: u8 = 2;
    pub const TIME: u8 = 3;
    pub const DURATION: u8 = 4;
    pub const PERIOD_TYPE: u8 = 5;
    pub const PERIOD: u8 = 6;
    pub const ORIGINAL_PAYLOAD: u8 = 10;
    pub const ATTRIBUTES: u8 = 11;
}

pub(super) mod sample {
    pub const STACK: u8 = 1;
    pub const ATTRIBUTES: u8 = 2;
    pub const LINK: u8 = 3;
    pub const VALUES: u8 = 4;
    pub const TIMES: u8 = 5;
}

pub(super) mod stack {
    pub const LOCATIONS: u8 = 1;
}

pub(super) mod location {
    pub const LINE: u8 = 3;
    pub const ATTRIBUTES: u8 = 4;
}

pub(super) mod mapping {
    pub const ATTRIBUTES: u8 = 5;
}

pub(super) mod link {
    pub const TRACE_ID: u8 = 1;
    pub const SPAN_ID: u8 = 2;
}

/// Of `KeyValue` and of `KeyValueAndUnit`.
pub(super) mod attribute {
    pub const KEY: u8 = 1;
    pub const VALUE: u8 = 2;
    pub const UNIT: u8 = 3;
}

pub(super) mod value {
    pub const TEXT: u8 = 1;
    pub const FLAG: u8 = 2;
    pub const NUMBER: u8 = 3;
    pub const ARRAY: u8 = 5;
    /// In `ArrayValue`.
    pub const ELEMENT: u8 = 1;
}
