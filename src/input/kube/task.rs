//! Background tasks whose lifetime is tied to a handle.

use tokio::runtime::Handle;
use tokio::task::AbortHandle;

/// A task on the API client's thread. Dropping the handle aborts the task.
pub(super) struct Task(AbortHandle);

impl Task {
    pub(super) fn spawn_on(
        runtime: &Handle,
        future: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        Self(runtime.spawn(future).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
