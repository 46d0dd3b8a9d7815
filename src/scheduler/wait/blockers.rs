//! Telling the scheduler which tasks a wait depends on, for dumps and for the search for cycles.

use std::rc::Rc;

use crate::scheduler::base::Key;
use crate::scheduler::task::{Group, Token, with_task};

/// Makes the running task a member of `group`. `None` outside a task.
#[inline]
pub fn join_group(group: &Group) -> Option<Key> {
    with_task(|_, task| group.add(task.as_member()))
}

/// Notes that the running task's wait cannot end until members of `group` act. A select can end in other
/// ways, so nothing is noted for one.
#[inline]
pub fn note_blocked_by(group: &Rc<Group>, token: Token) {
    with_task(|tasks, task| {
        if token.is_outside_select() {
            task.set_awaits(Some(group.clone()));
            tasks.note_blocked();
        }
    });
}

/// Undoes [`note_blocked_by`].
#[inline]
pub fn note_unblocked() {
    with_task(|_, task| task.set_awaits(None));
}
