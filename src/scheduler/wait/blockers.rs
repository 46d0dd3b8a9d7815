//! Telling the scheduler which tasks a wait depends on, for dumps and for the search for cycles.

use std::rc::Rc;

use super::queue::Key;
use super::token::Token;
use crate::scheduler::current;
use crate::scheduler::task::group::Group;

/// Makes the running task a member of `group`. `None` outside a task.
#[inline]
pub(crate) fn join_group(group: &Group) -> Option<Key> {
    current::with_task(|_, task| group.add(task.as_member()))
}

/// Notes that the running task's wait cannot end until members of `group` act. A select can end in other
/// ways, so nothing is noted for one.
#[inline]
pub(crate) fn note_blocked_by(group: &Rc<Group>, token: Token) {
    current::with_task(|scheduler, task| {
        if token.is_outside_select() {
            task.set_awaits(Some(group.clone()));
            scheduler.tasks.note_blocked();
        }
    });
}

/// Undoes [`note_blocked_by`].
#[inline]
pub(crate) fn note_unblocked() {
    current::with_task(|_, task| task.set_awaits(None));
}
