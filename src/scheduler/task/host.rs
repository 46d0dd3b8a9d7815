//! What a run knows of its *host*: the loop that steps a `Dispatcher`. A plain run has none.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Waker;

#[derive(Default)]
pub struct Host {
    /// While the host may spawn, it keeps the run going, as `main` would.
    pub may_spawn: Cell<bool>,
    /// Whether it is the host's own code that runs.
    pub is_between_steps: Cell<bool>,
    /// Whether the future that it gives to `block_on` may make steps. If not, a wait there for a task could never end.
    pub steps_in_block_on: Cell<bool>,
    /// Its waker, while that alone waits to hear of work. Calling it and dropping it are user code.
    pub waker: Cell<Option<Arc<Waker>>>,
}
