//! What the flight recorder's files use from the rest of the library.

pub mod sync {
    pub use loom::sync::Mutex;
    pub use loom::sync::atomic::{Ordering, fence};
    use std::cell::Cell;

    /// Loom's, but a relaxed store of the value that is there already is left out. No reader can tell, and loom would
    /// try each load both with and without it.
    pub struct AtomicU64 {
        word: loom::sync::atomic::AtomicU64,
        /// The value, if the last change was a store.
        stored: Cell<Option<u64>>,
    }

    impl AtomicU64 {
        pub fn new(value: u64) -> Self {
            Self { word: value.into(), stored: Some(value).into() }
        }

        pub fn load(&self, order: Ordering) -> u64 {
            self.word.load(order)
        }

        pub fn store(&self, value: u64, order: Ordering) {
            if order != Ordering::Relaxed || self.stored.get() != Some(value) {
                self.word.store(value, order);
                self.stored.set(Some(value));
            }
        }
    }

    /// For the read-modify-write operations.
    impl std::ops::Deref for AtomicU64 {
        type Target = loom::sync::atomic::AtomicU64;

        fn deref(&self) -> &Self::Target {
            self.stored.set(None);
            &self.word
        }
    }

    pub const MODEL_CHECKING: bool = true;

    pub fn allocate(len: usize) -> Option<Box<[AtomicU64]>> {
        Some((0..len).map(|_| AtomicU64::new(0)).collect())
    }
}

pub mod util {
    pub fn lock<T>(mutex: &super::sync::Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

pub mod names {
    #[derive(Default)]
    pub struct FunctionNames {}

    impl FunctionNames {
        pub fn copy(&self) -> foldhash::HashMap<u64, std::sync::Arc<str>> {
            Default::default()
        }
    }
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
pub struct AddressSpace;

impl AddressSpace {
    pub fn epoch(&self) -> Epoch {
        unreachable!()
    }

    pub fn pin(&self, _: Epoch) -> space::Pin {
        unreachable!()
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
