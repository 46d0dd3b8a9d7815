//! Giving back the memory that tasks no longer use. No step takes more than a few milliseconds.

use super::Scheduler;
use crate::steps::Progress;
use crate::sys::heap::{self, EmptiedBlock};
use crate::sys::memory;

/// Spare records or nodes that are too few to be worth freeing. If there are more, all are freed, since any
/// that stayed would cut the free part of the heap into pieces.
const FEW_SPARES: usize = 4096;

/// About what a task leaves on the heap: its record, its extras, its job and its nodes.
const HEAP_PER_TASK: usize = 768;

/// Stacks are visited once the thread has touched this many new pages, and one more for every few
/// tasks. The visit then costs no more than a small multiple of what those page faults did.
const LEAST_GROWTH: u64 = 256;
const TASKS_PER_PAGE: u64 = 16;

/// Watches for signs that stacks have grown. A stack can only grow by a page fault.
pub(super) struct Growth {
    /// The thread's page faults when stacks were last visited.
    faults_then: u64,
    /// Whether there have been enough page faults since then to visit them again.
    is_suspected: bool,
}

impl Growth {
    pub fn new() -> Growth {
        Growth { faults_then: memory::page_faults(), is_suspected: false }
    }

    /// It takes a system call.
    pub fn check(&mut self, scheduler: &Scheduler) {
        let least = LEAST_GROWTH + scheduler.tasks.alive() as u64 / TASKS_PER_PAGE;
        // A forked child starts to count from zero again.
        self.is_suspected =
            self.is_suspected || memory::page_faults().abs_diff(self.faults_then) >= least;
    }
}

/// Call this often while a crowd of tasks ends, so that the allocator's work does not pile up.
pub(super) fn merge_freed_heap_blocks(scheduler: &Scheduler) {
    if scheduler.tasks.table().spare() > FEW_SPARES {
        heap::merge_freed_blocks();
    }
}

/// One pass over everything that can be given back.
pub(super) struct Reclaim {
    stage: Stage,
    freed_records: usize,
    emptied: Vec<EmptiedBlock>,
}

/// What the next step does. The stages follow each other in this order.
#[derive(Clone, Copy)]
enum Stage {
    RetireIdleStacks,
    FreeIdleStacks,
    /// Discards the deep pages of the warm stack at this position.
    TrimWarmStack(usize),
    /// Discards the dead pages of the task in this slot.
    TrimTask(usize),
    FreeSpareNodes,
    ReleaseSpareRecords,
    /// Frees the released records below this slot.
    FreeRecords(usize),
    ShrinkLists,
    EmptyHeapBlocks,
    FreeHeapBlocks,
}

impl Reclaim {
    #[inline]
    pub fn is_worthwhile(scheduler: &Scheduler, growth: &Growth) -> bool {
        growth.is_suspected
            || scheduler.stacks.has_surplus()
            || scheduler.tasks.table().spare() > FEW_SPARES
    }

    /// The pass will free the stacks that lie unused from now until its first step.
    pub fn plan(scheduler: &Scheduler) -> Reclaim {
        scheduler.stacks.mark();
        Reclaim { stage: Stage::RetireIdleStacks, freed_records: 0, emptied: Vec::new() }
    }

    pub fn step(&mut self, scheduler: &Scheduler, growth: &mut Growth) -> Progress {
        let Scheduler { stacks, tasks, .. } = scheduler;
        let table = tasks.table();
        let stage = self.stage;
        let repeat_or = |progress, next| if progress == Progress::More { stage } else { next };
        let after_stacks = || match table.spare().max(scheduler.spare_nodes.len()) > FEW_SPARES {
            true => Stage::FreeSpareNodes,
            false => Stage::ShrinkLists,
        };
        self.stage = match stage {
            Stage::RetireIdleStacks => repeat_or(stacks.retire_some(), Stage::FreeIdleStacks),
            Stage::FreeIdleStacks => match stacks.free_some() {
                Progress::More => stage,
                Progress::Done if growth.is_suspected => {
                    *growth = Growth::new();
                    Stage::TrimWarmStack(0)
                }
                Progress::Done => after_stacks(),
            },
            Stage::TrimWarmStack(position) => match stacks.discard_deep_pages(position) {
                Progress::More => Stage::TrimWarmStack(position + 1),
                Progress::Done => Stage::TrimTask(0),
            },
            Stage::TrimTask(slot) if slot < table.slots() => {
                Stage::TrimTask(table.discard_dead_pages_from(slot, stacks))
            }
            Stage::TrimTask(_) => after_stacks(),
            Stage::FreeSpareNodes => {
                let progress = scheduler.spare_nodes.free_some();
                heap::merge_freed_blocks();
                repeat_or(progress, Stage::ReleaseSpareRecords)
            }
            Stage::ReleaseSpareRecords => {
                repeat_or(table.release_some_spares(), Stage::FreeRecords(table.slots()))
            }
            Stage::FreeRecords(0) => Stage::ShrinkLists,
            Stage::FreeRecords(below) => {
                let (next, freed) = table.free_some_released(below);
                self.freed_records += freed;
                Stage::FreeRecords(next)
            }
            Stage::ShrinkLists => {
                let progress = tasks.shrink_some();
                let progress = progress.then(|| scheduler.timers.shrink_some());
                repeat_or(
                    progress.then(|| scheduler.descriptors.shrink_some()),
                    Stage::EmptyHeapBlocks,
                )
            }
            Stage::EmptyHeapBlocks => repeat_or(self.empty_a_heap_block(), Stage::FreeHeapBlocks),
            Stage::FreeHeapBlocks => return Progress::done_if(self.emptied.pop().is_none()),
        };
        Progress::More
    }

    fn empty_a_heap_block(&mut self) -> Progress {
        let wanted = self.freed_records * HEAP_PER_TASK / EmptiedBlock::SIZE;
        let block = (self.emptied.len() < wanted).then(EmptiedBlock::new).flatten();
        Progress::done_if(block.map(|block| self.emptied.push(block)).is_none())
    }
}
