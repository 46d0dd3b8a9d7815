//! Waiting for word from one other thread.

use std::sync::Mutex;
use std::time::Instant;

use super::{Event, Reason, Sleeper, Token, claim};
use crate::sys::lock;

/// A flag that any thread can set, and that stays set until its one waiter has seen it.
#[derive(Default)]
pub(crate) struct WakeFlag(Mutex<WakeFlagState>);

#[derive(Default)]
struct WakeFlagState {
    is_set: bool,
    sleeper: Option<Sleeper>,
}

impl WakeFlag {
    pub fn set(&self) {
        let before =
            std::mem::replace(&mut *lock(&self.0), WakeFlagState { is_set: true, sleeper: None });
        before.sleeper.into_iter().for_each(Sleeper::wake);
    }
}

/// The event of a [`WakeFlag`] being set.
pub(crate) struct FlagSet<'a> {
    flag: &'a WakeFlag,
    label: &'static str,
}

impl<'a> FlagSet<'a> {
    pub fn new(flag: &'a WakeFlag, label: &'static str) -> Self {
        FlagSet { flag, label }
    }
}

impl Event for FlagSet<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<()> {
        std::mem::take(&mut lock(&self.flag.0).is_set).then_some(())
    }

    fn enlist(&mut self, token: Token) {
        let mut state = lock(&self.flag.0);
        if state.is_set {
            claim(token);
        } else {
            state.sleeper = Some(Sleeper::task(token));
        }
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        lock(&self.flag.0).sleeper = None;
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        let mut state = lock(&self.flag.0);
        if !state.is_set {
            state.sleeper = Some(Sleeper::this_thread());
            drop(state);
            Sleeper::block_thread(until);
        }
        None
    }
}
