//! A queue of audit events that have been read and not yet counted.
//!
//! The events' texts are stored in one buffer. An event with an empty text is a gap marker: events
//! may be missing at that position.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::record::Header;
use crate::saved;
use crate::time::Micros;

/// A queue whose event texts exceed this size is full, and reading of its stream pauses.
const MAX_QUEUE_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct AuditEventQueue {
    text: Vec<u8>,
    events: VecDeque<QueuedEvent>,
    /// Whether the queue has ever held an event.
    pub is_used: bool,
    /// Whether the queued events may come from several overlapping logs.
    pub(super) may_have_duplicates: bool,
    pub(super) last_read_time: Micros,
}

struct QueuedEvent {
    /// The event's range in the queue's `text`.
    text_range: Range<usize>,
    /// The timestamp's range in the event's text.
    timestamp_range: Range<usize>,
    line_number: u64,
    file: Option<Arc<Path>>,
    read_time: Micros,
    /// The cached event time. `None` until `get_first_time` parses the timestamp.
    time: Option<Micros>,
}

/// A dequeued event. `header` borrows the queue's `text` buffer.
pub(super) struct AuditEvent<'q> {
    pub(super) header: Header<'q>,
    pub(super) line_number: u64,
    pub(super) file: Option<Arc<Path>>,
}

impl AuditEventQueue {
    #[inline]
    pub(in crate::pipeline) fn push_event(
        &mut self,
        header: &Header,
        line_number: u64,
        file: Option<Arc<Path>>,
        now: Micros,
    ) {
        let start = self.text.len();
        self.text.extend_from_slice(header.text);
        self.events.push_back(QueuedEvent {
            text_range: start..self.text.len(),
            timestamp_range: header.timestamp_range(),
            line_number,
            file,
            read_time: now,
            time: None,
        });
        self.is_used = true;
        self.last_read_time = now;
    }

    pub(in crate::pipeline) fn push_gap(&mut self, now: Micros) {
        if self.is_used {
            self.push_event(&Header::from_text(&[]), 0, None, now);
        }
    }

    /// Removes the first event. Its text stays in the buffer until [`Self::compact`].
    #[inline]
    pub(super) fn pop_event(&mut self) -> Option<AuditEvent<'_>> {
        let QueuedEvent { text_range, timestamp_range, line_number, file, .. } =
            self.events.pop_front()?;
        let header = Header::from_audit_event(&self.text[text_range], timestamp_range);
        Some(AuditEvent { header, line_number, file })
    }

    /// Moves all events of `other` to the end of this queue.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.is_used |= other.is_used;
        self.may_have_duplicates |= other.may_have_duplicates;
        self.last_read_time = other.last_read_time;
        if self.is_empty() {
            std::mem::swap(&mut self.text, &mut other.text);
            std::mem::swap(&mut self.events, &mut other.events);
        } else {
            let offset = self.text.len();
            self.text.extend_from_slice(&other.text);
            for mut event in other.events.drain(..) {
                event.text_range = event.text_range.start + offset..event.text_range.end + offset;
                self.events.push_back(event);
            }
        }
        other.text.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.text.len() - self.consumed_bytes() > MAX_QUEUE_BYTES
    }

    /// Returns the length of `text`, including events that were removed since the last compaction.
    pub(super) fn buffer_bytes(&self) -> usize {
        self.text.len()
    }

    /// Discards the leading events whose time is at or before `cutoff`, and returns whether any
    /// event was discarded.
    pub fn discard_through(&mut self, cutoff: Micros) -> bool {
        let previous_count = self.events.len();
        while self.get_first_time().is_some_and(|time| time <= cutoff) {
            self.events.pop_front();
        }
        self.compact();
        self.events.len() < previous_count
    }

    /// Returns the time of the first event, or `None` if the queue is empty. An event without a
    /// timestamp has the time `Micros::MIN`, so it sorts first.
    pub(super) fn get_first_time(&mut self) -> Option<Micros> {
        let first = self.events.front_mut()?;
        let header = Header::from_audit_event(
            &self.text[first.text_range.clone()],
            first.timestamp_range.clone(),
        );
        Some(*first.time.get_or_insert_with(|| header.utc_time().unwrap_or(Micros::MIN)))
    }

    pub(super) fn first_read_time(&self) -> Option<Micros> {
        Some(self.events.front()?.read_time)
    }

    /// Frees the text of removed events if that text occupies at least half of the buffer.
    pub(super) fn compact(&mut self) {
        let consumed_bytes = self.consumed_bytes();
        if consumed_bytes * 2 >= self.text.len() {
            self.text.drain(..consumed_bytes);
            for QueuedEvent { text_range, .. } in &mut self.events {
                *text_range = text_range.start - consumed_bytes..text_range.end - consumed_bytes;
            }
        }
    }

    fn consumed_bytes(&self) -> usize {
        self.events.front().map_or(self.text.len(), |first| first.text_range.start)
    }

    /// Returns the texts of the queued events, or `None` if the queue has never held an event.
    pub(in crate::pipeline) fn save(&self) -> Option<Vec<saved::Bytes>> {
        let texts = self.events.iter().map(|event| self.text[event.text_range.clone()].into());
        self.is_used.then(|| texts.collect())
    }

    pub(in crate::pipeline) fn restore(saved: Option<Vec<saved::Bytes>>, now: Micros) -> Self {
        let mut queue = Self { is_used: saved.is_some(), last_read_time: now, ..Self::default() };
        for text in saved.iter().flatten() {
            queue.push_event(&Header::from_text(&text.0), 0, None, now);
        }
        queue
    }
}
