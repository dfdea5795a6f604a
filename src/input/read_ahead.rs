//! Decompresses a large file on a background thread, concurrently with rule matching.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use crate::sync::lock_mutex;

/// The number of bytes that are read directly before the background thread starts. Most files are
/// opened only to read their first bytes, and need no thread.
const MIN_READ_AHEAD_BYTES: u64 = 1 << 20;
const READ_AHEAD_BLOCK_COUNT: usize = 2;

type Block = io::Result<Vec<u8>>;

/// Returns the same bytes and errors as `reader`, in the same order.
pub(super) struct ReadAhead<R> {
    /// The background thread holds this lock until `reader` reaches end of file or fails.
    reader: Arc<Mutex<R>>,
    direct_read_bytes: u64,
    block_bytes: usize,
    /// The mutex only makes the receiver `Sync`.
    blocks: Option<Mutex<Receiver<Block>>>,
    block: Cursor<Vec<u8>>,
}

impl<R: Read + Send + 'static> ReadAhead<R> {
    pub(super) fn new(reader: R, block_bytes: usize) -> Self {
        let reader = Arc::new(Mutex::new(reader));
        Self { reader, direct_read_bytes: 0, block_bytes, blocks: None, block: Cursor::default() }
    }

    fn spawn_reader(&self) -> Receiver<Block> {
        let (sender, receiver) = sync_channel(READ_AHEAD_BLOCK_COUNT);
        let reader = Arc::clone(&self.reader);
        let block_bytes = self.block_bytes;
        // If the spawn fails, the channel closes and `read` uses `reader` directly.
        drop(std::thread::Builder::new().spawn(move || {
            send_blocks(&mut *lock_mutex(&reader), &sender, block_bytes);
        }));
        receiver
    }
}

impl<R: Read + Send + 'static> Read for ReadAhead<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.direct_read_bytes >= MIN_READ_AHEAD_BYTES && self.blocks.is_none() {
            self.blocks = Some(self.spawn_reader().into());
        }
        while self.block.position() == self.block.get_ref().len() as u64 {
            let next = self.blocks.as_mut().and_then(|blocks| blocks.get_mut().ok()?.recv().ok());
            let Some(block) = next else {
                let byte_count = lock_mutex(&self.reader).read(buffer)?;
                self.direct_read_bytes += byte_count as u64;
                return Ok(byte_count);
            };
            self.block = Cursor::new(block?);
        }
        self.block.read(buffer)
    }
}

/// Sends the content of `reader` to `sender` in blocks of `block_bytes`. Stops at end of file, at
/// an error, or when the receiver is dropped.
fn send_blocks(reader: &mut impl Read, sender: &SyncSender<Block>, block_bytes: usize) {
    loop {
        let mut block = Vec::with_capacity(block_bytes);
        let result = reader.take(block_bytes as u64).read_to_end(&mut block);
        match (sender.send(Ok(block)), result) {
            (Ok(()), Ok(byte_count)) if byte_count == block_bytes => {}
            (_, Err(error)) => return drop(sender.send(Err(error))),
            _ => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK_BYTES: usize = 128 << 10;

    struct FailingReader;

    impl Read for FailingReader {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("damaged"))
        }
    }

    #[test]
    fn all_bytes_are_returned_before_eof_or_error() {
        for length in [
            0,
            9,
            MIN_READ_AHEAD_BYTES as usize,
            MIN_READ_AHEAD_BYTES as usize + 3 * BLOCK_BYTES,
            3_000_001,
        ] {
            let text: Vec<_> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut complete_output = Vec::new();
            let mut output_before_error = Vec::new();
            ReadAhead::new(Cursor::new(text.clone()), BLOCK_BYTES)
                .read_to_end(&mut complete_output)
                .unwrap();
            let result =
                ReadAhead::new(Cursor::new(text.clone()).chain(FailingReader), BLOCK_BYTES)
                    .read_to_end(&mut output_before_error);
            assert_eq!(result.unwrap_err().to_string(), "damaged");
            assert!(complete_output == text && output_before_error == text, "{length}");
        }
    }
}
