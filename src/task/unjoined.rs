//! A list of the panics that neither a join nor a scope has taken, kept only while a test asks for it.

use std::cell::RefCell;
use std::collections::BTreeMap;

thread_local! {
    /// Each panic's text, by the id of its task. `None` while nobody asks.
    static PANICS: RefCell<Option<BTreeMap<u64, String>>> = const { RefCell::new(None) };
}

fn change(how: impl FnOnce(&mut BTreeMap<u64, String>)) {
    // A run inside a thread-local's destructor may find the list gone, and then nobody asks.
    let _ = PANICS.try_with(|panics| panics.borrow_mut().as_mut().map(how));
}

pub(super) fn note(task: u64, text: &str) {
    change(|panics| _ = panics.entry(task).or_insert_with(|| text.to_owned()));
}

pub(crate) fn forget(task: u64) {
    change(|panics| drop(panics.remove(&task)));
}

/// Calls `run`, and also returns the text of each panic in it that nobody took, oldest task first.
pub(crate) fn collect<T>(run: impl FnOnce() -> T) -> (T, Vec<String>) {
    struct StopCollecting;
    impl Drop for StopCollecting {
        fn drop(&mut self) {
            PANICS.take();
        }
    }
    PANICS.set(Some(BTreeMap::new()));
    let _stop = StopCollecting;
    (run(), PANICS.take().unwrap_or_default().into_values().collect())
}
