//! Cancelling a task from any thread.

use std::sync::Arc;

use super::marking::cancel_member;
use crate::scheduler::task::{Inbox, Mail, Member, with_owner_of, with_task};

pub struct RemoteTask {
    task: Member,
    inbox: Arc<Inbox>,
}

impl RemoteTask {
    /// The running task.
    pub fn current() -> RemoteTask {
        with_task(|tasks, task| RemoteTask { task: task.as_member(), inbox: tasks.inbox.clone() })
            .expect("a job runs in a task")
    }

    /// It does nothing if the task has ended by the time its scheduler hears.
    pub fn cancel(&self) {
        if with_owner_of(&self.inbox, |it| cancel_member(it, self.task)).is_none() {
            self.inbox.post(Mail::Cancel(self.task));
        }
    }
}
