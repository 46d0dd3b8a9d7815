//! Cancelling a task from any thread.

use std::sync::Arc;

use crate::scheduler::driver::inbox::{Inbox, Mail};
use crate::scheduler::task::group::Member;
use crate::scheduler::{Scheduler, current};

pub(crate) struct RemoteTask {
    task: Member,
    inbox: Arc<Inbox>,
}

impl RemoteTask {
    /// The running task.
    pub fn current() -> RemoteTask {
        current::with_task(|it, task| RemoteTask {
            task: task.as_member(),
            inbox: it.inbox.clone(),
        })
        .expect("a job runs in a task")
    }

    /// It does nothing if the task has ended by the time its scheduler hears.
    pub fn cancel(&self) {
        if current::with_owner_of(&self.inbox, |it| cancel_member(it, self.task)).is_none() {
            self.inbox.post(Mail::Cancel(self.task));
        }
    }
}

pub(in crate::scheduler) fn cancel_member(scheduler: &Scheduler, member: Member) {
    if let Some(task) = scheduler.tasks.table().member(member) {
        super::cancel_whole_task(scheduler, &task);
    }
}
