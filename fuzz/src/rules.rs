//! Loads arbitrary text as a rule file. Loading must return an error, or the examples must not panic.

#![no_main]

use std::sync::LazyLock;

use ctrlog::testing::*;

static LIMITS: LazyLock<Limits> = LazyLock::new(Limits::default);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let sources = RuleSources { builtin: "none".parse().unwrap(), ..RuleSources::default() };
    match sources.load_texts(vec![("fuzz.yaml".into(), text.into())], &LIMITS) {
        Ok(rules) => {
            let config = EngineConfig::new(rules, *LIMITS, TimestampDefaults::default());
            for error in run_examples(&config, |_| true).1 {
                assert!(error.to_string().starts_with("fuzz.yaml"));
            }
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
