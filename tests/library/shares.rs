//! Tasks and threads that compete for one channel or stream each get their share.

use std::cell::Cell;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use turnwise::channel::{self, shared};
use turnwise::io::stdout;
use turnwise::{scope, sleep, yield_now};

use crate::support::*;

#[track_caller]
fn assert_even(shares: &[usize]) {
    let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
    assert!(*least > 0 && most - least <= most / 10, "{shares:?}");
}

fn count_each<const N: usize>(senders: impl Iterator<Item = usize>) -> [usize; N] {
    let mut shares = [0; N];
    senders.for_each(|sender| shares[sender] += 1);
    shares
}

macro_rules! either_kind {
    ($kind:ident, $make:path) => {
        mod $kind {
            use super::*;

            fn senders_get_even_shares<const N: usize>(capacity: usize) {
                on_real_time(|| {
                    let (sender, receiver) = &$make(capacity);
                    scope(|scope| {
                        (0..N).for_each(|me| {
                            drop(scope.spawn(move || while sender.send(me).is_ok() {}))
                        });
                        assert_even(&count_each::<N>(
                            receiver.iter().map(Result::unwrap).take(10_000),
                        ));
                        scope.cancel();
                    });
                    Ok(())
                });
            }

            #[test]
            fn senders_that_never_pause_get_even_shares() {
                for capacity in [0, 1, 16, 100] {
                    senders_get_even_shares::<2>(capacity);
                    senders_get_even_shares::<5>(capacity);
                }
            }

            #[test]
            fn receivers_that_never_pause_get_even_shares() {
                on_real_time(|| {
                    let (sender, receiver) = $make(16);
                    scope(|scope| {
                        let receivers =
                            [(); 3].map(|()| scope.spawn(|| receiver.iter().flatten().count()));
                        (0..10_000).try_for_each(|_| sender.send(()))?;
                        drop(sender);
                        assert_even(&receivers.map(|task| task.join().unwrap()));
                        Ok(())
                    })
                });
            }

            #[test]
            fn a_token_that_is_put_back_goes_round() {
                on_virtual_time(|| {
                    let ((sender, receiver), turns) = (&$make(1), &Trace::default());
                    sender.send(())?;
                    scope(|scope| {
                        for name in ["a", "b", "c", "d"] {
                            let hold = move |_| {
                                receiver.recv()?;
                                turns.note(name);
                                sleep(MILLISECOND).and_then(|()| Ok(sender.send(())?))
                            };
                            scope.spawn(move || (0..3).try_for_each(hold).unwrap());
                        }
                    });
                    assert_eq!(turns.text(), "a b c d a b c d a b c d");
                    Ok(())
                });
            }
        }
    };
}

either_kind!(local, channel::bounded);
either_kind!(across_threads, shared::bounded);

#[test]
fn tasks_that_send_to_a_thread_get_even_shares() {
    let (sender, receiver) = shared::bounded(16);
    let counter =
        thread::spawn(move || count_each::<2>(receiver.iter().map(Result::unwrap).take(50_000)));
    let sender = &sender;
    turnwise::run(|| {
        scope(|it| drop([0, 1].map(|me| it.spawn(move || while sender.send(me).is_ok() {}))))
    });
    // When the thread runs is up to the system, so the shares are even only on average.
    let shares = counter.join().unwrap();
    assert!(shares.iter().all(|&share| share > 50_000 / 3), "{shares:?}");
}

#[test]
fn a_task_is_served_beside_a_thread_that_never_pauses() {
    let ((sender, receiver), laps, stop) =
        (shared::bounded(1), AtomicUsize::new(0), AtomicBool::new(false));
    sender.send(()).unwrap();
    thread::scope(|threads| {
        threads.spawn(|| {
            while !stop.load(SeqCst) {
                receiver.recv().unwrap();
                laps.fetch_add(1, SeqCst);
                sender.send(()).unwrap();
            }
        });
        let _stop = OnDrop(|| stop.store(true, SeqCst));
        on_real_time(|| {
            for _ in 0..200 {
                scope(|scope| {
                    let waiter = scope.spawn(|| receiver.recv().map(|()| laps.load(SeqCst)));
                    settle();
                    // The waiter is in line now, or has the token. The thread may be in mid-lap.
                    let before = laps.load(SeqCst);
                    assert!(waiter.join()?? <= before + 1);
                    io::Result::Ok(sender.send(())?)
                })?;
            }
            Ok(())
        });
    });
}

/// One task repeats `write` without a pause, and is stopped in the middle of one. Another task's single
/// write must come next.
fn assert_next_in_line(
    write: impl Fn(&[u8]) -> io::Result<()>,
    mut read: impl io::Read,
) -> io::Result<()> {
    const BLOCK: usize = 1 << 20;
    scope(|scope| {
        scope.spawn(|| while write(&vec![b'g'; BLOCK]).is_ok() {});
        settle();
        scope.spawn(|| write(b"!"));
        settle();
        let mut seen = vec![0; BLOCK + 1];
        read.read_exact(&mut seen)?;
        assert!(seen.contains(&b'!'));
        scope.cancel();
        Ok(())
    })
}

#[test]
fn a_write_to_standard_output_comes_next_beside_a_task_that_never_pauses() {
    isolated(|| {
        let (reader, writer) = turnwise::io::pipe().unwrap();
        set_stdout(&writer);
        on_real_time(|| assert_next_in_line(|bytes| stdout().write_all(bytes), &reader));
        std::mem::forget(reader);
    });
}

/// It is the budget that stops the greedy task.
#[test]
fn a_writer_gives_way_where_no_write_ever_blocks() {
    isolated(|| {
        set_stdout(std::fs::File::options().write(true).open(NOWHERE).unwrap());
        on_real_time(|| {
            let lines = Cell::new(0);
            scope(|scope| {
                scope.spawn(|| {
                    while writeln!(stdout(), "{}", lines.replace(lines.get() + 1)).is_ok() {}
                });
                for _ in 0..50 {
                    yield_now()?;
                    let before = lines.get();
                    writeln!(stdout(), "mine")?;
                    assert!(lines.get() <= before + 1);
                }
                scope.cancel();
                Ok(())
            })
        });
    });
}

#[cfg(feature = "tls")]
mod tls {
    use super::*;

    #[test]
    fn a_write_comes_next_beside_a_task_that_never_pauses() {
        on_real_time(|| {
            let (near, far) = crate::tls::secure(local_pair()?)?;
            assert_next_in_line(|bytes| (&near).write_all(bytes), &far)
        });
    }
}
