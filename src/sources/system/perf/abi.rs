//! The numbers of `linux/perf_event.h`, and of the records that perf adds.

/// The types of record.
pub(super) mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;

    /// From here on, records are perf's own and not the kernel's.
    pub const FIRST_OF_PERF: u32 = 64;
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// The flags in a record's head. What a bit means depends on the record's type.
pub(super) mod misc {
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const COMM_EXEC: u16 = 1 << 13;
    /// perf made the record up, for a thread that was running already.
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// A BPF filter dropped the samples, as it was asked to.
    pub const LOST_TO_FILTER: u16 = 1 << 15;
}

/// The fields that an event's samples can have.
pub(super) mod has {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// An event's flags, as a little-endian machine numbers them.
pub(super) mod flag {
    pub const INHERIT: u64 = 1 << 1;
    pub const FREQUENCY: u64 = 1 << 10;
    pub const PRECISE: u64 = 0b11 << 15;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
    pub const USE_CLOCK: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
}

/// The entries of a call chain that are no addresses, but say whose the next ones are.
pub(super) mod context {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// The user part comes in a record of its own. The next entry is that record's cookie.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    pub const LOWEST: u64 = -4095i64 as u64;
}

/// The sections of the header.
pub(super) mod feature {
    pub const BUILD_ID: u32 = 2;
    pub const HOSTNAME: u32 = 3;
    pub const OS_RELEASE: u32 = 4;
    pub const ARCH: u32 = 6;
    pub const EVENT_DESC: u32 = 12;
    pub const DIR_FORMAT: u32 = 24;
    pub const CLOCK_DATA: u32 = 29;
}

/// Whose code a record is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CpuMode {
    Kernel,
    User,
    /// A virtual machine's or a hypervisor's.
    Foreign,
}

impl CpuMode {
    #[inline]
    pub fn of(misc: u16) -> Self {
        match misc & 0b111 {
            1 => Self::Kernel,
            // 0 is "unknown".
            0 | 2 => Self::User,
            _ => Self::Foreign,
        }
    }
}
