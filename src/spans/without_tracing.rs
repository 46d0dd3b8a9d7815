//! What stands in for the subscriber when the feature `tracing` is off: there are never any spans.

pub(crate) fn is_anyone_listening() -> bool {
    false
}

#[derive(Clone, Default)]
pub(crate) struct Floor(());

impl Floor {
    pub fn here() -> Floor {
        Floor(())
    }
}

#[derive(Default)]
pub(crate) struct Spans(());

impl Spans {
    pub fn leave(_: &Floor) -> Spans {
        Spans(())
    }

    pub fn is_empty(&self) -> bool {
        true
    }

    pub fn enter(&self) {}

    pub fn take_those_in(&mut self, _: &Spans) -> Spans {
        Spans(())
    }
}

/// Callers take care when they drop or forget spans, which clippy allows only for a type with a destructor.
impl Drop for Spans {
    fn drop(&mut self) {}
}
