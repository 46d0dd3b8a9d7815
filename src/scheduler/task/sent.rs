//! A task that has been sent to a scheduler, perhaps from another thread, and has not started.

use std::sync::Arc;

use super::identity::Site;

pub trait Work: Send + Sync {
    /// All that the task does. It is called once. It must drop the task's locals, and a panic that it lets out aborts.
    fn run(self: Arc<Self>);
}

pub struct SentTask {
    /// It is shared, so that one allocation can serve both the task and its handle.
    pub work: Arc<dyn Work>,
    pub site: Site,
}
