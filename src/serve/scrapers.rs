//! Decides when the value of a new series is released to scrapers.
//!
//! Prometheus cannot detect the increase of a counter whose first sample is 1. A new series is
//! therefore **held** at zero until every scraper has received the zero, or for
//! [`MAX_HOLD_DURATION`]. The series is then **released** to all scrapers at once, because any two
//! requests may come from the same Prometheus, which must never see a decrease. A **generation**
//! numbers the series that were first exposed in the same response.

use std::collections::VecDeque;

use crate::saved;
use crate::series::Generation;
use crate::time::{Micros, SECOND};

const MAX_SCRAPER_COUNT: usize = 256;
const MAX_RESPONSE_HISTORY_COUNT: usize = 16;
/// The minimum number of Prometheus servers assumed per scraper identity. Two servers that share an
/// IP address are indistinguishable from one server with half the scrape interval.
const MIN_SERVER_COUNT: usize = 2;
/// The bounds of a scraper's idle timeout, which is 2.5 times its scrape interval. A scraper is
/// inactive once it has sent no request for the idle timeout.
const IDLE_TIMEOUT_RANGE: (Micros, Micros) = (20 * SECOND, 150 * SECOND);
/// The scrape interval that is assumed until an interval has been measured.
const DEFAULT_SCRAPE_INTERVAL: Micros = 30 * SECOND;
/// The longest time that a series is held at zero, however many scrapers appear. Every scraper
/// whose interval is short enough to count as active scrapes at least once in this time.
const MAX_HOLD_DURATION: Micros = IDLE_TIMEOUT_RANGE.1;

/// Identifies the scraper that sent a request.
#[derive(Clone, Copy)]
pub struct ScraperId {
    /// The hash of the client's IP address and User-Agent.
    pub identity: u64,
    /// The connection's unique ID.
    pub connection_id: u64,
}

#[derive(Debug, Default)]
pub(super) struct ScraperTracker {
    generation: Generation,
    /// The newest released generation. Series of later generations are exposed as zero.
    released_generation: Generation,
    /// Each generation after `released_generation`, with the time of its first response, oldest
    /// first.
    held_generations: VecDeque<(Generation, Micros)>,
    /// Whether scrapers may have received series that the saved state lacks. Holding those series
    /// at zero would make Prometheus count their values twice, so the next response releases every
    /// series.
    is_state_stale: bool,
    /// The known scrapers, ordered by the time of their last request, oldest first.
    scrapers: Vec<Scraper>,
    is_unsaved: bool,
}

#[derive(Debug)]
struct Scraper {
    identity: u64,
    /// The last `MAX_RESPONSE_HISTORY_COUNT` responses to this scraper, oldest first.
    responses: VecDeque<ServedResponse>,
}

#[derive(Debug)]
struct ServedResponse {
    generation: Generation,
    /// `None` if the response was served by an earlier exporter process.
    connection_id: Option<u64>,
    time: Micros,
}

impl Scraper {
    /// The newest generation that every server with this identity has received.
    fn received_generation(&self) -> Option<Generation> {
        // The server count is estimated from the number of reused connections, because each server
        // reuses one connection unless its scrape interval is long.
        let connection_ids = || self.responses.iter().filter_map(|response| response.connection_id);
        let reused_ids = connection_ids()
            .filter(|&id| connection_ids().filter(|&other_id| other_id == id).count() > 1);
        let server_count = reused_ids.collect::<foldhash::HashSet<_>>().len().max(MIN_SERVER_COUNT);
        self.responses.iter().nth_back(server_count - 1).map(|response| response.generation)
    }

    fn is_active(&self, now: Micros) -> bool {
        let current_process_responses =
            || self.responses.iter().filter(|response| response.connection_id.is_some());
        let interval = current_process_responses()
            .zip(current_process_responses().skip(1))
            .map(|(earlier, later)| later.time - earlier.time)
            .max();
        let idle_timeout = (interval.unwrap_or(DEFAULT_SCRAPE_INTERVAL) * 5 / 2)
            .clamp(IDLE_TIMEOUT_RANGE.0, IDLE_TIMEOUT_RANGE.1);
        self.responses.back().is_some_and(|last_response| now - last_response.time < idle_timeout)
    }
}

impl ScraperTracker {
    pub(super) fn next_generation(&self) -> Generation {
        self.generation.saturating_add(1)
    }

    /// Records a scrape response, and returns the newest released generation.
    pub(super) fn record_response(
        &mut self,
        scraper_id: ScraperId,
        has_new_series: bool,
        now: Micros,
    ) -> Generation {
        if has_new_series {
            self.generation = self.next_generation();
            self.held_generations.push_back((self.generation, now));
        }
        let current_scraper =
            self.scrapers.extract_if(.., |scraper| scraper.identity == scraper_id.identity).next();
        let active_scrapers =
            self.scrapers.iter().filter(|scraper| scraper.is_active(now)).chain(&current_scraper);
        let min_received_generation = active_scrapers
            .map(|scraper| scraper.received_generation().unwrap_or(0))
            .min()
            .unwrap_or(0);
        self.is_unsaved |= current_scraper.is_none() || self.released_generation < self.generation;
        self.released_generation = self.released_generation.max(min_received_generation);
        if std::mem::take(&mut self.is_state_stale) {
            self.released_generation = self.generation;
        }
        self.release_expired_holds(now);

        let mut scraper = current_scraper
            .unwrap_or(Scraper { identity: scraper_id.identity, responses: VecDeque::new() });
        scraper
            .responses
            .drain(..scraper.responses.len().saturating_sub(MAX_RESPONSE_HISTORY_COUNT - 1));
        scraper.responses.push_back(ServedResponse {
            generation: self.generation,
            connection_id: Some(scraper_id.connection_id),
            time: now,
        });
        self.scrapers.drain(..self.scrapers.len().saturating_sub(MAX_SCRAPER_COUNT - 1));
        self.scrapers.push(scraper);
        self.released_generation
    }

    fn release_expired_holds(&mut self, now: Micros) {
        while let Some(&(generation, held_since)) = self.held_generations.front()
            && (generation <= self.released_generation || now - held_since >= MAX_HOLD_DURATION)
        {
            self.released_generation = self.released_generation.max(generation);
            self.held_generations.pop_front();
        }
    }

    /// Returns a copy without scrapers, whose next response releases every series.
    pub(super) fn to_stale(&self) -> Self {
        Self {
            generation: self.generation,
            released_generation: self.generation,
            held_generations: VecDeque::new(),
            is_state_stale: true,
            scrapers: Vec::new(),
            is_unsaved: true,
        }
    }

    pub(super) fn take_unsaved_flag(&mut self) -> bool {
        std::mem::take(&mut self.is_unsaved)
    }

    pub(super) fn save(&self) -> saved::Exporter {
        let scrapers = self.scrapers.iter().map(|scraper| saved::Scraper {
            identity: scraper.identity,
            response_generations: scraper
                .responses
                .iter()
                .map(|response| response.generation)
                .collect(),
        });
        saved::Exporter {
            created_at: None,
            last_rescan_time: None,
            generation: self.generation,
            released_generation: self.released_generation,
            scrapers: scrapers.collect(),
        }
    }

    /// Restores `saved` with all response times set to `now`, so that the exporter's downtime does
    /// not make a scraper inactive.
    pub(super) fn restore(saved: saved::Exporter, now: Micros) -> Self {
        let scrapers = saved.scrapers.into_iter().map(|scraper| Scraper {
            identity: scraper.identity,
            responses: scraper
                .response_generations
                .into_iter()
                .map(|generation| ServedResponse { generation, connection_id: None, time: now })
                .collect(),
        });
        Self {
            generation: saved.generation,
            released_generation: saved.released_generation,
            held_generations: [(saved.generation, now)].into(),
            is_state_stale: false,
            scrapers: scrapers.collect(),
            is_unsaved: false,
        }
    }
}
