//! A [`Queue`] for places that seldom have more than one waiter.
//!
//! A waiter who finds nobody in line is kept inline, ahead of the others. That takes no links and no second cache line.
//! It is for the benchmark row `trip-plain`, and so is the forced inlining here and in `Queue`.

use super::queue::{Key, Queue};

pub struct ShortQueue<T> {
    inline: Option<T>,
    /// False if there is no inline entry, or it has been served.
    is_inline_in_line: bool,
    others: Option<Box<Queue<T>>>,
}

/// Names an entry from [`ShortQueue::push`] until [`ShortQueue::remove`].
#[derive(Clone, Copy, Default)]
pub struct Ticket(Option<Key>);

impl<T> Default for ShortQueue<T> {
    fn default() -> Self {
        ShortQueue::new()
    }
}

impl<T> ShortQueue<T> {
    pub const fn new() -> Self {
        ShortQueue { inline: None, is_inline_in_line: false, others: None }
    }

    /// Whether nobody is in line.
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.is_inline_in_line && !self.has_others()
    }

    /// Whether anyone but the inline entry is in line.
    #[inline]
    pub fn has_others(&self) -> bool {
        self.others.as_ref().is_some_and(|others| !others.is_empty())
    }

    /// Whether the next entry will be the inline one. Nobody can then get ahead of it.
    #[inline]
    pub fn is_vacant(&self) -> bool {
        self.inline.is_none() && !self.has_others()
    }

    /// As [`Queue::has_only_served`].
    #[inline]
    pub fn has_only_served(&self) -> bool {
        let others_were_served = || self.others.as_ref().is_some_and(|it| it.has_only_served());
        self.is_empty() && (self.inline.is_some() || others_were_served())
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) -> Ticket {
        match self.is_vacant() {
            true => self.push_inline(value),
            false => Ticket(Some(self.others().push(value))),
        }
    }

    /// Puts `value` ahead of all but an inline entry.
    #[inline(always)]
    pub fn push_front(&mut self, value: T) -> Ticket {
        match self.inline {
            None => self.push_inline(value),
            Some(_) => Ticket(Some(self.others().push_front(value))),
        }
    }

    #[inline(always)]
    fn push_inline(&mut self, value: T) -> Ticket {
        self.inline = Some(value);
        self.is_inline_in_line = true;
        Ticket(None)
    }

    #[cold]
    fn others(&mut self) -> &mut Queue<T> {
        self.others.get_or_insert_default()
    }

    #[inline]
    pub fn first(&mut self) -> Option<&mut T> {
        match self.is_inline_in_line {
            true => self.inline.as_mut(),
            false => self.others.as_mut()?.first(),
        }
    }

    /// As [`Queue::serve_until`].
    #[inline(always)]
    pub fn serve_until(&mut self, mut is_wanted: impl FnMut(&mut T) -> bool) -> Option<&mut T> {
        if std::mem::take(&mut self.is_inline_in_line)
            && self.inline.as_mut().is_some_and(&mut is_wanted)
        {
            return self.inline.as_mut();
        }
        self.others.as_mut()?.serve_until(is_wanted)
    }

    /// Takes the longest waiter out of the line.
    pub fn serve(&mut self) -> Option<&mut T> {
        self.serve_until(|_| true)
    }

    #[inline]
    pub fn remove(&mut self, ticket: Ticket) -> T {
        let Some(key) = ticket.0 else {
            self.is_inline_in_line = false;
            return self.inline.take().expect("an entry is removed once");
        };
        self.others().remove(key)
    }
}

#[cfg(test)]
mod tests;
