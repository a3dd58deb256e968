//! What the flight recorder's files use from the rest of the library.

pub mod sync {
    pub use loom::sync::Mutex;
    pub use loom::sync::atomic::{AtomicU64, Ordering, fence};

    pub const TINY: bool = true;

    pub fn allocate(len: usize) -> Option<Box<[AtomicU64]>> {
        Some((0..len).map(|_| AtomicU64::new(0)).collect())
    }
}

pub fn lock<T>(mutex: &sync::Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub mod clock {
    pub struct Clock;

    impl Clock {
        pub fn new() -> Self {
            Self
        }

        pub fn now(&self) -> u64 {
            unreachable!("the models' events bring their times")
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub fn invalid(message: &str) -> Self {
        Self(message.into())
    }

    pub fn limit(message: String) -> Self {
        Self(message)
    }
}

/// The models have none.
#[derive(Clone, Debug)]
pub enum AddressSpace {}

impl AddressSpace {
    pub fn epoch(&self) -> Epoch {
        match *self {}
    }

    pub fn pin(&self, _: Epoch) -> space::Pin {
        match *self {}
    }
}

pub mod space {
    pub struct Pin;
}

pub struct Epoch(u64);

impl Epoch {
    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}
