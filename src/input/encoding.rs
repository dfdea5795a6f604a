//! Detects compression and UTF-16 by magic number, and decodes them.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The decoder's memory limit: four times the requirement of the highest xz preset.
const MAX_XZ_MEMORY_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Plain,
    /// The output encoding of PowerShell's `>` operator.
    Utf16,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Encoding {
    pub(super) fn from_magic_number(head: &[u8]) -> Self {
        match head {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Self::Utf16,
            [0x1f, 0x8b, ..] => Self::Gzip,
            // pzstd output begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            [b'B', b'Z', b'h', _, b'1', b'A', ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => {
                Self::Bzip2
            }
            _ => Self::Plain,
        }
    }
}

type Reader = Box<dyn Read + Send + Sync>;

/// Returns a reader that decompresses `reader`, failing beyond `max_bytes` of output, and decodes
/// UTF-16. Blocks until the first bytes of `reader` are available.
pub(super) fn decode_stream(
    reader: impl Read + Send + Sync + 'static,
    max_bytes: u64,
) -> io::Result<Reader> {
    // Firehose compresses CloudWatch data a second time.
    let decompressed =
        decompress_stream(decompress_stream(Box::new(reader), max_bytes)?, max_bytes)?;
    Ok(Box::new(
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(decompressed),
    ))
}

fn decompress_stream(reader: Reader, max_bytes: u64) -> io::Result<Reader> {
    let mut reader = BufReader::with_capacity(32 << 10, reader);
    let decompressed: Reader = match Encoding::from_magic_number(reader.fill_buf()?) {
        Encoding::Plain | Encoding::Utf16 => return Ok(Box::new(reader)),
        Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        Encoding::Zstd => Box::new(zstd::Decoder::with_buffer(reader)?),
        Encoding::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        Encoding::Xz => {
            let stream = liblzma::stream::Stream::new_stream_decoder(
                MAX_XZ_MEMORY_BYTES,
                liblzma::stream::CONCATENATED,
            )?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(reader, stream))
        }
    };
    Ok(Box::new(LimitedReader(decompressed, max_bytes)))
}

pub(super) fn create_size_limit_error() -> io::Error {
    io::Error::other("the decompressed size exceeds --limit.unpacked-bytes")
}

/// A reader and the number of bytes that it may still return.
struct LimitedReader<R>(R, u64);

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("the compressed data is truncated: {error}"))
            }
            _ => error,
        })?;
        self.1 = self.1.checked_sub(byte_count as u64).ok_or_else(create_size_limit_error)?;
        Ok(byte_count)
    }
}
