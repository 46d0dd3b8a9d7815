use std::panic::Location;

use super::*;
use crate::scheduler::task::{Slot, WaitState};

#[test]
fn a_dispatcher_never_sleeps_on_mail_and_a_burst_notifies_it_once() {
    let (poller, site) = (Poller::new().unwrap(), Location::caller());
    let token = WaitState::new(site).open(1, Slot::new(0), "", site);
    loom::model(move || {
        let inbox = Inbox::new(Arc::downgrade(&poller));
        let senders = [inbox.clone(), inbox.clone()]
            .map(|inbox| loom::thread::spawn(move || inbox.post(Mail::Wake(token))));
        let read = std::iter::from_fn(|| inbox.take()).count();
        let is_idle = inbox.begin_idle(IdleIn::Poller);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        let unread = std::iter::from_fn(|| inbox.take()).count();
        assert_eq!(read + unread, 2);
        assert!(inbox.notifications() <= 1);
        assert!(!(is_idle && unread > 0 && inbox.notifications() == 0), "a wake-up was lost");
    });
}
