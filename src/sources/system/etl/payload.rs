//! The fields of the events that a profile needs, as TraceEvent's parsers have them.
//!
//! Later versions of an event add fields at its end, except where a version is tested here.

use super::record::{EtwRecord, EventId, Guid, guid};
use crate::files::id::pe;
use crate::util::fields::Fields;
use std::ops::Range;

/// Merging a trace adds these events, with what it reads from each image's file.
const IMAGE_ID: Guid = guid(0xb3e6_75d7, 0x2554, 0x4f18, 0x830b_2762_7325_60de);
const CLR: Guid = guid(0xe13c_0d23, 0xccbc, 0x4e12, 0x931b_d9cc_2eee_27e4);
const CLR_RUNDOWN: Guid = guid(0xa669_021c, 0xc450, 0x4609, 0xa035_5af5_9af4_df18);

const SAMPLE_IN_DPC: u8 = 1;
const SAMPLE_IN_ISR: u8 = 2;
/// A method is dynamic, compiled at run time, or a stub. Any other is in an image.
const METHOD_GENERATED: u32 = 0x01 | 0x08 | 0x10;

/// The source of the samples that the timer takes. The others are hardware counters.
pub(super) const TIMER: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Start,
    End,
    /// It is there, since some earlier time.
    Rundown,
}

#[derive(Clone, Copy)]
enum PayloadLayout {
    Process(Phase),
    Thread(Phase),
    ThreadName,
    Image(Phase),
    ImageKey,
    ImagePdb,
    Sample,
    CounterSample,
    Interval(Phase),
    Stack,
    KeyUse { kernel: bool },
    KeyDefinition,
    Method(Phase),
}

#[inline]
fn layout_of(id: EventId) -> Option<PayloadLayout> {
    use {EventId::*, Phase::*};
    Some(match id {
        Kernel(0x0301) => PayloadLayout::Process(Start),
        Kernel(0x0302) => PayloadLayout::Process(End),
        Kernel(0x0303 | 0x0304) => PayloadLayout::Process(Rundown),
        Kernel(0x0501) => PayloadLayout::Thread(Start),
        Kernel(0x0502) => PayloadLayout::Thread(End),
        Kernel(0x0503 | 0x0504) => PayloadLayout::Thread(Rundown),
        Kernel(0x0548) => PayloadLayout::ThreadName,
        // A load is logged in the group of processes.
        Kernel(0x030a | 0x140a) => PayloadLayout::Image(Start),
        Kernel(0x1402) => PayloadLayout::Image(End),
        Kernel(0x1403 | 0x1404) => PayloadLayout::Image(Rundown),
        Classic(IMAGE_ID, 0x00) => PayloadLayout::ImageKey,
        Classic(IMAGE_ID, 0x24) => PayloadLayout::ImagePdb,
        Kernel(0x0f2e) => PayloadLayout::Sample,
        Kernel(0x0f2f) => PayloadLayout::CounterSample,
        // SetInterval, CollectionStart and CollectionEnd.
        Kernel(0x0f48) => PayloadLayout::Interval(Start),
        Kernel(0x0f49) => PayloadLayout::Interval(Rundown),
        Kernel(0x0f4a) => PayloadLayout::Interval(End),
        Kernel(0x1820) => PayloadLayout::Stack,
        Kernel(0x1823 | 0x1824) => PayloadLayout::KeyDefinition,
        Kernel(0x1825) => PayloadLayout::KeyUse { kernel: true },
        Kernel(0x1826) => PayloadLayout::KeyUse { kernel: false },
        // MethodLoadVerbose, MethodUnloadVerbose, and the verbose rundowns of both providers.
        Manifest(CLR, 143) => PayloadLayout::Method(Start),
        Manifest(CLR, 144) => PayloadLayout::Method(End),
        Manifest(CLR, 139 | 140) | Manifest(CLR_RUNDOWN, 143 | 144) => PayloadLayout::Method(Rundown),
        _ => return None,
    })
}

#[inline]
pub(super) fn is_wanted(id: EventId) -> bool {
    layout_of(id).is_some()
}

pub(super) enum Payload<'a> {
    /// The name is in the system's code page.
    Process {
        phase: Phase,
        pid: u32,
        name: &'a [u8],
    },
    Thread {
        phase: Phase,
        pid: u32,
        tid: u32,
        name: Utf16<'a>,
    },
    /// The thread has this name from now on.
    ThreadName {
        pid: u32,
        tid: u32,
        name: Utf16<'a>,
    },
    /// A time stamp of 0 is unknown.
    Image {
        phase: Phase,
        pid: u32,
        range: Range<u64>,
        time_stamp: u32,
        path: Utf16<'a>,
    },
    ImageKey {
        pid: u32,
        base: u64,
        key: (u32, u32),
    },
    ImagePdb {
        pid: u32,
        base: u64,
        build_id: String,
        path: &'a [u8],
    },
    Sample {
        source: u32,
        tid: u32,
        ip: u64,
        count: u16,
        interrupt: Option<&'static str>,
    },
    /// What a sample of `source` stood for until now, and stands for from now on.
    Interval {
        source: u32,
        before: u32,
        after: u32,
        name: Utf16<'a>,
    },
    Stack {
        of: StackOwner,
        pcs: Pointers<'a>,
    },
    KeyUse {
        of: StackOwner,
        kernel: bool,
        key: u64,
    },
    KeyDefinition {
        key: u64,
        pcs: Pointers<'a>,
    },
    Method(Method<'a>),
}

/// The event that a stack belongs to.
pub(super) struct StackOwner {
    pub ticks: u64,
    pub pid: u32,
    pub tid: u32,
}

pub(super) struct Method<'a> {
    pub phase: Phase,
    pub pid: u32,
    pub range: Range<u64>,
    pub generated: bool,
    pub class: Utf16<'a>,
    pub name: Utf16<'a>,
}

impl<'a> Payload<'a> {
    /// `None` if the record is not wanted, or is too short.
    #[inline]
    pub fn parse(record: EtwRecord<'a>) -> Option<Self> {
        let (bytes, word) = (record.payload()?, record.pointer_len);
        let pointer = |at| if word == 8 { bytes.u64_at(at) } else { bytes.u32_at(at).map(u64::from) };
        let pointers = |at| Some(Pointers { bytes: bytes.get(at..)?, len: word });
        let text = |at| Utf16::until_nul(bytes.get(at..).unwrap_or_default());
        let owner = || Some(StackOwner { ticks: bytes.u64_at(0)?, pid: bytes.u32_at(8)?, tid: bytes.u32_at(12)? });
        Some(match layout_of(record.id())? {
            PayloadLayout::Process(phase) => {
                Self::Process { phase, pid: bytes.u32_at(word)?, name: process_name(record, bytes).unwrap_or_default() }
            }
            PayloadLayout::Thread(phase) => {
                let name = if record.kernel_version() >= 3 { text(7 * word + 16) } else { Utf16::default() };
                Self::Thread { phase, pid: bytes.u32_at(0)?, tid: bytes.u32_at(4)?, name }
            }
            PayloadLayout::ThreadName => {
                Self::ThreadName { pid: bytes.u32_at(0)?, tid: bytes.u32_at(4)?, name: text(8) }
            }
            PayloadLayout::Image(phase) => {
                let (base, pid) = (pointer(0)?, bytes.u32_at(2 * word)?);
                let (time_stamp, path) = match record.kernel_version() {
                    ..2 => (0, text(2 * word + 4)),
                    _ => (bytes.u32_at(2 * word + 8)?, text(3 * word + 32)),
                };
                Self::Image { phase, pid, range: base..base.saturating_add(pointer(word)?), time_stamp, path }
            }
            // These two have a pid in their payloads too, which some tools leave 0.
            PayloadLayout::ImageKey => {
                let key = (bytes.u32_at(2 * word + 4)?, bytes.u32_at(word)?);
                Self::ImageKey { pid: record.pid(), base: pointer(0)?, key }
            }
            PayloadLayout::ImagePdb => {
                let build_id = pe::build_id(bytes.get(word + 4..)?, bytes.u32_at(word + 20)?)?;
                Self::ImagePdb { pid: record.pid(), base: pointer(0)?, build_id, path: bytes.text_at(word + 24)? }
            }
            PayloadLayout::Sample => {
                let interrupt = match *bytes.get(word + 6)? {
                    flags if flags & SAMPLE_IN_ISR != 0 => Some("isr"),
                    flags if flags & SAMPLE_IN_DPC != 0 => Some("dpc"),
                    _ => None,
                };
                let count = bytes.u16_at(word + 4)?.max(1);
                Self::Sample { source: TIMER, tid: bytes.u32_at(word)?, ip: pointer(0)?, count, interrupt }
            }
            PayloadLayout::CounterSample => {
                let source = bytes.u16_at(word + 4)?.into();
                Self::Sample { source, tid: bytes.u32_at(word)?, ip: pointer(0)?, count: 1, interrupt: None }
            }
            PayloadLayout::Interval(phase) => {
                let (new, old) = (bytes.u32_at(4)?, bytes.u32_at(8)?);
                let (before, after) = match phase {
                    Phase::Start => (old, new),
                    Phase::Rundown => (new, new),
                    Phase::End => (old, old),
                };
                Self::Interval { source: bytes.u32_at(0)?, before, after, name: text(12) }
            }
            PayloadLayout::Stack => Self::Stack { of: owner()?, pcs: pointers(16)? },
            PayloadLayout::KeyUse { kernel } => Self::KeyUse { of: owner()?, kernel, key: pointer(16)? },
            PayloadLayout::KeyDefinition => Self::KeyDefinition { key: pointer(0)?, pcs: pointers(word)? },
            PayloadLayout::Method(phase) => {
                let (start, class) = (bytes.u64_at(16)?, text(36));
                let range = start..start.saturating_add(bytes.u32_at(24)?.into());
                let generated = bytes.u32_at(32)? & METHOD_GENERATED != 0;
                let name = text(36 + 2 * class.0.len() + 2);
                Self::Method(Method { phase, pid: record.pid(), range, generated, class, name })
            }
        })
    }
}

/// The name comes after the user's security id, which is a 0, or two pointers and an id of its own length.
fn process_name<'a>(record: EtwRecord<'_>, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let word = record.pointer_len;
    let user = match record.kernel_version() {
        ..3 => word + 16,
        3 => 2 * word + 16,
        _ => 2 * word + 20,
    };
    let id = user + 2 * word;
    bytes.text_at(if bytes.u32_at(user)? == 0 { user + 4 } else { id + 8 + 4 * usize::from(*bytes.get(id + 1)?) })
}

/// Text that is decoded only if it is needed.
#[derive(Clone, Copy, Default)]
pub(super) struct Utf16<'a>(&'a [[u8; 2]]);

impl<'a> Utf16<'a> {
    fn until_nul(bytes: &'a [u8]) -> Self {
        Self(bytes.as_chunks().0.split(|unit| *unit == [0; 2]).next().unwrap_or_default())
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn decode(self) -> String {
        String::from_utf16_lossy(&Vec::from_iter(self.0.iter().copied().map(u16::from_le_bytes)))
    }
}

/// Addresses of `len` bytes each.
pub(super) struct Pointers<'a> {
    bytes: &'a [u8],
    len: usize,
}

impl Pointers<'_> {
    #[inline]
    pub fn widen<'b>(&self, out: &'b mut Vec<u64>) -> &'b [u64] {
        out.clear();
        match self.len {
            8 => out.extend(self.bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)),
            _ => out.extend(self.bytes.as_chunks().0.iter().map(|&pointer| u64::from(u32::from_le_bytes(pointer)))),
        }
        out
    }
}
