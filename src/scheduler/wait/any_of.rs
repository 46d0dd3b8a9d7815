//! An arm of a select that stands for a list of events, of which at most one happens.

use super::event::Event;
use super::select::shuffle;
use crate::scheduler::task::{Reason, Token};

/// It works only as an arm of a [`Select`](super::select::Select), and its events must run no user code.
pub struct AnyOf<E> {
    /// The events in the order of their attempts, each with its index in the user's list.
    members: Vec<(usize, E)>,
    /// The member that woke the task. It gets the first attempt, as others may be waiting behind it.
    woken_by: Option<usize>,
}

impl<E> AnyOf<E> {
    /// `None` if there are no events.
    #[track_caller]
    pub fn new(events: impl Iterator<Item = E>, biased: bool) -> Option<AnyOf<E>> {
        let (mut members, most) = (Vec::from_iter(events.enumerate()), Reason::MOST_MEMBERS);
        assert!(members.len() <= most, "`recv_any` takes at most {most} receivers");
        if !biased {
            shuffle(&mut members);
        }
        (!members.is_empty()).then_some(AnyOf { members, woken_by: None })
    }
}

impl<E: Event> Event for AnyOf<E> {
    type Output = (usize, E::Output);

    fn label(&self) -> &'static str {
        self.members[0].1.label()
    }

    /// An attempt on a long list takes long.
    fn cost(&self) -> u8 {
        let each = usize::from(self.members[0].1.cost());
        (each * self.members.len().div_ceil(4)).min(64) as u8
    }

    fn attempt(&mut self) -> Option<Self::Output> {
        let woken_by = self.woken_by.take();
        let others = (0..self.members.len()).filter(|&place| Some(place) != woken_by);
        woken_by.into_iter().chain(others).find_map(|place| {
            let (index, event) = &mut self.members[place];
            Some((*index, event.attempt()?))
        })
    }

    fn enlist(&mut self, token: Token) {
        for (place, (_, event)) in self.members.iter_mut().enumerate() {
            event.enlist(token.because(token.reason().with_member(place)));
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        self.woken_by = reason.member();
        let mut happened = None;
        for (place, (index, event)) in self.members.iter_mut().enumerate() {
            if Some(place) == self.woken_by {
                happened = event.delist(Reason::EVENT).map(|output| (*index, output));
            } else {
                event.delist(Reason::OTHER_EVENT);
            }
        }
        happened
    }
}
