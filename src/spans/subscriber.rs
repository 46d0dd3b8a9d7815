//! Leaving and entering spans, through the calls that every subscriber has.

use tracing_core::callsite::Identifier;
use tracing_core::span::{Current, Id};
use tracing_core::{Dispatch, LevelFilter, dispatcher};

use crate::panics::ignore_panic;

/// Whether any subscriber wants anything. This is one load.
#[inline]
pub(crate) fn is_anyone_listening() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// The span that was current when a run began. It and those below it are never left.
///
/// A subscriber that is set later may use the same id, so the span's place in the source is kept too.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Floor(Option<(Id, Identifier)>);

impl Floor {
    pub fn here() -> Floor {
        dispatcher::get_default(|subscriber| Floor::at(subscriber.current_span()))
    }

    fn at(span: Current) -> Floor {
        Floor(span.into_inner().map(|(id, metadata)| (id, metadata.callsite())))
    }
}

/// Spans that have been left for now. They stay open until this is dropped.
#[derive(Default)]
pub(crate) struct Spans(Option<Box<Held>>);

struct Held {
    subscriber: Dispatch,
    /// The innermost comes first.
    ids: Vec<Id>,
}

impl Spans {
    /// Leaves every span above `floor`.
    pub fn leave(floor: &Floor) -> Spans {
        let subscriber = dispatcher::get_default(Dispatch::clone);
        let mut ids = Vec::new();
        let current = || Some(Floor::at(subscriber.current_span())).filter(|it| it != floor);
        ignore_panic(|| {
            while let Some(Floor(Some((id, _)))) = &current() {
                let is_repeat = ids.last() == Some(id);
                ids.push(subscriber.clone_span(id));
                // After a panic, a span that is still current may never be left. So leaving it is tried only twice.
                match is_repeat {
                    true => subscriber.exit(id),
                    false => ignore_panic(|| subscriber.exit(id)),
                }
            }
        });
        Spans::new(subscriber, ids)
    }

    fn new(subscriber: Dispatch, ids: Vec<Id>) -> Spans {
        Spans((!ids.is_empty()).then(|| Box::new(Held { subscriber, ids })))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn enter(&self) {
        if let Some(held) = &self.0 {
            held.ids.iter().rev().for_each(|id| ignore_panic(|| held.subscriber.enter(id)));
        }
    }

    /// Splits off the spans that `other` has too, each as often as `other` has it.
    pub fn take_those_in(&mut self, other: &Spans) -> Spans {
        let (Some(held), Some(other)) = (&mut self.0, &other.0) else { return Spans::default() };
        let mut take = |id| Some(held.ids.remove(held.ids.iter().rposition(|it| it == id)?));
        let mut taken = Vec::from_iter(other.ids.iter().rev().filter_map(&mut take));
        taken.reverse();
        Spans::new(held.subscriber.clone(), taken)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        for id in self.ids.drain(..) {
            ignore_panic(|| _ = self.subscriber.try_close(id));
        }
    }
}
