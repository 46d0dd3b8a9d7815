//! Telling one run from another, for values that outlive them.

use std::sync::Arc;

use super::current::{with_owner_of, with_tasks};
use super::inbox::Inbox;

pub struct RunMark(Arc<Inbox>);

impl RunMark {
    pub fn current() -> RunMark {
        RunMark(with_tasks(|tasks| tasks.inbox.clone()).expect("the caller is in a run"))
    }

    pub fn is_current(&self) -> bool {
        with_owner_of(&self.0, |_| ()).is_some()
    }

    pub fn is_over(&self) -> bool {
        self.0.is_orphaned()
    }
}
