//! Cuts one file or pipe into records, and unpacks the compressed ones.

use super::abi::kind;
use super::fields::FieldReader;
use super::unzip::Unzip;
use crate::{Error, Result};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::ops::Range;

/// Two records of the largest size. More would not stay in the processor's cache.
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) struct RecordHead {
    pub kind: u32,
    pub misc: u16,
    /// Its place in its file; or that of the compressed record that it came out of.
    pub offset: u64,
    /// Whether [`RecordReader::read_again`] can give its body.
    pub can_be_read_again: bool,
}

pub(super) fn at_byte(error: Error, offset: u64) -> Error {
    error.at(format_args!("the record at byte {offset}"))
}

enum BodyPlace {
    Buffer(Range<usize>),
    Unpacked(Range<usize>),
}

pub(super) struct RecordReader<R> {
    input: Take<R>,
    big_endian: bool,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    /// The places in the file of the current record and the next.
    offset: u64,
    next_offset: u64,
    body: BodyPlace,
    unzip: Option<Box<Unzip>>,
    /// How to move `input`, if it can be; and whether it has been moved.
    seek: Option<fn(&mut R, SeekFrom) -> io::Result<u64>>,
    has_moved: bool,
}

fn cut_short() -> Error {
    Error::malformed("the recording is cut short in it")
}

impl<R: Read> RecordReader<R> {
    /// `input` is at the start of `data`. A pipe's end is `u64::MAX`.
    pub fn new(input: R, data: Range<u64>, big_endian: bool) -> Self {
        Self {
            input: input.take(data.end - data.start),
            big_endian,
            buffer: vec![0; BUFFER_BYTES].into(),
            unread: 0..0,
            offset: data.start,
            next_offset: data.start,
            body: BodyPlace::Buffer(0..0),
            unzip: None,
            seek: None,
            has_moved: false,
        }
    }

    pub fn seekable(self) -> Self
    where
        R: Seek,
    {
        Self { seek: Some(R::seek), ..self }
    }

    /// Fills `bytes` from an earlier place in the file.
    pub fn read_again(&mut self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let seek = self.seek.ok_or_else(|| io::Error::from(io::ErrorKind::Unsupported))?;
        self.has_moved = true;
        seek(self.input.get_mut(), SeekFrom::Start(offset))?;
        Ok(self.input.get_mut().read_exact(bytes)?)
    }

    /// After the last record, whether compressed data was left that is no whole block or record.
    pub fn has_unfinished_block(&self) -> bool {
        self.unzip.as_ref().is_some_and(|unzip| unzip.has_leftover)
    }

    /// The body of the record that [`next`](Self::next) gave last.
    #[inline]
    pub fn body(&self) -> &[u8] {
        match &self.body {
            BodyPlace::Buffer(range) => &self.buffer[range.clone()],
            BodyPlace::Unpacked(range) => self.unzip.as_ref().map_or(&[], |unzip| &unzip.unpacked()[range.clone()]),
        }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<RecordHead>> {
        match self.advance() {
            Ok(found) => {
                let can_be_read_again = self.seek.is_some() && matches!(self.body, BodyPlace::Buffer(_));
                Ok(found.map(|(kind, misc)| RecordHead { kind, misc, offset: self.offset, can_be_read_again }))
            }
            Err(error) => Err(at_byte(error, self.offset)),
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<(u32, u16)>> {
        loop {
            if let Some(unzip) = &mut self.unzip {
                if let Some((kind, misc, body)) = unzip.next()? {
                    self.body = BodyPlace::Unpacked(body);
                    return Ok(Some((kind, misc)));
                }
                if unzip.round_is_out() {
                    self.body = BodyPlace::Buffer(0..0);
                    return Ok(Some((kind::FINISHED_ROUND, 0)));
                }
            }
            if !self.fill(1)? {
                if self.unzip.as_mut().is_some_and(|unzip| unzip.close()) {
                    continue;
                }
                return Ok(None);
            }
            self.offset = self.next_offset;
            let big_endian = self.big_endian;
            let head = self.consume(8)?;
            let (kind, misc, len) = FieldReader { rest: &self.buffer[head], big_endian }.record_head()?;
            let range = self.consume(len)?;
            let mut body = FieldReader { rest: &self.buffer[range.clone()], big_endian };
            match (kind, &mut self.unzip) {
                // These two are followed by data that their size leaves out.
                (kind::HEADER_TRACING_DATA, _) => body.u32().map(u64::from).and_then(|len| self.skip(len))?,
                (kind::AUXTRACE, _) => body.u64().and_then(|len| self.skip(len))?,
                (kind::COMPRESSED | kind::COMPRESSED2, unzip) => {
                    let size = if kind == kind::COMPRESSED2 { body.u64()? } else { len as u64 };
                    unzip.get_or_insert_with(|| Box::new(Unzip::new(big_endian))).feed(body.take(size, 1)?.rest);
                }
                (kind::FINISHED_ROUND, Some(unzip)) => unzip.end_round(),
                _ => {
                    self.body = BodyPlace::Buffer(range);
                    return Ok(Some((kind, misc)));
                }
            }
        }
    }

    /// Returns where in the buffer the next `len` bytes are.
    #[inline]
    fn consume(&mut self, len: usize) -> Result<Range<usize>> {
        if !self.fill(len)? {
            return Err(cut_short());
        }
        self.unread.start += len;
        self.next_offset += len as u64;
        Ok(self.unread.start - len..self.unread.start)
    }

    fn skip(&mut self, mut len: u64) -> Result<()> {
        while len > 0 {
            len -= self.consume(len.min(BUFFER_BYTES as u64) as usize)?.len() as u64;
        }
        Ok(())
    }

    /// Says whether the buffer has `len` unread bytes now.
    #[inline]
    fn fill(&mut self, len: usize) -> Result<bool> {
        if self.unread.len() >= len {
            return Ok(true);
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if let Some(seek) = self.seek.filter(|_| std::mem::take(&mut self.has_moved)) {
            seek(self.input.get_mut(), SeekFrom::Start(self.next_offset + self.unread.end as u64))?;
        }
        while self.unread.end < len {
            match self.input.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }
}
