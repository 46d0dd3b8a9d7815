//! Finding the run and the task that the calling code is in. The closures here must keep the rule of
//! [`base::current`](current): they call no user code.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::inbox::{Inbox, Mail};
use super::record::Task;
use super::tasks::Tasks;
use super::token::Token;
use crate::scheduler::base::current::{self, Current};

thread_local! {
    static TASKS: Current<Tasks> = const { Current::none() };
    /// The running task. Only this thread writes to it, but the watchdog's thread reads it.
    static TASK: AtomicPtr<Task> = const { AtomicPtr::new(ptr::null_mut()) };
}

#[inline]
fn task() -> *const Task {
    TASK.with(|task| task.load(Relaxed))
}

#[inline]
fn set_task(task: *const Task) {
    TASK.with(|place| place.store(task.cast_mut(), Relaxed));
}

/// Where this thread keeps its running task, for as long as the thread lives.
pub fn place_of_task() -> *const AtomicPtr<Task> {
    TASK.with(ptr::from_ref)
}

impl Tasks {
    pub fn set_current(this: Option<&'static Tasks>) {
        current::set(&TASKS, this);
    }
}

/// Makes `task` the current one while `turn` runs. Only the dispatcher calls this.
#[inline(always)]
pub fn enter_task<T>(task: &Task, turn: impl FnOnce() -> T) -> T {
    set_task(task);
    let value = turn();
    set_task(ptr::null());
    value
}

/// Within [`enter_task`], runs `work` as the dispatcher's own code. It may call user code, and must not unwind.
#[cold]
pub fn outside_task(work: impl FnOnce()) {
    let task = task();
    set_task(ptr::null());
    work();
    set_task(task);
}

/// Calls `work` if this thread is inside a run, in a task or not.
#[inline(always)]
pub fn with_tasks<T>(work: impl FnOnce(&Tasks) -> T) -> Option<T> {
    current::with(&TASKS, work)
}

/// Calls `work` if this thread is inside the run that `inbox` belongs to. Other threads must send mail.
#[inline]
pub fn with_owner_of<T>(inbox: &Inbox, work: impl FnOnce(&Tasks) -> T) -> Option<T> {
    with_tasks(|tasks| ptr::eq(&*tasks.inbox, inbox).then(|| work(tasks)))?
}

/// Calls `work` if a task is running.
#[inline(always)]
pub fn with_task<T>(work: impl FnOnce(&Tasks, &Task) -> T) -> Option<T> {
    // SAFETY: only the dispatcher sets the task, so the run's `Tasks` are set too. Their table keeps the task's record until
    // its code has returned, and by the module's rule `work` ends before that.
    let (task, tasks) = unsafe { (task().as_ref()?, &*current::pointer(&TASKS)) };
    Some(work(tasks, task))
}

/// Ends the wait of a task of this scheduler. False if it has ended already.
#[inline(always)]
pub fn claim(token: Token) -> bool {
    with_tasks(
        #[inline(always)]
        |tasks| tasks.claim(token),
    ) == Some(true)
}

/// Ends the wait of a task of the scheduler that has this `inbox`: at once on its own thread, and by mail from any other.
#[inline]
pub fn claim_from_anywhere(token: Token, inbox: &Inbox) {
    if with_owner_of(inbox, |tasks| tasks.claim(token)).is_none() {
        inbox.post(Mail::Wake(token));
    }
}

/// Whether this thread is inside a run. The dispatcher is, and so are a `log` back end that it calls and a host between steps.
pub fn in_run() -> bool {
    with_tasks(|_| ()).is_some()
}

#[inline]
pub fn in_task() -> bool {
    !task().is_null()
}

/// Whether the caller is a `Dispatcher`'s host, between two steps.
pub fn in_host() -> bool {
    with_tasks(|tasks| tasks.host.is_between_steps.get()) == Some(true)
}

/// The panic of a call that cannot work without a scheduler.
#[cold]
#[track_caller]
pub fn needs_task(what: &str) -> ! {
    if in_host() {
        panic!(
            "{what} needs a task, and the code between a `Dispatcher`'s steps is in none: spawn one to do it"
        )
    }
    panic!("{what} needs a scheduler: call it from a task, inside `turnwise::run`")
}
