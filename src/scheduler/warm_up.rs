//! Loading tasks' stacks ahead of their turns.
//!
//! Each stack lies on pages of its own, so a task that has waited for the kernel or for a timer begins its turn
//! with misses in the TLB and the caches. The processor looks up several pages at once. So a round of such tasks
//! first touches all their stacks and the next round's records, and each turn then loads the frames for the next.

use std::cell::Cell;
use std::task::Waker;

use super::task::Tasks;
use super::wait::slot_of_waker;

/// Fewer tasks than this gain nothing.
const SMALLEST_BATCH: usize = 4;

/// So many tasks push each other out of the TLB, even if all they do is yield.
const CROWD: usize = 1024;

const INNERMOST_FRAMES: usize = 640;

#[derive(Default)]
pub(super) struct WarmUp {
    /// For how many more turns the tasks are likely to be cold.
    cold_tasks: Cell<usize>,
}

impl WarmUp {
    /// Notes that a poll or the timers have woken so many tasks.
    #[inline]
    pub fn note_batch(&self, woken: usize) {
        if woken >= SMALLEST_BATCH {
            self.cold_tasks.update(|cold| cold + woken);
        }
    }

    /// Whether the next round should be prepared with [`WarmUp::before_round`].
    #[inline]
    pub fn is_needed(&self, ready: usize) -> bool {
        self.cold_tasks.get() > 0 || ready >= CROWD
    }

    /// Returns whether each of the turns should also call [`before_turn`].
    #[inline]
    pub fn before_round(&self, tasks: &Tasks, turns: usize) -> bool {
        for task in (0..=turns).map_while(|index| tasks.ready_at(index)) {
            task.body.prefetch(1);
            // To start a job takes most of the record, and to go on with one takes little.
            if task.body.has_job() {
                task.prefetch();
            }
        }
        let is_cold = self.cold_tasks.replace(self.cold_tasks.get().saturating_sub(turns)) > 0;
        if is_cold {
            (turns..2 * turns).for_each(|index| tasks.prefetch_at(index));
        }
        is_cold
    }
}

/// Call this once a task has been taken for its turn. It prepares the turn after that.
#[inline]
pub(super) fn before_turn(tasks: &Tasks) {
    if let Some(task) = tasks.ready_at(0) {
        task.prefetch();
        task.body.prefetch(INNERMOST_FRAMES);
    }
}

/// Loads the records that a batch of wakers will touch. Each wake-up is an atomic operation, and the processor does
/// not look past one. Each pass here needs only what the one before it has asked for, so the misses overlap.
#[inline]
pub(super) fn before_waking<'a>(tasks: &Tasks, batch: impl Iterator<Item = &'a Waker> + Clone) {
    let slots = batch.filter_map(slot_of_waker);
    slots.clone().for_each(|slot| tasks.table().prefetch_place(slot));
    slots.for_each(|slot| tasks.table().prefetch_record(slot));
}
