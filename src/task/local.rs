//! Values that each task has its own copy of.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::{fmt, ptr};

use crate::scheduler::{self, in_task, needs_task};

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
///     REQUEST.set(7);
///     assert_eq!(turnwise::spawn(|| REQUEST.get()).join().unwrap(), 0);
///     assert_eq!(REQUEST.get(), 7);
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
        self.with_initialiser(self.init, work)
    }

    #[track_caller]
    fn with_initialiser<R>(
        &'static self,
        init: impl FnOnce() -> T,
        work: impl FnOnce(&T) -> R,
    ) -> R {
        match self.value(init).map(|value| work(&value)) {
            Some(result) => result,
            None if in_task() => panic!("a task-local value was used after its drop"),
            None => needs_task("a task-local value"),
        }
    }

    /// As [`LocalKey::with`], but `None` where that would panic.
    pub fn try_with<R>(&'static self, work: impl FnOnce(&T) -> R) -> Option<R> {
        self.value(self.init).map(|value| work(&value))
    }

    /// The caller gets its own `Rc`, since a coroutine that is suspended with it can outlive the task.
    fn value(&'static self, init: impl FnOnce() -> T) -> Option<Rc<T>> {
        let key = ptr::from_ref(self).addr();
        let value = in_task().then(|| scheduler::task_local(key))?.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new(init());
            scheduler::add_local(key, &value);
            // The initialiser may itself have set the value. The first one stands.
            scheduler::task_local(key).unwrap_or(Some(value))
        })?;
        Some(value.downcast().expect("a key has one type"))
    }
}

/// Each of these panics where [`LocalKey::with`] does, and a `RefCell`'s also if it is borrowed.
macro_rules! cell_methods {
    ($cell:ident) => {
        impl<T> LocalKey<$cell<T>> {
            /// Sets the running task's value. If it has none yet, the initialiser does not run.
            #[track_caller]
            pub fn set(&'static self, value: T) {
                let value = Cell::new(Some(value));
                let init = || $cell::new(value.take().expect("only this takes it first"));
                self.with_initialiser(init, |cell| drop(value.take().map(|new| cell.replace(new))));
            }

            /// Sets the running task's value, and returns the old one.
            #[track_caller]
            pub fn replace(&'static self, value: T) -> T {
                self.with(|cell| cell.replace(value))
            }

            /// Takes the running task's value, and leaves the default.
            #[track_caller]
            pub fn take(&'static self) -> T
            where
                T: Default,
            {
                self.with($cell::take)
            }
        }
    };
}

cell_methods!(Cell);
cell_methods!(RefCell);

impl<T: Copy> LocalKey<Cell<T>> {
    /// A copy of the running task's value.
    #[track_caller]
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }
}

impl<T> LocalKey<RefCell<T>> {
    /// Calls `work` with the running task's value borrowed.
    #[track_caller]
    pub fn with_borrow<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        self.with(|cell| work(&cell.borrow()))
    }

    /// Calls `work` with the running task's value borrowed for change.
    #[track_caller]
    pub fn with_borrow_mut<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| work(&mut cell.borrow_mut()))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}
