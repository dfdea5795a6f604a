//! The terminal progress bar of a batch read. It shows a spinner if the total size is unknown.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The delay before the progress bar appears. A shorter run shows no progress bar.
const PROGRESS_DISPLAY_DELAY: Duration = Duration::from_millis(400);

pub(super) struct ProgressMeter {
    pub(super) bar: ProgressBar,
    start_time: Instant,
    bytes_read: AtomicU64,
}

impl ProgressMeter {
    pub(super) fn new(total_bytes: Option<u64>) -> Self {
        let (bar, template) = match total_bytes {
            Some(total_bytes) => {
                (ProgressBar::new(total_bytes), "{wide_bar} {bytes}/{total_bytes}, {eta} left")
            }
            None => (ProgressBar::no_length(), "{spinner} {bytes} read, {bytes_per_sec}"),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            start_time: Instant::now(),
            bytes_read: AtomicU64::new(0),
        }
    }

    pub(super) fn add_bytes(&self, byte_count: usize) {
        let previous_bytes = self.bytes_read.fetch_add(byte_count as u64, Ordering::Relaxed);
        if self.start_time.elapsed() > PROGRESS_DISPLAY_DELAY {
            self.bar.set_position(previous_bytes + byte_count as u64);
        }
    }
}
