//! A thread pool for file I/O, which may block indefinitely.
//!
//! One thread runs the jobs in FIFO order. More threads are activated when jobs need several time
//! slices, or when the queue stalls. A job is **stuck** once it has run for `STUCK_JOB_TIMEOUT`.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::pipeline::{self, Worker};
use crate::sync::lock_mutex;

/// The pool stops waiting for a job that has run for this duration.
pub(super) const STUCK_JOB_TIMEOUT: Duration = Duration::from_secs(2);
/// Replaces `STUCK_JOB_TIMEOUT` once the caller's deadline has passed.
const DEADLINE_GRACE_PERIOD: Duration = Duration::from_millis(500);
/// If no job has started for this duration, more threads are activated for the queued jobs.
const QUEUE_STALL_TIMEOUT: Duration = Duration::from_millis(100);

/// Runs one time slice, and returns whether the job must be queued again.
pub(super) type Job = Box<dyn FnMut(&mut Worker) -> bool + Send>;

/// A value that a job borrows exclusively until the job is dropped.
pub(super) struct SharedSlot<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> SharedSlot<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// Returns the value, or `None` while a job holds a reference to it.
    pub(super) fn get_if_idle(&mut self) -> Option<&mut T> {
        Arc::get_mut(&mut self.0)?.get_mut().ok()
    }

    pub(super) fn create_job(
        &self,
        mut operation: impl FnMut(&mut T, &mut Worker) -> bool + Send + 'static,
    ) -> Job {
        let value = Arc::clone(&self.0);
        Box::new(move |worker| value.lock().is_ok_and(|mut value| operation(&mut value, worker)))
    }
}

pub(super) struct ThreadPool(Arc<PoolShared>);

struct PoolShared {
    state: Mutex<PoolState>,
    work_available: Condvar,
    queue_drained: Condvar,
    core_count: usize,
}

struct PoolState {
    queue: VecDeque<Job>,
    /// The start time of each running job, oldest first.
    job_start_times: Vec<Instant>,
    /// When a job was last started or a thread was last activated.
    last_progress_time: Instant,
    idle_thread_count: usize,
    /// The number of idle threads that have been notified but have not woken yet.
    notified_thread_count: usize,
    is_closed: bool,
}

impl ThreadPool {
    pub(super) fn new() -> Self {
        let state = PoolState {
            queue: VecDeque::new(),
            job_start_times: Vec::new(),
            last_progress_time: Instant::now(),
            idle_thread_count: 0,
            notified_thread_count: 0,
            is_closed: false,
        };
        Self(Arc::new(PoolShared {
            state: Mutex::new(state),
            work_available: Condvar::new(),
            queue_drained: Condvar::new(),
            core_count: pipeline::get_thread_count(),
        }))
    }

    /// Queues `jobs`, and waits for all jobs, including those of earlier calls, except jobs that
    /// are stuck or have exceeded the grace period after `deadline`.
    pub(super) fn run_jobs(&self, jobs: Vec<Job>, deadline: Instant) {
        let mut state = self.0.lock_state();
        if !jobs.is_empty() {
            state.queue.extend(jobs);
            self.0.activate_threads(&mut state, 1);
        }
        loop {
            let job_timeout =
                if Instant::now() < deadline { STUCK_JOB_TIMEOUT } else { DEADLINE_GRACE_PERIOD };
            if state.queue.is_empty()
                && state
                    .job_start_times
                    .last()
                    .is_none_or(|start_time| start_time.elapsed() > job_timeout)
            {
                return;
            }
            if !state.queue.is_empty() && state.last_progress_time.elapsed() > QUEUE_STALL_TIMEOUT {
                // Doubling the thread count at each stall lets the pool start the jobs of hundreds
                // of files on a hung mount within one second.
                let thread_count = state.job_start_times.len().clamp(1, state.queue.len());
                if !self.0.activate_threads(&mut state, thread_count) && Instant::now() > deadline {
                    return;
                }
            }
            state = self
                .0
                .queue_drained
                .wait_timeout(state, QUEUE_STALL_TIMEOUT)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// Waits for the jobs that earlier calls left running.
    pub(super) fn wait_for_jobs(&self, deadline: Instant) {
        self.run_jobs(Vec::new(), deadline);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.0.lock_state().is_closed = true;
        self.0.work_available.notify_all();
    }
}

impl PoolShared {
    fn lock_state(&self) -> MutexGuard<'_, PoolState> {
        lock_mutex(&self.state)
    }

    /// Wakes or spawns `thread_count` threads, and returns false if a spawn fails.
    fn activate_threads(self: &Arc<Self>, state: &mut PoolState, thread_count: usize) -> bool {
        state.last_progress_time = Instant::now();
        (0..thread_count).all(|_| {
            if state.idle_thread_count > state.notified_thread_count {
                state.notified_thread_count += 1;
                self.work_available.notify_one();
                return true;
            }
            let shared = Arc::clone(self);
            std::thread::Builder::new()
                .name("reader".into())
                .spawn(move || shared.run_worker_loop())
                .is_ok()
        })
    }

    fn run_worker_loop(self: &Arc<Self>) {
        let mut worker = Worker::default();
        let mut state = self.lock_state();
        loop {
            while let Some(mut job) = state.queue.pop_front() {
                let start_time = Instant::now();
                state.last_progress_time = start_time;
                state.job_start_times.push(start_time);
                drop(state);
                // A finished job is dropped here, which releases its `SharedSlot` before
                // `queue_drained` is notified.
                let unfinished_job = job(&mut worker).then_some(job);
                state = self.lock_state();
                if let Some(index) = state
                    .job_start_times
                    .iter()
                    .position(|other_start_time| *other_start_time == start_time)
                {
                    state.job_start_times.remove(index);
                }
                if let Some(job) = unfinished_job {
                    let active_thread_count = state
                        .job_start_times
                        .iter()
                        .filter(|start_time| start_time.elapsed() < STUCK_JOB_TIMEOUT)
                        .count()
                        + state.notified_thread_count
                        + 1;
                    if !state.queue.is_empty() && active_thread_count < self.core_count {
                        self.activate_threads(&mut state, 1);
                    }
                    state.queue.push_back(job);
                }
            }
            self.queue_drained.notify_one();
            if state.idle_thread_count >= self.core_count {
                return;
            }
            state.idle_thread_count += 1;
            state = self
                .work_available
                .wait_while(state, |state| state.notified_thread_count == 0 && !state.is_closed)
                .unwrap_or_else(PoisonError::into_inner);
            if state.is_closed {
                return;
            }
            state.idle_thread_count -= 1;
            state.notified_thread_count -= 1;
        }
    }
}
