//! What the programs of this package share.

#[path = "../../measure/mod.rs"]
pub mod measure;

/// The hosts that the samplers are measured in.
pub mod sampler {
    #[cfg(feature = "cpu")]
    pub mod cpu;
    #[cfg(feature = "heap")]
    pub mod heap;
}
