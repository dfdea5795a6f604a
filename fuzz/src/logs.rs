//! Processes arbitrary bytes as a log. The metrics must be equal with and without the prefilter.

#![no_main]

mod packs;

use ctrlog::testing::*;
use packs::BUILTIN_CONFIG;

/// Returns the sorted exposition lines for `log`.
fn render_metrics(log: &[u8], strategy: MatchStrategy) -> Vec<String> {
    let mut engine = Engine::with_strategy(&BUILTIN_CONFIG, strategy);
    let mut router = Router::new(&Identity::from_name("log"), &BUILTIN_CONFIG);
    for item in [StreamItem::Lines(log, Arrival::Before(1_750_000_000 * SECOND)), StreamItem::End] {
        router.process_unobserved(item, &mut engine, 0);
    }
    let mut text = String::new();
    MetricsSnapshot::new(&BUILTIN_CONFIG.rules, router.snapshot_values())
        .encode(ExpositionFormat::Text, &mut text)
        .unwrap();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let [prefiltered, plain] = [MatchStrategy::Prefiltered, MatchStrategy::Exhaustive]
        .map(|strategy| render_metrics(log, strategy));
    assert_eq!(
        prefiltered.iter().zip(&plain).find(|(prefiltered, plain)| prefiltered != plain),
        None
    );
    assert_eq!(prefiltered.len(), plain.len());
});
