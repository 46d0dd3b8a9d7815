//! Finding tasks that wait for each other in a cycle, and logging each cycle once.
//!
//! The search is depth first, over a graph whose vertices are tasks and groups. A task has an edge to what
//! it cannot go on without, and a group has one to each member, so n waiters on m holders make n + m edges.
//! A select, or a wait under a deadline, can end by itself and so has no edge.
//!
//! Tasks run between the steps of a search. It therefore follows only waits that were open when it
//! began, and checks that they still are before it reports them. A later wait brings a later search.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::logging::write_log;
use crate::scheduler::task::{Blocker, Slot, Table, Task};
use crate::steps::Progress;

const VISITS_PER_STEP: usize = 128;

/// A longer cycle is not logged if it overlaps one that was. A deep tangle can hold as many cycles as
/// tasks, and the log would grow with the square of their number.
const SHORT_CYCLE: usize = 32;

/// A vertex's mark is one of these, or its depth on the path counted from 1.
const UNSEEN: u32 = 0;
const FINISHED: u32 = u32::MAX;

/// One vertex on the path from the task that the search started at.
struct Visit {
    vertex: Blocker,
    /// How many of its edges have been followed.
    edges_done: usize,
    /// For a task, the number of its wait.
    wait: Option<u64>,
    /// The depth of the last task up to here whose wait no earlier search has covered, or zero.
    deepest_new_wait: usize,
}

pub struct Search {
    /// Tells this search's marks from those of others, also in other runs, since a lock can outlive its run.
    number: u32,
    /// The numbers of the waits that began since the last search. A cycle of older ones has been logged.
    new_waits: RangeInclusive<u64>,
    /// The tasks' marks, by slot. Groups keep their own marks.
    marks: Vec<u32>,
    /// The slot to start from when the path is empty.
    next_start: usize,
    path: Vec<Visit>,
    /// The path up to this depth overlaps a cycle that has been logged.
    logged_depth: usize,
    visits: u64,
}

impl Search {
    pub fn new(new_waits: RangeInclusive<u64>, table: &Table) -> Search {
        static SEARCHES: AtomicU32 = AtomicU32::new(0);
        // Zero is kept for groups that no search has marked.
        let number = SEARCHES.fetch_add(1, Relaxed).wrapping_add(1).max(1);
        let marks = vec![UNSEEN; table.slots()];
        Search {
            number,
            new_waits,
            marks,
            next_start: 0,
            path: Vec::new(),
            logged_depth: 0,
            visits: 0,
        }
    }

    /// A measure of the work so far.
    pub fn visits(&self) -> u64 {
        self.visits
    }

    pub fn step(&mut self, table: &Table) -> Progress {
        for _ in 0..VISITS_PER_STEP {
            self.visits += 1;
            if !self.path.is_empty() {
                self.follow_next_edge(table);
            } else if self.next_start < self.marks.len() {
                self.next_start += 1;
                self.reach(Blocker::Task(Slot::new(self.next_start - 1)), table);
            } else {
                return Progress::Done;
            }
        }
        Progress::More
    }

    fn follow_next_edge(&mut self, table: &Table) {
        let Some(visit) = self.path.last_mut() else { return };
        visit.edges_done += 1;
        // The outer `None` means that the vertex has no more edges.
        let edge = match &visit.vertex {
            Blocker::Task(_) if visit.edges_done > 1 => None,
            Blocker::Task(slot) => {
                Some(still_waiting(*slot, visit.wait, table).and_then(|it| it.blocker()))
            }
            Blocker::Group(group) => group.at(visit.edges_done - 1).map(|member| {
                member.and_then(|member| table.member(member)).map(|it| Blocker::Task(it.slot()))
            }),
        };
        match edge {
            Some(Some(next)) => self.reach(next, table),
            Some(None) => {}
            None => {
                let finished = self.path.pop().expect("the path is not empty");
                self.set_mark(&finished.vertex, FINISHED);
                self.logged_depth = self.logged_depth.min(self.path.len());
            }
        }
    }

    fn reach(&mut self, vertex: Blocker, table: &Table) {
        let mark = match &vertex {
            Blocker::Task(slot) => self.marks.get(slot.index()).copied().unwrap_or(FINISHED),
            Blocker::Group(group) => group.mark(self.number),
        };
        match mark {
            FINISHED => {}
            UNSEEN => self.enter(vertex, table),
            depth => self.log_cycle_from(depth as usize, table),
        }
    }

    fn enter(&mut self, vertex: Blocker, table: &Table) {
        let wait = match &vertex {
            Blocker::Task(slot) => {
                match table.get(*slot).and_then(|task| self.wait_without_deadline(&task)) {
                    None => return,
                    wait => wait,
                }
            }
            Blocker::Group(_) => None,
        };
        let depth = self.path.len() + 1;
        let deepest_new_wait = match wait.is_some_and(|wait| self.new_waits.contains(&wait)) {
            true => depth,
            false => self.path.last().map_or(0, |visit| visit.deepest_new_wait),
        };
        self.set_mark(&vertex, depth as u32);
        self.path.push(Visit { vertex, edges_done: 0, wait, deepest_new_wait });
    }

    /// The number of the task's wait, if this search covers it and only other tasks can end it.
    fn wait_without_deadline(&self, task: &Task) -> Option<u64> {
        let wait = task.wait.number().filter(|&wait| wait <= *self.new_waits.end())?;
        task.blocker()?;
        let has_deadline = task.position.lazy_timeout.get().is_some()
            || task.position.node().is_some_and(|node| node.has_deadline(self.number));
        (!has_deadline).then_some(wait)
    }

    fn set_mark(&mut self, vertex: &Blocker, mark: u32) {
        match vertex {
            Blocker::Task(slot) => self.marks[slot.index()] = mark,
            Blocker::Group(group) => group.set_mark(self.number, mark),
        }
    }

    /// The path's last vertex has an edge back to the one at `depth`.
    fn log_cycle_from(&mut self, depth: usize, table: &Table) {
        let cycle = self.path.get(depth - 1..).unwrap_or_default();
        let is_new = cycle.last().is_some_and(|visit| visit.deepest_new_wait >= depth);
        if !is_new || cycle.len() > SHORT_CYCLE && depth <= self.logged_depth {
            return;
        }
        self.logged_depth = self.path.len();
        if let Some(text) = describe(cycle, table) {
            write_log!(Error, "{text}");
        }
    }
}

fn still_waiting(slot: Slot, wait: Option<u64>, table: &Table) -> Option<Rc<Task>> {
    table.get(slot).filter(|task| task.wait.number() == wait)
}

/// `None` if one of the tasks has been woken since the search came by.
fn describe(cycle: &[Visit], table: &Table) -> Option<String> {
    let (mut text, mut has_lock) =
        (String::from("these tasks wait for each other in a cycle:"), false);
    for visit in cycle {
        match &visit.vertex {
            Blocker::Group(group) => has_lock |= group.is_lock(),
            Blocker::Task(slot) => {
                let task = still_waiting(*slot, visit.wait, table)?;
                let (who, what) = (task.identity(), task.wait.label());
                let _ = write!(text, "\n  {who} waits for {what} at {}", task.waits_at());
            }
        }
    }
    if has_lock {
        text += "\n  (a guard is assumed to stay with the task that took the lock; \
                 if one was moved to another task, this may yet end)";
    }
    Some(text)
}
