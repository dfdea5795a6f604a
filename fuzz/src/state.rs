//! Restores arbitrary bytes as saved state. Startup must succeed or return an error.

#![no_main]

mod packs;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ctrlog::testing::*;
use packs::BUILTIN_CONFIG;

/// Recomputes the line checksums of `state`, so that mutated lines reach the parser.
fn with_checksums(state: &[u8]) -> Vec<u8> {
    let lines = state.split(|&byte| byte == b'\n').map(|line| match line.get(16..) {
        Some([b'\t', content @ ..]) => {
            [format!("{:016x}\t", xxhash_rust::xxh3::xxh3_64(content)).as_bytes(), content].concat()
        }
        _ => line.to_vec(),
    });
    lines.collect::<Vec<_>>().join(&b'\n')
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let state_directory = tempfile::tempdir().unwrap();
    std::fs::write(state_directory.path().join("state"), with_checksums(bytes)).unwrap();
    let inputs = Inputs::new(&["/nonexistent/*.log".into()], &[]).unwrap();
    let start_result = StateStore::open(state_directory.path()).and_then(|mut store| {
        store.is_sync_enabled = false;
        Follower::start(BUILTIN_CONFIG.clone(), inputs, Some(store), Arc::new(|| {}), Box::new(now))
    });
    match start_result {
        Ok(mut follower) => {
            let snapshot = follower.scrape(None, Instant::now() + Duration::from_secs(60));
            snapshot.encode(ExpositionFormat::Text, &mut String::new()).unwrap();
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
