//! Giving back the memory that tasks no longer use. Each step is short, though the allocator may take long over one of them.

use std::time::{Duration, Instant};

use super::parts::Scheduler;
use super::task::Slot;
use crate::steps::Progress;
use crate::sys::memory;

/// A stack that lies unused for one whole period is freed, so at worst after two.
const PERIOD: Duration = Duration::from_secs(3);

/// Spare records, nodes or blocks that are too few to be worth freeing. If there are more, all are freed, since any
/// that stayed would cut the free part of the heap into pieces.
const FEW_SPARES: usize = 4096;

/// Stacks are visited once this many pages may be dead, and one more for every few tasks. The visit then
/// costs no more than a small multiple of what it took to touch those pages.
const LEAST_PAGES: u64 = 256;
const TASKS_PER_PAGE: u64 = 16;

/// A task that is paused with less on its stack than this leaves little behind when it returns.
const DEEP_STACK: usize = 24 << 10;

/// Watches for signs that stacks have dead pages. Such a page was either touched since the stacks were last
/// visited, which took a page fault, or it was live then and its task has run since.
pub(super) struct DeadPages {
    /// The thread's page faults, and the turns given, when stacks were last visited.
    faults_then: u64,
    turns_then: u64,
    /// The live pages that this visit found on deep stacks.
    deep_pages: u64,
    is_suspected: bool,
}

impl DeadPages {
    /// Starts to watch from now, when so many `turns` have been given.
    pub fn new(turns: u64) -> DeadPages {
        DeadPages {
            faults_then: memory::page_faults(),
            turns_then: turns,
            deep_pages: 0,
            is_suspected: false,
        }
    }

    /// Looks for those signs, which takes a system call.
    pub fn check(&mut self, scheduler: &Scheduler) {
        if !self.is_suspected && scheduler.tasks.turns() != self.turns_then {
            // A forked child starts to count from zero again.
            let pages = memory::page_faults().abs_diff(self.faults_then) + self.deep_pages;
            self.is_suspected =
                pages >= LEAST_PAGES + scheduler.tasks.alive() as u64 / TASKS_PER_PAGE;
        }
    }

    /// Gives back the dead pages of the task in `slot`.
    fn discard(&mut self, scheduler: &Scheduler, slot: Slot) {
        let task = scheduler.tasks.table().get(slot);
        let live = task.map_or(0, |task| task.discard_dead_pages(&scheduler.tasks.stacks.pool));
        if live >= DEEP_STACK {
            self.deep_pages += (live / memory::page_size()) as u64;
        }
    }
}

/// One pass over everything that can be given back.
pub(super) struct Reclaim {
    stage: Stage,
    /// When the pool began to watch which stacks go unused.
    marked_at: Instant,
}

/// What the next step does. The stages follow each other in this order.
#[derive(Clone, Copy)]
enum Stage {
    RetireIdleStacks,
    /// The next period begins now, because the rest of a large pass can take seconds.
    MarkForNextPass,
    FreeIdleStacks,
    /// Discards the deep pages of the warm stack at this position.
    TrimWarmStack(usize),
    /// Discards the dead pages of the task in this slot.
    TrimTask(usize),
    FreeSpareNodesAndBlocks,
    FreeSpareRecords,
    ShrinkLists,
}

impl Reclaim {
    #[inline]
    pub fn is_worthwhile(scheduler: &Scheduler, dead_pages: &DeadPages) -> bool {
        dead_pages.is_suspected
            || scheduler.tasks.stacks.has_surplus()
            || scheduler.tasks.table().spare().max(scheduler.spare_blocks.len()) > FEW_SPARES
    }

    /// Returns a pass and when it is due. It will free the stacks that lie unused until then.
    pub fn plan(scheduler: &Scheduler) -> (Reclaim, Instant) {
        scheduler.tasks.stacks.give_back_spares();
        scheduler.tasks.stacks.pool.mark();
        Reclaim::after(Instant::now())
    }

    /// As [`Reclaim::plan`], for the pass that follows this finished one.
    pub fn plan_next(&self) -> (Reclaim, Instant) {
        Reclaim::after(self.marked_at)
    }

    fn after(marked_at: Instant) -> (Reclaim, Instant) {
        let stage = Stage::RetireIdleStacks;
        (Reclaim { stage, marked_at }, marked_at + PERIOD)
    }

    pub fn step(&mut self, scheduler: &Scheduler, dead_pages: &mut DeadPages) -> Progress {
        let tasks = &scheduler.tasks;
        tasks.stacks.give_back_spares();
        let (stacks, table) = (&tasks.stacks.pool, tasks.table());
        let stage = self.stage;
        let repeat_or = |progress, next| if progress == Progress::More { stage } else { next };
        let spares = table
            .spare()
            .max(scheduler.cancellation.spare_nodes())
            .max(scheduler.spare_blocks.len());
        let after_stacks = || match spares > FEW_SPARES {
            true => Stage::FreeSpareNodesAndBlocks,
            false => Stage::ShrinkLists,
        };
        self.stage = match stage {
            Stage::RetireIdleStacks => repeat_or(stacks.retire_some(), Stage::MarkForNextPass),
            Stage::MarkForNextPass => {
                stacks.mark();
                self.marked_at = Instant::now();
                Stage::FreeIdleStacks
            }
            Stage::FreeIdleStacks => match stacks.free_some() {
                Progress::More => stage,
                Progress::Done if dead_pages.is_suspected => {
                    *dead_pages = DeadPages::new(tasks.turns());
                    Stage::TrimWarmStack(0)
                }
                Progress::Done => after_stacks(),
            },
            Stage::TrimWarmStack(position) => match stacks.discard_deep_pages(position) {
                Progress::More => Stage::TrimWarmStack(position + 1),
                Progress::Done => Stage::TrimTask(0),
            },
            Stage::TrimTask(slot) if slot < table.slots() => {
                dead_pages.discard(scheduler, Slot::new(slot));
                Stage::TrimTask(slot + 1)
            }
            Stage::TrimTask(_) => after_stacks(),
            Stage::FreeSpareNodesAndBlocks => {
                let progress = scheduler
                    .cancellation
                    .free_some_spare_nodes()
                    .then(|| scheduler.spare_blocks.free_some());
                repeat_or(progress, Stage::FreeSpareRecords)
            }
            Stage::FreeSpareRecords => repeat_or(
                scheduler.heartbeat.unseen(|| table.free_some_spares()),
                Stage::ShrinkLists,
            ),
            Stage::ShrinkLists => {
                return tasks
                    .shrink_some()
                    .then(|| scheduler.time.timers.shrink_some())
                    .then(|| scheduler.driver.shrink_some());
            }
        };
        Progress::More
    }
}
