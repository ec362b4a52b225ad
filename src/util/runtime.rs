//! Runs async code from code that is not async.

use tokio::runtime::{Builder, Runtime};

use super::error::{Error, Result};

/// A tokio runtime whose end waits for nothing. A name lookup or a login plugin that hangs must not hold up the exit.
pub struct Runner(Option<Runtime>);

impl Runner {
    /// Has one thread for each core.
    pub fn on_all_cores() -> Result<Self> {
        Self::build(Builder::new_multi_thread())
    }

    /// Uses only the caller's thread. That suits many small requests, each of which would otherwise cross threads twice.
    pub fn on_this_thread() -> Result<Self> {
        Self::build(Builder::new_current_thread())
    }

    fn build(mut builder: Builder) -> Result<Self> {
        let runtime = builder.enable_all().max_blocking_threads(64).build();
        let runtime = runtime.map_err(|cause| Error::failed(format!("cannot start: {cause}")))?;
        Ok(Self(Some(runtime)))
    }

    /// Runs `work` to its end.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("only `drop` takes the runtime").block_on(work)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
