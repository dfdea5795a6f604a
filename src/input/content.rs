//! Access to a log's decoded bytes by offset, for plain files, compressed files and pipes.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::encoding::{Encoding, decode_stream};
use super::read_ahead::ReadAhead;
use crate::time::{Micros, SECOND};

/// Two files with a common prefix of this length are treated as the same log.
pub(super) const SAMPLE_BYTES: u64 = 256 << 10;

/// The size of one read, chosen to fit in a core's private cache.
pub(super) const BLOCK_BYTES: usize = 128 << 10;

pub trait RandomAccess {
    /// Returns `length` bytes from `offset`, or fewer if no more are available. `buffer` is scratch
    /// space that the result may borrow.
    fn read_range<'a>(
        &'a mut self,
        offset: u64,
        length: usize,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]>;

    /// Whether an error truncated the last result. The next call returns that error.
    fn has_error_pending(&self) -> bool;
}

/// A byte range of a file, with an independent read position.
#[derive(Clone)]
pub(super) struct FileSlice {
    file: Arc<File>,
    range: Range<u64>,
    position: u64,
}

impl FileSlice {
    /// Reads from `offset` until `buffer` is full or the range ends.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let start = self.range.start.saturating_add(offset);
        let length = (buffer.len() as u64).min(self.range.end.saturating_sub(start)) as usize;
        let mut filled_bytes = 0;
        while filled_bytes < length
            && let byte_count @ 1.. =
                self.file.read_at(&mut buffer[filled_bytes..length], start + filled_bytes as u64)?
        {
            filled_bytes += byte_count;
        }
        Ok(filled_bytes)
    }
}

impl Read for FileSlice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.read_at(buffer, self.position)?;
        self.position += byte_count as u64;
        Ok(byte_count)
    }
}

impl Seek for FileSlice {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => (self.range.end - self.range.start).checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// An open file, or a member of an archive.
pub struct Content {
    bytes: FileSlice,
    encoding: Encoding,
    decoded_window: Option<BufferedWindow>,
    max_decompressed_bytes: u64,
}

impl Content {
    /// If `range` is `None`, the content is the whole file, including later appends.
    pub(super) fn new(
        file: Arc<File>,
        range: Option<Range<u64>>,
        max_decompressed_bytes: u64,
    ) -> io::Result<Self> {
        let bytes = FileSlice { file, range: range.unwrap_or(0..u64::MAX), position: 0 };
        let mut content =
            Self { bytes, encoding: Encoding::Plain, decoded_window: None, max_decompressed_bytes };
        content.reset_decoder()?;
        Ok(content)
    }

    /// Detects the encoding again and discards the decoder, after the file has changed.
    pub(super) fn reset_decoder(&mut self) -> io::Result<()> {
        let mut magic_number = [0; 8];
        let length = self.bytes.read_at(&mut magic_number, 0)?;
        self.encoding = Encoding::from_magic_number(&magic_number[..length]);
        self.decoded_window = None;
        Ok(())
    }

    /// Whether content offsets equal file offsets.
    pub(super) fn is_plain(&self) -> bool {
        self.encoding == Encoding::Plain
    }

    pub(super) fn is_compressed(&self) -> bool {
        !matches!(self.encoding, Encoding::Plain | Encoding::Utf16)
    }

    /// Returns the file's metadata, or `None` for an archive member, which is immutable.
    pub(super) fn metadata(&self) -> Option<io::Result<Metadata>> {
        (self.bytes.range.end == u64::MAX).then(|| self.bytes.file.metadata())
    }

    /// The file's ctime, which is no earlier than its last rename or its deletion.
    pub(super) fn read_status_change_time(&self) -> Option<Micros> {
        let metadata = self.metadata()?.ok()?;
        metadata.ctime().checked_mul(SECOND)?.checked_add(metadata.ctime_nsec() / 1000)
    }

    /// Returns a reader of the stored bytes, without decompression or decoding.
    pub(super) fn open_raw(&self) -> io::Result<FileSlice> {
        let range =
            self.metadata().transpose()?.map_or(self.bytes.range.clone(), |file| 0..file.len());
        Ok(FileSlice { range, ..self.bytes.clone() })
    }

    pub(super) fn open_decoder(&self) -> io::Result<Box<dyn Read + Send + Sync>> {
        Ok(Box::new(ReadAhead::new(
            decode_stream(self.bytes.clone(), self.max_decompressed_bytes)?,
            BLOCK_BYTES,
        )))
    }
}

impl RandomAccess for Content {
    fn read_range<'a>(
        &'a mut self,
        offset: u64,
        length: usize,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        if self.is_plain() {
            buffer.resize(buffer.len().max(length), 0);
            let filled_bytes = self.bytes.read_at(&mut buffer[..length], offset)?;
            return Ok(&buffer[..filled_bytes]);
        }
        let window = match self.decoded_window.take().filter(|window| window.start_offset <= offset)
        {
            Some(window) => window,
            None => BufferedWindow::new(self.open_decoder()?),
        };
        self.decoded_window.insert(window).read_range(offset, length, buffer)
    }

    fn has_error_pending(&self) -> bool {
        self.decoded_window.as_ref().is_some_and(BufferedWindow::has_error_pending)
    }
}

/// The bytes of `content` before the offset `end`.
pub(super) struct Prefix<'p> {
    pub(super) content: &'p mut Content,
    pub(super) end: u64,
}

impl RandomAccess for Prefix<'_> {
    fn read_range<'a>(
        &'a mut self,
        offset: u64,
        length: usize,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        self.content.read_range(
            offset,
            (length as u64).min(self.end.saturating_sub(offset)) as usize,
            buffer,
        )
    }

    fn has_error_pending(&self) -> bool {
        false
    }
}

/// A buffered reader over a sequential source. The `offset` of each read must be at least the
/// `offset` of the previous read.
pub(super) struct BufferedWindow {
    reader: Box<dyn Read + Send + Sync>,
    /// The offset of `buffer[0]`.
    start_offset: u64,
    buffer: Vec<u8>,
    filled_bytes: usize,
    /// Whether the last read returned end of file, as opposed to `WouldBlock`.
    pub(super) has_ended: bool,
    /// An error that followed a partial read. The next read returns it.
    pending_error: Option<io::Error>,
}

impl BufferedWindow {
    pub(super) fn new(reader: impl Read + Send + Sync + 'static) -> Self {
        Self {
            reader: Box::new(reader),
            start_offset: 0,
            buffer: Vec::new(),
            filled_bytes: 0,
            has_ended: false,
            pending_error: None,
        }
    }

    fn discard_before(&mut self, offset: u64) {
        let discarded_bytes =
            offset.saturating_sub(self.start_offset).min(self.filled_bytes as u64) as usize;
        self.buffer.copy_within(discarded_bytes..self.filled_bytes, 0);
        self.filled_bytes -= discarded_bytes;
        self.start_offset += discarded_bytes as u64;
    }
}

impl RandomAccess for BufferedWindow {
    fn read_range<'a>(
        &'a mut self,
        offset: u64,
        length: usize,
        _: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        if let Some(error) = self.pending_error.take() {
            return Err(error);
        }
        self.discard_before(offset);
        self.buffer.resize(self.buffer.len().max(length).max(4096), 0);
        while self.filled_bytes < length {
            let result = self.reader.read(&mut self.buffer[self.filled_bytes..]);
            self.has_ended = matches!(result, Ok(0));
            match result {
                Ok(0) => break,
                Ok(byte_count) => self.filled_bytes += byte_count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if self.filled_bytes == 0 => return Err(error),
                Err(error) => {
                    self.pending_error = Some(error);
                    break;
                }
            }
            if self.start_offset < offset {
                self.discard_before(offset);
            }
        }
        Ok(&self.buffer[..self.filled_bytes.min(length)])
    }

    fn has_error_pending(&self) -> bool {
        self.pending_error.is_some()
    }
}

/// Returns the length of `copy` if its current content is a prefix of `original`.
///
/// If both files are plain, only the first `SAMPLE_BYTES` and the last block are compared.
/// Otherwise the comparison stops at `max_compare_bytes`, and returns `u64::MAX` if all compared
/// bytes match.
pub(super) fn measure_common_prefix(
    copy: &mut Content,
    original: &mut Content,
    max_compare_bytes: u64,
) -> Option<u64> {
    let mut offset = 0;
    let mut length = 4096;
    let mut buffers = [Vec::new(), Vec::new()];
    let can_seek = copy.is_plain() && original.is_plain();
    let last_block = if can_seek && let Ok(raw) = copy.open_raw() {
        Some((raw.range.end - raw.range.start).saturating_sub(BLOCK_BYTES as u64))
    } else {
        None
    };
    loop {
        let [copy_bytes, original_bytes] = &mut buffers;
        // Decoding fails at the end of a file that is still being compressed.
        let Ok(copy_bytes) = copy.read_range(offset, length, copy_bytes) else {
            return (offset > 0).then_some(offset);
        };
        if !original.read_range(offset, length, original_bytes).ok()?.starts_with(copy_bytes) {
            return None;
        }
        offset += copy_bytes.len() as u64;
        match last_block {
            _ if copy_bytes.len() < length => return Some(offset),
            Some(last_block_offset) if offset >= SAMPLE_BYTES => {
                offset = offset.max(last_block_offset)
            }
            None if offset >= max_compare_bytes => return Some(u64::MAX),
            _ => {}
        }
        length = BLOCK_BYTES;
    }
}
