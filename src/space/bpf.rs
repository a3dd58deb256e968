//! Where the code of the loaded BPF programs is. kallsyms has their names, but only `bpf(2)` has their sizes.

use std::ops::Range;

/// A function of a BPF program. The id tells the program from a later one at its address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct BpfFunction {
    pub program_id: u32,
    pub range: Range<u64>,
}

/// Empty without `CAP_SYS_ADMIN`.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(super) fn loaded_functions() -> Vec<BpfFunction> {
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    const PROG_GET_NEXT_ID: libc::c_int = 11;
    const PROG_GET_FD_BY_ID: libc::c_int = 13;
    const OBJ_GET_INFO_BY_FD: libc::c_int = 15;
    /// The verifier's limit for one program.
    const MAX_FUNCTIONS: usize = 256;

    /// The parts of `union bpf_attr` for the first two commands, and for the third.
    #[repr(C)]
    struct ById {
        id: u32,
        next_id: u32,
    }
    #[repr(C)]
    struct InfoRequest {
        descriptor: u32,
        len: u32,
        info: u64,
    }
    /// The start of `struct bpf_prog_info`.
    #[repr(C)]
    #[derive(Default)]
    struct ProgramInfo {
        unused: [u64; 13],
        address_count: u32,
        length_count: u32,
        addresses: u64,
        lengths: u64,
    }

    /// `attributes` must be those of the command, and any addresses in them must be of writable buffers.
    unsafe fn bpf<T>(command: libc::c_int, attributes: &mut T) -> Option<libc::c_int> {
        // SAFETY: the caller vouches for the attributes, and the kernel takes their missing rest as zeros.
        let result = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_mut(attributes), size_of::<T>()) };
        result.try_into().ok().filter(|&result| result >= 0)
    }

    let (mut functions, mut cursor) = (Vec::new(), ById { id: 0, next_id: 0 });
    let (mut addresses, mut lengths) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    // SAFETY: each call has its command's attributes, the buffers are as long as is said, and the descriptor is new.
    unsafe {
        while bpf(PROG_GET_NEXT_ID, &mut cursor).is_some() {
            let program_id = cursor.next_id;
            cursor = ById { id: program_id, next_id: 0 };
            let Some(program) = bpf(PROG_GET_FD_BY_ID, &mut cursor).map(|number| OwnedFd::from_raw_fd(number)) else {
                continue;
            };
            let mut info = ProgramInfo {
                address_count: MAX_FUNCTIONS as u32,
                length_count: MAX_FUNCTIONS as u32,
                addresses: addresses.as_mut_ptr() as u64,
                lengths: lengths.as_mut_ptr() as u64,
                ..ProgramInfo::default()
            };
            let (descriptor, len) = (program.as_raw_fd() as u32, size_of::<ProgramInfo>() as u32);
            let mut request = InfoRequest { descriptor, len, info: (&raw mut info) as u64 };
            // The kernel clears the pointer if it hides the addresses.
            if bpf(OBJ_GET_INFO_BY_FD, &mut request).is_some() && info.addresses != 0 {
                let pairs = addresses.iter().zip(&lengths).take(info.address_count.min(info.length_count) as usize);
                let ranges = pairs.map(|(&start, &len)| start..start.saturating_add(len.into()));
                functions.extend(ranges.map(|range| BpfFunction { program_id, range }));
            }
        }
    }
    functions
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub(super) fn loaded_functions() -> Vec<BpfFunction> {
    Vec::new()
}
