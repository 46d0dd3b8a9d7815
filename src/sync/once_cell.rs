//! A value that is made once, by an initialiser that may wait.
//!
//! Whoever has the one permit runs the initialiser. Once there is a value, permits are added for all who wait.

use super::permits::Permits;

/// Defines `OnceCell`, on the `Permits` that is in scope. `$cell` is std's cell of the same kind.
macro_rules! once_cell {
    ($(#[$docs:meta])* $cell:ty, $permits:expr) => {
        use std::{fmt, io};

        $(#[$docs])*
        pub struct OnceCell<T> {
            value: $cell,
            permits: Permits,
        }

        impl<T> OnceCell<T> {
            /// An empty cell.
            pub const fn new() -> OnceCell<T> {
                OnceCell { value: <$cell>::new(), permits: $permits }
            }

            /// The value, if there is one yet.
            pub fn get(&self) -> Option<&T> {
                self.value.get()
            }

            /// As [`OnceCell::get`], for changing the value.
            pub fn get_mut(&mut self) -> Option<&mut T> {
                self.value.get_mut()
            }

            /// Fills the cell. It gives `value` back if the cell is full or an initialiser is at work, and never waits.
            pub fn set(&self, value: T) -> Result<(), T> {
                let Some(_turn) = self.permits.try_acquire(1) else { return Err(value) };
                self.value.set(value).inspect(|()| self.let_all_in())
            }

            /// The value, which `init` makes if there is none yet. Other callers wait meanwhile.
            ///
            /// # Errors
            ///
            /// Only [cancellation](crate#cancellation), and only while the cell is empty. If `init` waits, and so can
            /// fail, use [`OnceCell::get_or_try_init`].
            #[track_caller]
            pub fn get_or_init(&self, init: impl FnOnce() -> T) -> io::Result<&T> {
                self.get_or_try_init(|| Ok(init()))
            }

            /// As [`OnceCell::get_or_init`]. If `init` fails or panics, the cell stays empty, and the caller who has waited
            /// longest runs its own. `init` must not ask the same cell, as it would wait for itself.
            #[track_caller]
            pub fn get_or_try_init<E: From<io::Error>>(
                &self,
                init: impl FnOnce() -> Result<T, E>,
            ) -> Result<&T, E> {
                if let Some(value) = self.get() {
                    return Ok(value);
                }
                let _turn = self.permits.acquire(1, "the initialiser of a cell")?;
                if let Some(value) = self.get() {
                    return Ok(value);
                }
                let value = init()?;
                let value = self.value.get_or_init(|| value);
                self.let_all_in();
                Ok(value)
            }

            fn let_all_in(&self) {
                self.permits.release(usize::MAX / 2);
            }

            /// Takes the value out, and leaves the cell empty.
            pub fn take(&mut self) -> Option<T> {
                std::mem::take(self).into_inner()
            }

            /// The value, if there is one.
            pub fn into_inner(self) -> Option<T> {
                self.value.into_inner()
            }
        }

        impl<T> Default for OnceCell<T> {
            fn default() -> Self {
                OnceCell::new()
            }
        }

        impl<T> From<T> for OnceCell<T> {
            fn from(value: T) -> Self {
                OnceCell { value: value.into(), permits: $permits }
            }
        }

        impl<T: fmt::Debug> fmt::Debug for OnceCell<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple("OnceCell").field(&self.get()).finish()
            }
        }
    };
}

pub(super) use once_cell;

once_cell! {
    /// A value that is made once. Unlike with std's cells, the initialiser may wait.
    ///
    /// For a `static`, use [`shared::OnceCell`](super::shared::OnceCell).
    ///
    /// ```
    /// use turnwise::{sync::OnceCell, try_map, yield_now};
    ///
    /// let cell = OnceCell::new();
    /// let ask = |number| cell.get_or_try_init(|| yield_now().map(|()| number));
    /// assert_eq!(turnwise::run(|| try_map(1..=3, 3, ask))?, [&1, &1, &1]);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    std::cell::OnceCell<T>, Permits::for_lock(1)
}
