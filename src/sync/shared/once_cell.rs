//! A value that is made once, for any thread.

use super::permits::Permits;

crate::sync::once_cell::once_cell! {
    /// A value that is made once. Unlike with std's `OnceLock`, the initialiser may wait.
    ///
    /// ```
    /// use turnwise::sync::shared::OnceCell;
    ///
    /// static GREETING: OnceCell<String> = OnceCell::new();
    /// let load = || turnwise::yield_now().map(|()| String::from("hello"));
    /// assert_eq!(turnwise::run(|| GREETING.get_or_try_init(load))?, "hello");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    std::sync::OnceLock<T>, Permits::new(1)
}
