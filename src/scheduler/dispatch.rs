//! The dispatcher: run a round; if every task is blocked, wait.

use std::rc::Rc;

use super::tasks::{Body, Task};
use super::{Scheduler, current, wait};
use crate::sys::fibre::{Pause, Switch};

impl Scheduler {
    /// Runs until every task has ended.
    pub(super) fn dispatch(&self) {
        let is_debugging = self.shuffled || self.watchdog.is_some();
        loop {
            // A round is the tasks that are ready as it starts, or the first few of a busy crowd.
            let turns = self.pacer.round(self.run_list.len());
            if is_debugging {
                self.debugging_round(turns);
            } else {
                for _ in 0..turns {
                    self.turn(self.run_list.pop());
                }
            }
            self.resumes.update(|resumes| resumes + turns as u64);
            self.forget_foreign_panic();

            if self.run_list.len() > 0 {
                if self.pacer.is_due(turns) {
                    self.look();
                }
            } else if self.tasks.alive() > 0 {
                self.rest();
            } else {
                return;
            }
        }
    }

    /// Lets one task run until it yields, parks or ends.
    #[inline(always)]
    fn turn(&self, task: Rc<Task>) {
        task.budget.set(wait::BUDGET);
        let mut body = task.body.borrow_mut();
        let fibre = match &mut *body {
            Body::Started(fibre) => fibre,
            new => self.start(&task, new),
        };
        let switch = current::enter_task(&task, || fibre.resume());
        drop(body);
        match switch {
            Switch::Suspended(Pause::Yielded) => self.run_list.push(task),
            Switch::Suspended(Pause::Parked) => {}
            Switch::Ended(()) => self.finish(task),
        }
    }

    /// A round with a seed or a watchdog, kept apart so that the usual round pays for neither.
    #[inline(never)]
    fn debugging_round(&self, turns: usize) {
        for _ in 0..turns {
            if self.shuffled {
                self.run_list.move_to_front(self.random.below(self.run_list.len()));
            }
            let task = self.run_list.pop();
            let _watch = self.watchdog.as_ref().map(|watchdog| watchdog.watch(task.identity()));
            self.turn(task);
        }
    }
}
