//! Values that each task has its own copy of.

use std::any::Any;
use std::rc::Rc;
use std::{fmt, ptr};

use crate::scheduler::{in_task, needs_task, task};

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
            None if in_task() => panic!("a task-local value was used after its drop"),
            None => needs_task("a task-local value"),
        }
    }

    /// As [`LocalKey::with`], but `None` where that would panic.
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Option<R> {
        let key = ptr::from_ref(self).addr();
        // `work` gets its own `Rc`, since a coroutine that is suspended in it can outlive the task.
        let value = in_task().then(|| task::local(key))?.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new((self.init)());
            task::add_local(key, &value);
            // The initialiser may itself have set the value. The first one stands.
            task::local(key).unwrap_or(Some(value))
        })?;
        Some(work(value.downcast_ref().expect("a key has one type")))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
