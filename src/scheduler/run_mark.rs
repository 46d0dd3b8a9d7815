//! Telling one run from another, for values that outlive them.

use std::sync::Arc;

use super::current;
use super::driver::inbox::Inbox;

pub(crate) struct RunMark(Arc<Inbox>);

impl RunMark {
    pub fn current() -> RunMark {
        RunMark(current::with_scheduler(|it| it.inbox.clone()).expect("the caller is in a run"))
    }

    pub fn is_current(&self) -> bool {
        current::with_owner_of(&self.0, |_| ()).is_some()
    }

    pub fn is_over(&self) -> bool {
        self.0.is_orphaned()
    }
}
