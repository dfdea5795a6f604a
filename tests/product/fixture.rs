//! Fixtures that run the engine and the follower in the test process, with an adjustable clock.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use ctrlog::testing::*;

use crate::support::{HIT_RULES, Metrics, TestDirectory};

pub fn load_rules(builtin: &str, text: &str) -> Rules {
    let sources = RuleSources { builtin: builtin.parse().unwrap(), ..RuleSources::default() };
    sources
        .load_texts(vec![("rules.yaml".into(), text.into())], &Limits::default())
        .unwrap_or_else(|error| panic!("{error}"))
}

pub fn create_config(builtin: &str, text: &str) -> EngineConfig {
    EngineConfig::new(load_rules(builtin, text), Limits::default(), TimestampDefaults::default())
}

pub static BUILTIN_CONFIG: LazyLock<EngineConfig> = LazyLock::new(|| create_config("all", ""));

pub fn parse_snapshot(snapshot: MetricsSnapshot) -> Metrics {
    let mut text = String::new();
    let rules = Arc::clone(&snapshot.rules);
    snapshot.encode(ExpositionFormat::Text, &mut text).unwrap();
    Metrics::parse(&text).with_rules(&rules)
}

pub fn route_blocks(engine: &mut Engine, stream: &str, blocks: &[(&[u8], Arrival)]) -> Router {
    let mut router = Router::new(&Identity::from_name(stream), engine.config());
    let items = blocks.iter().map(|(block, arrival)| StreamItem::Lines(block, *arrival));
    for item in items.chain([StreamItem::End]) {
        router.process_unobserved(item, engine, 0);
    }
    router
}

/// Returns the metrics of `blocks`, and asserts that the prefiltered and plain strategies agree.
pub fn count_blocks(config: &EngineConfig, blocks: &[(&[u8], Arrival)]) -> Metrics {
    let [prefiltered, plain] =
        [MatchStrategy::Prefiltered, MatchStrategy::Exhaustive].map(|strategy| {
            let mut router =
                route_blocks(&mut Engine::with_strategy(config, strategy), "log", blocks);
            (
                parse_snapshot(MetricsSnapshot::new(&config.rules, router.snapshot_values())),
                router.counters.match_counts,
            )
        });
    assert_eq!(prefiltered, plain, "the prefilter changed the result");
    prefiltered.0
}

pub fn count_log(config: &EngineConfig, log: impl AsRef<[u8]>) -> Metrics {
    count_blocks(config, &[(log.as_ref(), Arrival::Before(now()))])
}

/// A follower of files in a temporary directory. The follower runs only during method calls.
pub struct FollowerFixture {
    pub directory: TestDirectory,
    pub limits: Limits,
    rules: Arc<Rules>,
    pub inputs: String,
    clock_offset: Arc<AtomicI64>,
    running_follower: Option<Follower>,
}

impl FollowerFixture {
    /// Creates a fixture that applies `HIT_RULES` to the space-separated `inputs`.
    pub fn new(inputs: &str) -> Self {
        static COMPILED_HIT_RULES: LazyLock<Arc<Rules>> =
            LazyLock::new(|| Arc::new(load_rules("none", HIT_RULES)));
        Self::with_rules(inputs, Arc::clone(&COMPILED_HIT_RULES))
    }

    pub fn with_rules(inputs: &str, rules: Arc<Rules>) -> Self {
        Self {
            directory: TestDirectory::new(),
            limits: Limits::default(),
            rules,
            inputs: inputs.into(),
            clock_offset: Arc::default(),
            running_follower: None,
        }
    }

    /// Returns the follower, after starting it from the saved state if it is not running.
    pub fn get_or_start_follower(&mut self) -> &mut Follower {
        self.running_follower.get_or_insert_with(|| {
            let mut store = StateStore::open(&self.directory.get_path(".state")).unwrap();
            store.is_sync_enabled = false;
            let inputs: Vec<_> =
                self.inputs.split(' ').map(|input| self.directory.get_path(input)).collect();
            let mut config =
                EngineConfig::new(Rules::default(), self.limits, TimestampDefaults::default());
            config.rules = Arc::clone(&self.rules);
            let clock_offset = Arc::clone(&self.clock_offset);
            let clock = Box::new(move || now() + clock_offset.load(Ordering::Relaxed));
            Follower::start(
                config,
                Inputs::new(&inputs, &[]).unwrap(),
                Some(store),
                Arc::new(|| {}),
                clock,
            )
            .unwrap()
        })
    }

    /// Reads the files already discovered, without rescanning the inputs or saving state.
    pub fn poll_files(&mut self) {
        assert!(self.get_or_start_follower().read_all_streams(get_distant_deadline()));
    }

    /// Scrapes as `scraper` and commits the state, as the server does for a `/metrics` request.
    pub fn scrape_as(&mut self, scraper: Option<&str>) -> Metrics {
        let snapshot = self
            .get_or_start_follower()
            .scrape(scraper.map(create_scraper_id), get_distant_deadline());
        self.save_state();
        parse_snapshot(snapshot)
    }

    pub fn scrape_metrics(&mut self) -> Metrics {
        self.scrape_as(None)
    }

    pub fn scrape_hit_count(&mut self) -> usize {
        self.scrape_metrics().hit_count()
    }

    pub fn save_state(&mut self) {
        if let Some(commit_handle) =
            self.running_follower.as_mut().and_then(|follower| follower.save(true))
        {
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(commit_handle.wait_for_commit());
        }
    }

    pub fn simulate_crash(&mut self) {
        self.running_follower = None;
    }

    pub fn skip_seconds(&mut self, seconds: i64) {
        self.clock_offset.fetch_add(seconds * SECOND, Ordering::Relaxed);
    }

    pub fn get_error_count(&mut self) -> u64 {
        self.get_or_start_follower()
            .collect_status()
            .sources
            .iter()
            .map(|source| source.error_count)
            .sum()
    }

    /// Returns the number of gaps between the start of the follower and the last scrape.
    pub fn get_gap_count(&mut self) -> u64 {
        self.get_or_start_follower().activity().gap_count
    }

    /// Returns the files in `directory` that this process has open, excluding the state files.
    pub fn list_open_files(&self) -> Vec<String> {
        let targets = std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        let relative_paths = targets.filter_map(|target| {
            Some(target.strip_prefix(self.directory.get_path("")).ok()?.display().to_string())
        });
        relative_paths.filter(|name| !name.starts_with(".state")).collect()
    }
}

/// Returns the ID of the scraper `name` on a new connection.
pub fn create_scraper_id(name: &str) -> ScraperId {
    static NEXT_CONNECTION_ID: AtomicI64 = AtomicI64::new(0);
    ScraperId {
        identity: xxhash_rust::xxh3::xxh3_64(name.as_bytes()),
        connection_id: NEXT_CONNECTION_ID.fetch_add(1, Ordering::Relaxed) as u64,
    }
}

pub fn get_distant_deadline() -> Instant {
    Instant::now() + Duration::from_secs(600)
}

/// Returns a proptest configuration with a fixed seed. `PROPTEST_CASES` overrides `case_count`.
pub fn create_seeded_config(case_count: u32) -> proptest::test_runner::Config {
    let case_count = std::env::var("PROPTEST_CASES")
        .map_or(case_count, |case_count| case_count.parse().unwrap());
    proptest::test_runner::Config {
        cases: case_count,
        rng_seed: proptest::test_runner::RngSeed::Fixed(10914),
        failure_persistence: None,
        ..Default::default()
    }
}
