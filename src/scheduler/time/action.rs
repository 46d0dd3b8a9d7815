//! What a timer does when its time comes.

use std::rc::Rc;
use std::task::Waker;

use crate::scheduler::cancel::tree::Node;
use crate::scheduler::task::identity::Slot;
use crate::scheduler::wait::token::Token;

pub enum Action {
    /// Ends a sleep, or a wait that has a limit of its own.
    Wake(Token),
    /// Ends a future's sleep. Waking it and dropping it are user code.
    Call(Waker),
    /// Cancels the code inside a task's bare timeout.
    TimeOut(Slot),
    /// Cancels the code inside a timeout that has a node.
    Cancel(Rc<Node>),
}
