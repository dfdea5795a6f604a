//! The built-in rules, compiled once.

use std::sync::LazyLock;

use ctrlog::testing::*;

pub static BUILTIN_CONFIG: LazyLock<EngineConfig> = LazyLock::new(|| {
    // The limits are low so that short inputs reach them.
    let limits = Limits {
        record_bytes: 512,
        json_depth: 4,
        label_bytes: 24,
        timers: 4,
        writers: 3,
        unpacked_bytes: 1 << 20,
        ..Limits::default()
    };
    EngineConfig::new(
        RuleSources::default().load(&limits).unwrap(),
        limits,
        TimestampDefaults::default(),
    )
});
