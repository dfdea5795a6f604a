//! Scans arbitrary bytes as a file, export or archive. The scan must succeed or return an error.

#![no_main]

mod packs;

use ctrlog::testing::*;
use packs::BUILTIN_CONFIG;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::with_prefix("log").unwrap();
    std::fs::write(&file, bytes).unwrap();
    let inputs = Inputs::new(&[file.path().into()], &[]).unwrap();
    match BatchReader::open(BUILTIN_CONFIG.clone(), inputs).and_then(BatchReader::scan_streams) {
        Ok(snapshot) => snapshot.encode(ExpositionFormat::Text, &mut String::new()).unwrap(),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
