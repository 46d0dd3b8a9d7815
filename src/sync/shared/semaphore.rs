//! A limit that spans threads.

use std::sync::Arc;
use std::time::Duration;

use super::permits::Permits;

crate::sync::semaphore::semaphore! {
    /// A count of permits that tasks on any core, and threads, wait for.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use turnwise::{runtime::Runtime, sync::shared::Semaphore};
    ///
    /// let (runtime, limit) = (Runtime::new()?, Arc::new(Semaphore::new(2)));
    /// for _ in 0..10 {
    ///     let permit = limit.clone().acquire_owned()?;
    ///     runtime.handle().spawn(move || turnwise::yield_now().map(|()| drop(permit)))?;
    /// }
    /// let _all_have_ended = limit.acquire_many(2)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    Arc, "a shared semaphore"
}
