use super::*;
use crate::{Builder, time, timeout};

const SECOND: Duration = Duration::from_secs(1);

/// Work that would take an hour, and takes a second to stop.
struct Slow {
    end: Alarm,
    asked: u32,
}

impl Event for Slow {
    type Output = ();

    fn label(&self) -> &'static str {
        "slow work"
    }

    fn attempt(&mut self) -> Option<()> {
        self.end.attempt()
    }

    fn enlist(&mut self, token: Token) {
        self.end.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.end.delist(reason)
    }
}

impl Stoppable for Slow {
    fn ask_to_stop(&mut self) {
        (self.end, self.asked) = (Alarm::after(SECOND), self.asked + 1);
    }
}

#[test]
fn a_timeout_asks_work_to_stop_and_the_wait_ends_only_when_it_has() {
    let outcome = Builder::new().virtual_time().run(|| {
        let (start, mut work) = (time::now(), Slow { end: Alarm::after(3600 * SECOND), asked: 0 });
        let wait = || std::io::Result::Ok((wait_to_end(&mut work), time::now() - start));
        (timeout(5 * SECOND, wait).unwrap().1, work.asked)
    });
    assert_eq!(outcome.unwrap(), (6 * SECOND, 1));
}
