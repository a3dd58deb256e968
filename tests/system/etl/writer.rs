//! Writes small `.etl` files, from the layouts in Microsoft's headers. Times are microseconds from the trace's start.
#![allow(dead_code, reason = "the benchmark and the download tests use a part")]

use std::collections::BTreeMap;

/// 2020-09-13 12:26:40 UTC.
pub const START_SECONDS: u64 = 1_600_000_000;
const START_FILETIME: u64 = (START_SECONDS + 11_644_473_600) * 10_000_000;
const BUFFER_HEADER_LEN: usize = 72;

const IMAGE_ID: &str = "b3e675d7-2554-4f18-830b-2762732560de";
pub const CLR: &str = "e13c0d23-ccbc-4e12-931b-d9cc2eee27e4";
pub const CLR_RUNDOWN: &str = "a669021c-c450-4609-a035-5af59af4df18";

// The opcodes that processes, threads and images share.
pub const START: u8 = 1;
pub const END: u8 = 2;
pub const RUNDOWN: u8 = 3;
pub const FINAL_RUNDOWN: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// With its frequency.
    Counter(u64),
    SystemTime,
    /// With the megahertz.
    Cycles(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub pointer_len: usize,
    pub clock: Clock,
    pub compressed: bool,
    pub buffer_len: usize,
    /// Of process events: 2 on Vista, 3 on Windows 7, 4 on Windows 8, 5 later. From 5 on, records grow in all the ways
    /// that they can: at their ends, by counter values, and by extended items.
    pub version: u8,
}

impl Default for Format {
    fn default() -> Self {
        Self { pointer_len: 8, clock: Clock::Counter(10_000_000), compressed: false, buffer_len: 1024, version: 4 }
    }
}

#[derive(Default)]
pub struct Trace {
    pub format: Format,
    /// The processor that logs the next records.
    pub cpu: u16,
    pub lost_events: u32,
    /// The buffers that are full, in the order in which they became so.
    pub buffers: Vec<Vec<u8>>,
    /// By processor: the records, and the flags of their buffer.
    open: BTreeMap<u16, (Vec<u8>, u16)>,
}

fn u32s(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

fn guid(text: &str) -> Vec<u8> {
    let mut bytes = u128::from_str_radix(&text.replace('-', ""), 16).unwrap().to_be_bytes();
    [0..4, 4..6, 6..8].into_iter().for_each(|field| bytes[field].reverse());
    bytes.into()
}

impl Trace {
    pub fn new(format: Format) -> Self {
        Self { format, ..Self::default() }
    }

    fn ticks(&self, time: u64) -> [u8; 8] {
        let (start, hertz) = match self.format.clock {
            Clock::Counter(hertz) => (500 * hertz, hertz),
            Clock::SystemTime => (START_FILETIME, 10_000_000),
            Clock::Cycles(megahertz) => (1 << 50, u64::from(megahertz) * 1_000_000),
        };
        (start + time * hertz / 1_000_000).to_le_bytes()
    }

    fn pointers(&self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(self.format.pointer_len)).collect()
    }

    fn is_new(&self) -> bool {
        self.format.version >= 5
    }

    /// What a later Windows adds to a payload.
    fn tail(&self) -> &'static [u8] {
        if self.is_new() { &[0xab; 8] } else { &[] }
    }

    /// One of two header types, by the size of a pointer.
    fn marker(&self, narrow: u8, wide: u8) -> [u8; 2] {
        [if self.format.pointer_len == 4 { narrow } else { wide }, 0xc0]
    }

    pub fn record(&mut self, record: &[u8]) {
        let padded = record.len().next_multiple_of(8);
        if self
            .open
            .get(&self.cpu)
            .is_some_and(|open| BUFFER_HEADER_LEN + open.0.len() + padded > self.format.buffer_len)
        {
            self.flush();
        }
        let records = &mut self.open.entry(self.cpu).or_default().0;
        records.extend_from_slice(record);
        records.resize(records.len().next_multiple_of(8), 0);
    }

    /// Ends this processor's buffer.
    pub fn flush(&mut self) {
        let Some((records, flags)) = self.open.remove(&self.cpu) else { return };
        self.buffers.push(self.buffer(&records, flags, self.format.compressed));
    }

    /// Windows drops `count` events of this processor.
    pub fn lose(&mut self, count: u32) {
        self.flush();
        self.open.entry(self.cpu).or_default().1 = 0x02;
        self.lost_events += count;
    }

    fn buffer(&self, records: &[u8], flags: u16, compressed: bool) -> Vec<u8> {
        let mut bytes = vec![0; BUFFER_HEADER_LEN];
        bytes.extend(if compressed { compress(records) } else { records.into() });
        if !self.format.compressed {
            bytes.resize(self.format.buffer_len, 0xff);
        }
        let (stored, filled) = (bytes.len() as u32, (BUFFER_HEADER_LEN + records.len()) as u32);
        bytes[..8].copy_from_slice(&u32s(&[stored, filled]));
        bytes[40..42].copy_from_slice(&self.cpu.to_le_bytes());
        bytes[48..56].copy_from_slice(&u32s(&[filled, u32::from(flags) | 0x20 | if compressed { 0x40 } else { 0 }]));
        bytes
    }

    fn system_record(&self, time: u64, (group, opcode, version): (u8, u8, u8), payload: &[u8]) -> Vec<u8> {
        // Samples and stacks have the shortest header, and threads have no times in theirs.
        let (marker, ids, times) = match group {
            0x0f | 0x18 => (self.marker(0x10, 0x11), 0, 0),
            0x05 => (self.marker(3, 4), 8, 0),
            _ => (self.marker(1, 2), 8, 8),
        };
        let counters = if self.is_new() && group == 0x0f { 2 } else { 0 };
        let rest = [&vec![0x77; ids][..], &self.ticks(time), &vec![0x11; times + 8 * counters], payload].concat();
        [&[version, counters as u8][..], &marker, &(8 + rest.len() as u16).to_le_bytes(), &[opcode, group], &rest]
            .concat()
    }

    /// `event` is the group, the opcode and the version.
    pub fn kernel(&mut self, time: u64, event: (u8, u8, u8), payload: &[&[u8]]) {
        self.record(&self.system_record(time, event, &payload.concat()));
    }

    fn provider_record(
        &mut self,
        time: u64,
        (marker, field): ([u8; 2], u32),
        pid: u32,
        provider: &str,
        rest: &[&[u8]],
    ) {
        let rest = [&u32s(&[field, 1, pid])[..], &self.ticks(time), &guid(provider), &rest.concat()].concat();
        self.record(&[&(4 + rest.len() as u16).to_le_bytes()[..], &marker, &rest].concat());
    }

    pub fn process(&mut self, time: u64, opcode: u8, pid: u32, name: &str) {
        let version = self.format.version;
        let mut payload = [self.pointers(&[0xdead]), u32s(&[pid, 1, 0, 259])].concat();
        payload.extend(if version >= 3 { self.pointers(&[0xbeef]) } else { Vec::new() });
        payload.extend(if version >= 4 { u32s(&[0]) } else { Vec::new() });
        let user = [self.pointers(&[0xcafe, 0]), vec![1, 2, 0, 0, 0, 0, 0, 5], u32s(&[21, 1001])].concat();
        let user = if pid == 0 { u32s(&[0]) } else { user };
        self.kernel(
            time,
            (3, opcode, version),
            &[&payload, &user, name.as_bytes(), &[0], &utf16("--flag"), self.tail()],
        );
    }

    /// Only the newest format has room for a name.
    pub fn thread(&mut self, time: u64, opcode: u8, (pid, tid): (u32, u32), name: &str) {
        let name = if self.is_new() { utf16(name) } else { Vec::new() };
        let payload = [u32s(&[pid, tid]), self.pointers(&[0x4141; 7]), vec![0x42; 8], name];
        self.kernel(time, (5, opcode, self.format.version.min(3)), &[&payload.concat()]);
    }

    pub fn thread_name(&mut self, time: u64, (pid, tid): (u32, u32), name: &str) {
        self.kernel(time, (5, 72, 2), &[&u32s(&[pid, tid]), &utf16(name)]);
    }

    /// `place` is the pid and the base address, and `key` the time stamp and the size.
    pub fn image(&mut self, time: u64, opcode: u8, (pid, base): (u32, u64), key: (u32, u32), path: &str) {
        let (group, opcode) = if opcode == START { (3, 10) } else { (0x14, opcode) };
        let fields = [self.pointers(&[base, key.1.into()]), u32s(&[pid, 0x5555, key.0, 0]), self.pointers(&[base])];
        self.kernel(time, (group, opcode, 2 + u8::from(self.is_new())), &[&fields.concat(), &[0; 16], &utf16(path)]);
    }

    /// What merging adds for an image. `build_id` is a GUID and an age.
    pub fn image_ids(&mut self, time: u64, (pid, base): (u32, u64), key: (u32, u32), build_id: &str, pdb: &str) {
        let (marker, age) = (self.marker(0x0a, 0x14), u32::from_str_radix(&build_id[32..], 16).unwrap());
        let fields = [self.pointers(&[base, key.1.into()]), u32s(&[0, key.0]), utf16("original.dll")].concat();
        self.provider_record(time, (marker, 2 << 16), pid, IMAGE_ID, &[&[0; 8], &fields]);
        let fields = [self.pointers(&[base]), u32s(&[0]), guid(&build_id[..32]), u32s(&[age])].concat();
        self.provider_record(time, (marker, 2 << 16 | 0x24), pid, IMAGE_ID, &[&[0; 8], &fields, pdb.as_bytes(), &[0]]);
    }

    /// The opcode is 72 for a change, 73 at the trace's start and 74 at its end.
    pub fn interval(&mut self, time: u64, opcode: u8, source: u32, (new, old): (u32, u32), name: &str) {
        self.kernel(time, (0x0f, opcode, 3), &[&u32s(&[source, new, old]), &utf16(name)]);
    }

    /// Bit 0 of `flags` is for a DPC, and bit 1 for an ISR.
    pub fn sample(&mut self, time: u64, tid: u32, ip: u64, flags: u8) {
        self.kernel(
            time,
            (0x0f, 46, 2),
            &[&self.pointers(&[ip]), &u32s(&[tid]), &[1, 0, 8 << 3 | flags, 0], self.tail()],
        );
    }

    pub fn counter_sample(&mut self, time: u64, tid: u32, ip: u64, source: u32) {
        self.kernel(time, (0x0f, 47, 2), &[&self.pointers(&[ip]), &u32s(&[tid, source]), self.tail()]);
    }

    /// `of` is the time, pid and tid of the sample.
    pub fn stack(&mut self, time: u64, of: (u64, u32, u32), pcs: &[u64]) {
        self.kernel(time, (0x18, 32, 2), &[&self.ticks(of.0), &u32s(&[of.1, of.2]), &self.pointers(pcs)]);
    }

    pub fn stack_key(&mut self, time: u64, of: (u64, u32, u32), kernel: bool, key: u64) {
        let payload = [&self.ticks(of.0)[..], &u32s(&[of.1, of.2]), &self.pointers(&[key])];
        self.kernel(time, (0x18, if kernel { 37 } else { 38 }, 2), &payload);
    }

    /// The opcode is 35 when a key is deleted, and 36 at the trace's end.
    pub fn define_key(&mut self, time: u64, opcode: u8, key: u64, pcs: &[u64]) {
        self.kernel(time, (0x18, opcode, 2), &[&self.pointers(&[key]), &self.pointers(pcs)]);
    }

    /// A sample that has its whole stack at once.
    pub fn sample_with_stack(&mut self, time: u64, (pid, tid): (u32, u32), pcs: &[u64]) {
        self.sample(time, tid, pcs[0], 0);
        self.stack(time + 1, (time, pid, tid), pcs);
    }

    /// `code` is the address, the size and the flags: 8 for compiled at run time, 0 for ahead of time.
    pub fn method(&mut self, time: u64, (provider, id): (&str, u32), pid: u32, code: (u64, u32, u32), name: &str) {
        let (class, name) = name.rsplit_once('.').unwrap();
        // Two items, of 12 and 8 bytes. The first says that another follows.
        let items = [u32s(&[24 | 6 << 16, 1 | 12 << 16, 9, 9, 9, 0]), u32s(&[16 | 1 << 16, 8 << 16, 9, 9])].concat();
        let items = if self.is_new() { &items[..] } else { &[] };
        let fields = [&[3; 16][..], &code.0.to_le_bytes(), &u32s(&[code.1, 0x0600_0001, code.2])].concat();
        let texts = [utf16(class), utf16(name), utf16("void  ()")].concat();
        let start = (self.marker(0x12, 0x13), u32::from(self.is_new()));
        self.provider_record(
            time,
            start,
            pid,
            provider,
            &[&u32s(&[id | 1 << 16]), &[0; 36], items, &fields, &texts, self.tail()],
        );
    }

    /// The buffer with the trace's header, which says that `buffers` others follow.
    pub fn first_buffer(&self, buffers: usize) -> Vec<u8> {
        let (kind, hertz, megahertz) = match self.format.clock {
            Clock::Counter(hertz) => (1, hertz, 1234),
            Clock::SystemTime => (2, 1234, 1234),
            Clock::Cycles(megahertz) => (3, 1234, megahertz),
        };
        let (mode, end) = (if self.format.compressed { 0x400_0001 } else { 1 }, START_FILETIME + 600_000_000);
        let payload = [
            u32s(&[self.format.buffer_len as u32, 0x0002_0206, 9200, 8]),
            end.to_le_bytes().into(),
            u32s(&[
                156_250,
                0,
                mode,
                1 + buffers as u32,
                1,
                self.format.pointer_len as u32,
                self.lost_events,
                megahertz,
            ]),
            self.pointers(&[0, 0]),
            vec![0; 176],
            [0, hertz, START_FILETIME].into_iter().flat_map(u64::to_le_bytes).collect(),
            u32s(&[kind, 0]),
            utf16("NT Kernel Logger"),
            utf16("a.etl"),
        ];
        let mut record = self.system_record(0, (0, 0, 2), &payload.concat());
        record.resize(record.len().next_multiple_of(8), 0);
        self.buffer(&record, 0, false)
    }

    pub fn flush_all(&mut self) {
        while let Some(&cpu) = self.open.keys().next() {
            self.cpu = cpu;
            self.flush();
        }
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.flush_all();
        [self.first_buffer(self.buffers.len()), self.buffers.concat()].concat()
    }
}

/// Plain LZ77 of MS-XCA, with the last earlier place that starts with the same three bytes.
fn compress(input: &[u8]) -> Vec<u8> {
    let (mut out, mut last_seen, mut at) = (Vec::new(), vec![usize::MAX; 1 << 12], 0);
    let (mut flags_at, mut items, mut half_used) = (0, 0, None::<usize>);
    while at < input.len() {
        if items % 32 == 0 {
            flags_at = out.len();
            out.extend([0xff; 4]);
        }
        let hash = input[at..].iter().take(3).fold(0, |hash, &byte| hash * 251 + usize::from(byte)) % last_seen.len();
        let from = std::mem::replace(&mut last_seen[hash], at);
        let near = input.get(from..).filter(|_| at.wrapping_sub(from) <= 8192).unwrap_or_default();
        let len = near.iter().zip(&input[at..]).take(60_000).take_while(|(a, b)| a == b).count();
        if len < 3 {
            out[flags_at + 3 - items % 32 / 8] &= !(0x80 >> (items % 8));
            out.push(input[at]);
        } else {
            out.extend((((at - from - 1) << 3 | (len - 3).min(7)) as u16).to_le_bytes());
            if let Some(nibble) = len.checked_sub(10).map(|rest| rest.min(15) as u8) {
                match half_used.take() {
                    Some(byte) => out[byte] |= nibble << 4,
                    None => (half_used, _) = (Some(out.len()), out.push(nibble)),
                }
            }
            out.extend(len.checked_sub(25).map(|rest| rest.min(255) as u8));
            out.extend((len as u16 - 3).to_le_bytes().into_iter().filter(|_| len >= 280));
        }
        (at, items) = (at + if len < 3 { 1 } else { len }, items + 1);
    }
    out
}

/// The time stamp and `SizeOfImage` of a PE file.
pub fn image_key(image: &[u8]) -> (u32, u32) {
    let word = |at: usize| u32::from_le_bytes(image[at..at + 4].try_into().unwrap());
    let header = word(0x3c) as usize;
    (word(header + 8), word(header + 80))
}
