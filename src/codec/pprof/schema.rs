//! The messages of `proto/profile.proto`, and the numbers of the fields that are written or walked without prost.

#[allow(dead_code, clippy::all, reason = "generated")]
pub(super) mod proto {
    include!(concat!(env!("OUT_DIR"), "/perftools.profiles.rs"));
}

/// The numbers of `Profile`'s repeated fields. Their entries are encoded and decoded one at a time, through one
/// reused message, so that a profile never exists as a tree of small allocations.
pub(super) mod field {
    pub const SAMPLE: u8 = 2;
    pub const MAPPING: u8 = 3;
    pub const LOCATION: u8 = 4;
    pub const FUNCTION: u8 = 5;
    pub const STRING: u8 = 6;

    pub mod sample {
        pub const LOCATION_ID: u8 = 1;
        pub const VALUE: u8 = 2;
        pub const LABEL: u8 = 3;
    }

    pub mod location {
        pub const LINE: u8 = 4;
        pub const IS_FOLDED: u8 = 5;
    }
}
