//! Prefetching for tasks that have waited for the kernel or for a timer.
//!
//! Each stack lies on pages of its own, so such a task begins its turn with misses in the TLB and the caches. The processor
//! can look up several pages at once, so it pays to ask for them early. Each function names the benchmark row that it is
//! there for.

use std::cell::Cell;
use std::task::Waker;

use super::task::Tasks;
use super::wait::slot_of_waker;

/// Fewer tasks than this gain nothing.
const SMALLEST_BATCH: usize = 4;

/// How many bytes of a paused task's stack to load: for the frames that it is in, which often hold the buffer of a read, and
/// for the calls that it will make next.
const INNERMOST_FRAMES: usize = 800;
const NEXT_FRAMES: usize = 160;

#[derive(Default)]
pub(super) struct WarmUp {
    /// For how many more turns the tasks are likely to be out of the caches.
    cold_tasks: Cell<usize>,
}

impl WarmUp {
    /// Call this after a poll or the timers, with the number of tasks that were ready `before`. Those that have been woken
    /// are at the back of the run list, so the whole list then counts as cold.
    pub fn note_woken(&self, tasks: &Tasks, before: usize) {
        if tasks.ready() >= before + SMALLEST_BATCH {
            self.cold_tasks.set(tasks.ready());
        }
    }

    /// Whether the next round should call [`WarmUp::before_round`], and each of its turns [`before_turn`].
    #[inline]
    pub fn is_needed(&self) -> bool {
        self.cold_tasks.get() > 0
    }

    /// Touches the stacks of a whole round together. It is for the row `timers-1k`.
    pub fn before_round(&self, tasks: &Tasks, turns: usize) {
        for task in (0..=turns).map_while(|index| tasks.ready_at(index)) {
            task.body.prefetch(0, 1);
        }
        self.cold_tasks.update(|cold| cold.saturating_sub(turns));
    }
}

/// Once a task has been taken for its turn, loads the record and the frames of the next. It is for the rows `timers-1k` and
/// `serve-1500`.
#[inline]
pub(super) fn before_turn(tasks: &Tasks) {
    if let Some(task) = tasks.ready_at(0) {
        task.prefetch();
        task.body.prefetch(NEXT_FRAMES, INNERMOST_FRAMES);
    }
}

/// Loads the records that a batch of wakers will touch. It is for the row `futures-timers-new`.
///
/// Each wake-up is an atomic operation, and the processor does not look past one. Each pass here needs only what the pass
/// before it has asked for, so the misses overlap.
pub(super) fn before_waking<'a>(tasks: &Tasks, batch: impl Iterator<Item = &'a Waker> + Clone) {
    let slots = batch.filter_map(slot_of_waker);
    slots.clone().for_each(|slot| tasks.table().prefetch_place(slot));
    slots.for_each(|slot| tasks.table().prefetch_record(slot));
}
