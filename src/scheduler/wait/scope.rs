//! A scope as its owner sees it: opening it, cancelling its children, and waiting for them.

use std::rc::Rc;

use super::blockers::{note_blocked_by, note_unblocked};
use super::event::{Event, Stoppable};
use super::park::wait_to_end;
use crate::scheduler::cancel::{self, Region};
use crate::scheduler::task::{CaughtPanic, Group, Reason, ScopeState, Site, Token, with_task};

pub struct Scope {
    /// Declared first, so that the region holds the last reference to its node and can reuse it.
    state: Rc<ScopeState>,
    _region: Region,
}

impl Scope {
    /// `None` outside a task.
    pub fn open(site: Site) -> Option<Scope> {
        let (owner, is_daemon, class) =
            with_task(|_, task| (task.identity(), task.is_daemon(), task.class()))?;
        let region = Region::for_scope();
        let state = Rc::new(ScopeState::new(region.node().clone(), owner, is_daemon, class, site));
        Some(Scope { state, _region: region })
    }

    pub fn state(&self) -> &Rc<ScopeState> {
        &self.state
    }

    /// Cancels the children, present and future.
    pub fn cancel(&self) {
        cancel::cancel_node(self.state.node());
    }

    /// Notes a panic of the scope's body, and cancels the children.
    pub fn report_panic(&self, panic: CaughtPanic) {
        report_panic(&self.state, panic);
    }

    /// Returns only when every child's fibre has ended, and gives the panics that were caught. Daemons
    /// are cancelled once no other child is left.
    #[track_caller]
    pub fn wait_for_children(&self) -> Vec<CaughtPanic> {
        let (workers, daemons) = (self.state.group(false), self.state.group(true));
        // A daemon may spawn another worker on its way out, hence the loop.
        loop {
            wait_to_end(&mut GroupEnd { scope: &self.state, group: workers });
            if daemons.is_empty() {
                return self.state.take_panics();
            }
            self.cancel();
            wait_to_end(&mut GroupEnd { scope: &self.state, group: daemons });
        }
    }
}

/// If the running task is a scope's child, notes its panic there and cancels its siblings.
pub fn report_panic_to_scope(panic: &CaughtPanic) {
    if let Some(scope) = with_task(|_, task| task.scope()).flatten() {
        report_panic(&scope, panic.clone());
    }
}

fn report_panic(scope: &ScopeState, panic: CaughtPanic) {
    scope.add_panic(panic);
    cancel::cancel_node(scope.node());
}

/// The event of a group's last child ending.
struct GroupEnd<'a> {
    scope: &'a ScopeState,
    group: &'a Rc<Group>,
}

impl Event for GroupEnd<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        "the children of a scope"
    }

    fn attempt(&mut self) -> Option<()> {
        self.group.is_empty().then_some(())
    }

    fn enlist(&mut self, token: Token) {
        self.scope.set_waiter(Some(token));
        note_blocked_by(self.group, token);
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        self.scope.set_waiter(None);
        note_unblocked();
        None
    }
}

impl Stoppable for GroupEnd<'_> {
    /// There is nothing to do, as the children inherit their owner's cancellation.
    fn ask_to_stop(&mut self) {}
}
