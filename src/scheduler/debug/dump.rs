//! Taking a dump. It runs none of a task's code and disturbs no wait.

use std::collections::HashMap;
use std::rc::Rc;

use super::snapshot::{Dump, LISTED, ScopeDump, State, TaskDump};
use crate::scheduler::task::{Blocker, Class, Group, Identity, Table, Task};

pub fn dump_table(table: &Table, with_backtraces: bool) -> Dump {
    // Many tasks may wait for one group, so each group is listed once.
    let mut groups = HashMap::<*const Group, Vec<Identity>>::new();
    let mut blockers_of = |task: &Task| match task.blocker() {
        None => Vec::new(),
        // A future may have let go of the task since it named it.
        Some(Blocker::Task(slot)) => {
            Vec::from_iter(table.get(slot).filter(|it| it.is_alive()).map(|it| it.identity()))
        }
        Some(Blocker::Group(group)) => {
            let list = || group.first(LISTED, |member| Some(table.member(member)?.identity()));
            groups.entry(Rc::as_ptr(&group)).or_insert_with(list).clone()
        }
    };
    let describe = |task: Rc<Task>| TaskDump {
        identity: task.identity(),
        scheduler: 0,
        scope: task
            .scope()
            .map(|it| ScopeDump { owner: it.owner().clone(), opened_at: it.opened_at() }),
        daemon: task.is_daemon(),
        background: task.class() == Class::Background,
        cancelled: task.position.is_cancelled(),
        state: state_of(&task),
        blocked_by: blockers_of(&task),
        backtrace: with_backtraces.then(|| own_frames(&task)).flatten(),
    };
    Dump::of(table.oldest_first().into_iter().map(describe).collect())
}

fn state_of(task: &Task) -> State {
    match task.wait.number() {
        _ if task.body.is_running() => State::Running,
        Some(_) => State::Waiting { what: task.wait.label(), at: task.waits_at() },
        None => State::Ready,
    }
}

/// The task's backtrace, without the frames that took it and those of whoever resumed the task.
fn own_frames(task: &Task) -> Option<String> {
    let backtrace = task.body.backtrace()?.to_string();
    let is_frame = |line: &&str| !line.trim_start().starts_with("at ");
    let lines: Vec<_> = backtrace.lines().collect();
    let find = |name: &str| lines.iter().position(|line| is_frame(line) && line.contains(name));
    let start = find("answer_requests").map_or(0, |index| {
        index + 1 + lines[index + 1..].iter().take_while(|line| !is_frame(line)).count()
    });
    let end = find("task::job::run")
        .or_else(|| find("task::future_job::run"))
        .filter(|&end| end > start)
        .unwrap_or(lines.len());
    Some(lines[start..end].join("\n"))
}
