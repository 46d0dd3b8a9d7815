//! Values that each task has its own copy of.

use std::any::Any;
use std::rc::Rc;
use std::{fmt, ptr};

use crate::scheduler::current;

/// Declares a [`LocalKey`]: a value of which each task has its own, as `thread_local!` does for
/// threads.
///
/// ```
/// use std::cell::Cell;
///
/// turnwise::task_local! {
///     static REQUEST: Cell<u32> = Cell::new(0);
/// }
///
/// turnwise::run(|| {
///     REQUEST.with(|request| request.set(7));
///     assert_eq!(turnwise::spawn(|| REQUEST.with(Cell::get)).join().unwrap(), 0);
///     assert_eq!(REQUEST.with(Cell::get), 7);
/// });
/// ```
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr);* $(;)?) => {
        $(
            $(#[$attribute])*
            $visibility static $name: $crate::task::LocalKey<$type> = $crate::task::LocalKey::__new(|| $init);
        )*
    };
}

/// The key to a value declared with [`task_local!`].
///
/// A task's value is made on first use, and dropped when the task ends. Children do not inherit it.
pub struct LocalKey<T: 'static> {
    init: fn() -> T,
}

impl<T> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(init: fn() -> T) -> LocalKey<T> {
        LocalKey { init }
    }

    /// Calls `work` with the running task's value. `work` may wait.
    ///
    /// # Panics
    ///
    /// Outside a task, and in a destructor that runs as the task ends, if this value has already gone.
    #[track_caller]
    pub fn with<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        match self.try_with(work) {
            Some(result) => result,
            None if current::in_task() => panic!("a task-local value was used after its drop"),
            None => current::needs_task("a task-local value"),
        }
    }

    /// As [`LocalKey::with`], but `None` where that would panic.
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Option<R> {
        let key = ptr::from_ref(self).addr();
        let find = || {
            current::with_task(|_, task| {
                let locals = task.extras().locals.borrow();
                locals.iter().find(|(other, _)| *other == key).map(|(_, value)| value.clone())
            })
        };
        // `work` gets its own `Rc`, since a coroutine that is suspended in it can outlive the task.
        let value = find()?.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new((self.init)());
            current::with_task(|_, task| {
                task.extras().locals.borrow_mut().push((key, Some(value.clone())))
            });
            // The initialiser may itself have set the value. The first one stands.
            find().flatten().unwrap_or(Some(value))
        })?;
        Some(work(value.downcast_ref().expect("a key has one type")))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// Takes out the running task's newest value. Its key stays behind until all have been taken, so
/// that a destructor cannot make the value anew without end.
#[inline(always)]
pub(super) fn pop() -> Option<Rc<dyn Any>> {
    current::with_task(|_, task| {
        let mut locals = task.extras_if_any()?.locals.borrow_mut();
        let newest = locals.iter_mut().rev().find_map(|(_, value)| value.take());
        if newest.is_none() {
            locals.clear();
        }
        newest
    })?
}
