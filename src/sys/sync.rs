//! What the protocols between threads are built from.
//!
//! The loom models are compiled with `--cfg turnwise_loom`, which swaps in types that loom can watch.

#[cfg(not(all(test, turnwise_loom)))]
pub(crate) use {
    super::lock,
    crossbeam_queue::{ArrayQueue, SegQueue},
    std::sync::{Mutex, MutexGuard, atomic},
    std::thread::{Thread, current as current_thread, park, park_timeout},
};
#[cfg(all(test, turnwise_loom))]
pub(crate) use {
    loom::sync::atomic,
    stand_ins::{
        ArrayQueue, Mutex, MutexGuard, SegQueue, Thread, current_thread, lock, park, park_timeout,
    },
};

#[cfg(all(test, turnwise_loom))]
mod stand_ins {
    use std::collections::VecDeque;
    use std::ops::{Deref, DerefMut};
    use std::sync::{Arc, OnceLock};
    use std::time::Duration;

    use loom::sync::Condvar;
    use loom::sync::atomic::AtomicUsize;
    use loom::sync::atomic::Ordering::{AcqRel, Acquire};

    /// Loom's own cannot be made in a `const fn`.
    #[derive(Default)]
    pub struct Mutex<T>(std::sync::Mutex<T>, OnceLock<loom::sync::Mutex<()>>);

    pub struct MutexGuard<'a, T> {
        data: std::sync::MutexGuard<'a, T>,
        _turn: loom::sync::MutexGuard<'a, ()>,
    }

    impl<T> Mutex<T> {
        pub const fn new(data: T) -> Mutex<T> {
            Mutex(std::sync::Mutex::new(data), OnceLock::new())
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.data
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            &mut self.data
        }
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        let _turn = mutex.1.get_or_init(Default::default).lock().unwrap();
        MutexGuard { data: mutex.0.lock().unwrap(), _turn }
    }

    /// Loom's own forgets an early `unpark` if the thread then blocks on a mutex. std's does not.
    #[derive(Clone, Default)]
    pub struct Thread(Arc<(loom::sync::Mutex<bool>, Condvar)>);

    impl Thread {
        pub fn unpark(&self) {
            *self.0.0.lock().unwrap() = true;
            self.0.1.notify_one();
        }
    }

    pub fn current_thread() -> Thread {
        loom::thread_local!(static CURRENT: Thread = Thread::default());
        CURRENT.with(Thread::clone)
    }

    pub fn park() {
        let thread = current_thread();
        let mut is_unparked = thread.0.0.lock().unwrap();
        while !std::mem::take(&mut *is_unparked) {
            is_unparked = thread.0.1.wait(is_unparked).unwrap();
        }
    }

    pub fn park_timeout(_: Duration) {
        loom::thread::yield_now();
    }

    /// A lock-free queue as loom sees it: only its length. Loom does not see the mutex round the
    /// values, so that mutex cannot make up for a fence that the caller has left out.
    pub struct ArrayQueue<T> {
        len: AtomicUsize,
        capacity: usize,
        values: std::sync::Mutex<VecDeque<T>>,
    }

    impl<T> ArrayQueue<T> {
        pub fn new(capacity: usize) -> Self {
            ArrayQueue { len: AtomicUsize::new(0), capacity, values: Default::default() }
        }

        pub fn push(&self, value: T) -> Result<(), T> {
            let longer = |len| (len < self.capacity).then_some(len + 1);
            if self.len.fetch_update(AcqRel, Acquire, longer).is_err() {
                return Err(value);
            }
            self.values.lock().unwrap().push_back(value);
            Ok(())
        }

        pub fn pop(&self) -> Option<T> {
            self.len.fetch_update(AcqRel, Acquire, |len| len.checked_sub(1)).ok()?;
            self.values.lock().unwrap().pop_front()
        }

        pub fn len(&self) -> usize {
            self.len.load(Acquire)
        }

        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        pub fn is_full(&self) -> bool {
            self.len() == self.capacity
        }
    }

    pub struct SegQueue<T>(ArrayQueue<T>);

    impl<T> SegQueue<T> {
        pub fn new() -> Self {
            SegQueue(ArrayQueue::new(usize::MAX))
        }

        pub fn push(&self, value: T) {
            assert!(self.0.push(value).is_ok());
        }
    }

    impl<T> Deref for SegQueue<T> {
        type Target = ArrayQueue<T>;

        fn deref(&self) -> &ArrayQueue<T> {
            &self.0
        }
    }
}
