//! Connects streams to the engine. A [`Router`] assembles one stream's lines into records, and
//! routes each record to the [`Source`] of its writer. [`BatchReader`] reads all inputs once, with
//! one router per stream.
//!
//! A *writer* is a process or container that a line's prefix or envelope names. Lines without a
//! writer belong to the stream's *default source*.

mod audit;
mod batch;
mod progress;
mod router;
mod source;
mod sources;

use std::num::NonZero;
use std::sync::Arc;
use std::time::Instant;

pub use audit::{AUDIT_SOURCE, AuditMerger, InputStatus, OUT_OF_ORDER_WARNING};
pub use batch::{BatchReader, ReadErrors};
pub use router::Router;
pub use source::Source;

use crate::engine::{Engine, EngineConfig};
use crate::input::{
    Discovery, Inputs, ReadContext, ReadMode, ReadStatus, Sink, Stream, StreamItem,
};
use crate::time::Micros;

/// The name and help text of each per-source metric that alerts join on.
pub const SOURCE_PRESENT_METRIC: (&str, &str) = (
    "ctrlog_source_present",
    "1 while an input matches the source's files or pod, or while its pipe is open.",
);
pub const SOURCE_CAUGHT_UP_METRIC: (&str, &str) = (
    "ctrlog_source_caught_up",
    "1 once the source has been read to its end for the first time. Its series are not exposed while this is 0.",
);
pub const SOURCE_BEHIND_METRIC: (&str, &str) =
    ("ctrlog_source_behind_bytes", "Unread bytes in the source's files.");

/// The maximum number of reader threads. Additional threads would only contend for disk I/O.
const MAX_THREAD_COUNT: usize = 8;

pub fn get_thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREAD_COUNT)
}

pub fn create_discovery(
    inputs: Inputs,
    config: &EngineConfig,
    mode: ReadMode,
) -> anyhow::Result<Discovery> {
    Discovery::new(inputs, config.limits, crate::record::parse_line_time, mode)
}

/// The per-thread engine and read buffer.
#[derive(Default)]
pub struct Worker {
    engine: Option<Engine>,
    buffer: Vec<u8>,
}

/// The parameters of one [`Worker::read_stream`] call.
pub struct ReadParameters<'r> {
    pub config: &'r EngineConfig,
    pub discovery: &'r Discovery,
    pub now: Micros,
    /// The instant at which the read yields to other streams. `None` disables the deadline.
    pub deadline: Option<Instant>,
}

impl Worker {
    /// Continues reading `stream`. `handle_item` routes each item, and returns whether to continue.
    pub fn read_stream(
        &mut self,
        stream: &mut Stream,
        parameters: &ReadParameters,
        handle_item: impl FnMut(StreamItem, &mut Engine) -> bool,
    ) -> ReadStatus {
        let ReadParameters { config, discovery, now, deadline } = *parameters;
        let mut buffer = std::mem::take(&mut self.buffer);
        let sink =
            &mut EngineSink { engine: self.get_engine(config), handle_item, should_continue: true };
        let status =
            stream.read(&mut ReadContext { discovery, sink, buffer: &mut buffer, now, deadline });
        self.buffer = buffer;
        status
    }

    /// Returns the thread's engine, which is recreated if `config` has different rules.
    pub fn get_engine(&mut self, config: &EngineConfig) -> &mut Engine {
        self.engine.take_if(|engine| !Arc::ptr_eq(&engine.config().rules, &config.rules));
        self.engine.get_or_insert_with(|| Engine::new(config))
    }
}

struct EngineSink<'e, F> {
    engine: &'e mut Engine,
    handle_item: F,
    should_continue: bool,
}

impl<F: FnMut(StreamItem, &mut Engine) -> bool> Sink for EngineSink<'_, F> {
    fn accept_item(&mut self, item: StreamItem) {
        self.should_continue = (self.handle_item)(item, self.engine);
    }

    fn is_done(&self) -> bool {
        !self.should_continue
    }
}
