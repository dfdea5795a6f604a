//! HTTP response bodies. A scrape response is streamed while it is encoded, so the complete text is
//! never in memory.

use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::body::{Bytes, Frame, SizeHint};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};

/// Limits memory use, because each response in progress retains a `MetricsSnapshot`.
const MAX_CONCURRENT_RESPONSE_COUNT: usize = 4;
const CHUNK_BYTES: usize = 64 << 10;
/// A client that reads nothing for this duration is disconnected. `CONTENDED_WRITE_TIMEOUT` applies
/// instead while another request waits for a `ResponseSlot`.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const CONTENDED_WRITE_TIMEOUT: Duration = Duration::from_millis(250);

/// Limits the number of concurrent scrape responses.
pub(super) struct ResponseSlots {
    semaphore: Arc<Semaphore>,
    waiter_count: AtomicUsize,
}

pub(super) struct ResponseSlot {
    _permit: OwnedSemaphorePermit,
    slots: Arc<ResponseSlots>,
}

impl Default for ResponseSlots {
    fn default() -> Self {
        Self {
            semaphore: Arc::new(Semaphore::new(MAX_CONCURRENT_RESPONSE_COUNT)),
            waiter_count: AtomicUsize::new(0),
        }
    }
}

impl ResponseSlots {
    pub(super) async fn acquire_slot(self: &Arc<Self>) -> Option<ResponseSlot> {
        /// Decrements the waiter count on drop, including when the request is cancelled.
        struct WaiterGuard<'w>(&'w AtomicUsize);

        impl Drop for WaiterGuard<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        self.waiter_count.fetch_add(1, Ordering::Relaxed);
        let _waiter_guard = WaiterGuard(&self.waiter_count);
        Some(ResponseSlot {
            _permit: Arc::clone(&self.semaphore).acquire_owned().await.ok()?,
            slots: Arc::clone(self),
        })
    }
}

pub(super) enum Body {
    Buffered(Option<Bytes>),
    /// An empty chunk marks the end of the body. If the channel closes before the empty chunk, the
    /// body is truncated and the client must receive an error.
    Streamed(mpsc::Receiver<Bytes>),
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Buffered(Some(text.into()))
    }
}

impl Body {
    /// Streams the output of `write`. `stall_notifier` is notified if the client must be
    /// disconnected.
    pub(super) fn from_writer(
        slot: ResponseSlot,
        use_gzip: bool,
        stall_notifier: Arc<Notify>,
        write: impl FnOnce(&mut BufWriter<Box<dyn Write + '_>>) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let (chunks, receiver) = mpsc::channel(2);
        let mut chunk_writer = ChunkWriter {
            chunks,
            slot,
            stall_notifier,
            runtime: tokio::runtime::Handle::current(),
        };
        tokio::task::spawn_blocking(move || {
            let write_buffered = |writer: &mut dyn Write| {
                let mut writer =
                    BufWriter::with_capacity(CHUNK_BYTES, Box::new(writer) as Box<dyn Write>);
                write(&mut writer)?;
                writer.into_inner().map(drop).map_err(io::Error::from)
            };
            if use_gzip {
                let mut writer = GzEncoder::new(&mut chunk_writer, Compression::fast());
                write_buffered(&mut writer).and_then(|()| writer.finish().map(drop))?;
            } else {
                write_buffered(&mut chunk_writer)?;
            }
            chunk_writer.send_chunk(Bytes::new())
        });
        Self::Streamed(receiver)
    }
}

struct ChunkWriter {
    chunks: mpsc::Sender<Bytes>,
    slot: ResponseSlot,
    stall_notifier: Arc<Notify>,
    runtime: tokio::runtime::Handle,
}

impl ChunkWriter {
    fn send_chunk(&self, chunk: Bytes) -> io::Result<()> {
        let start_time = Instant::now();
        loop {
            let permit = self.runtime.block_on(async {
                tokio::time::timeout(CONTENDED_WRITE_TIMEOUT, self.chunks.reserve()).await
            });
            match permit {
                Ok(permit) => {
                    return permit
                        .map(|permit| permit.send(chunk))
                        .or(Err(io::ErrorKind::BrokenPipe.into()));
                }
                Err(_)
                    if start_time.elapsed() < WRITE_TIMEOUT
                        && self.slot.slots.waiter_count.load(Ordering::Relaxed) == 0 => {}
                Err(_) => {
                    self.stall_notifier.notify_one();
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
    }
}

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            self.send_chunk(Bytes::copy_from_slice(bytes))?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match &mut *self {
            Self::Buffered(bytes) => Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
            Self::Streamed(chunks) => chunks.poll_recv(context).map(|chunk| match chunk {
                Some(chunk) => (!chunk.is_empty()).then(|| Ok(Frame::data(chunk))),
                None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
            }),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Buffered(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64)
            }
            Self::Streamed(_) => SizeHint::default(),
        }
    }
}
