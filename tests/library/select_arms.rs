//! The guards of `select!`, its lists, and its arms for listeners, children, intervals, standard input and TLS.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::rc::Rc;

use turnwise::channel::{self, Receiver, RecvError, shared};
use turnwise::io::{pipe, stdin};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::process::Stdio;
use turnwise::time::{self, Interval};
use turnwise::{scope, select, sleep, spawn};

use crate::support::*;

#[test]
fn a_false_guard_turns_its_arm_off_and_spares_its_arguments() {
    on_virtual_time(|| {
        let ((sender, receiver), mut pending) = (channel::unbounded(), None);
        let (missing, mut interval) = (None::<Receiver<u8>>, None::<Interval>);
        sender.send(1)?;
        let winner = select! {
            biased;
            recv(receiver), if receiver.len() > 1 && !(sender.is_empty() || pending == Some(0)) -> _ => "recv",
            recv(missing.as_ref().unwrap()), if missing.is_some() => "missing",
            send_from(sender, &mut pending), if pending.is_some() -> _ => { "send_from" }
            send(sender, panic_of(|| ()).len()), if false => "send",
            tick(interval.as_mut().unwrap()), if interval.is_some() => "tick",
            future(async {}), if false => "future",
            sleep(SECOND), if true => "sleep",
        }?;
        assert_eq!((winner, receiver.len()), ("sleep", 1));
        assert_eq!(select! { recv(receiver), if true -> value => value }?, Ok(1));
        assert!(select! { sleep(SECOND), if false => false, default => true }?);
        assert_has(panic_of(|| select! { recv(receiver), if false => {} }), "every arm");
        Ok(())
    });
}

#[test]
fn an_arm_takes_its_source_through_pointers_and_from_temporary_values() {
    on_virtual_time(|| {
        let (sender, receiver) = channel::unbounded();
        let (sender, receiver) = (RefCell::new(Box::new(sender)), &&Rc::new(receiver));
        select! { send(sender.borrow(), 1) => {} }?;
        select! { send(sender.borrow().clone(), 2), if true => {} }?;
        assert_eq!(select! { recv(receiver) -> value => value }?, Ok(1));
        assert_eq!(select! { recv(Rc::clone(receiver)), if true -> value => value }?, Ok(2));
        let interval = &mut Box::new(Interval::new(SECOND));
        let ticks = (
            select! { tick(interval) -> at => at }?,
            select! { tick(&mut **interval) -> at => at }?,
        );
        assert_eq!(ticks.1 - ticks.0, SECOND);
        Ok(())
    });
}

#[test]
fn a_list_gives_each_value_once_with_its_index() {
    on_virtual_time(|| {
        let (senders, mut receivers): (Vec<_>, Vec<_>) =
            (0..400).map(|_| channel::bounded(0)).unzip();
        let (stop, stopped) = channel::unbounded::<()>();
        for (index, sender) in senders.into_iter().enumerate().filter(|(index, _)| index % 8 == 7) {
            spawn(move || {
                sleep(index as u32 % 7 * SECOND).map(|()| (sender.send(index), sleep(HOUR)))
            });
        }
        let mut indices = Vec::from_iter(0..400);
        let (mut heard, mut gone) = (0, 0);
        while heard < 50 {
            select! {
                recv(stopped) => unreachable!(),
                recv_any(receivers) -> (place, value) => {
                    let index = indices.swap_remove(place);
                    receivers.swap_remove(place);
                    match value {
                        Ok(value) => heard += usize::from(value == index),
                        Err(_) => gone += 1,
                    }
                }
            }?;
        }
        assert_eq!((gone, receivers.len()), (350, 0));
        assert!(select! { recv_any(receivers) => false, sleep(2 * HOUR) => true }?);
        drop(stop);
        Ok(())
    });
}

#[test]
fn a_long_list_is_woken_by_one_member_and_leaves_the_rest_alone() {
    on_real_time(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..3000).map(|_| shared::bounded(0)).unzip();
        let chosen = [2999, 0, 1023, 1024];
        std::thread::scope(|threads| {
            for index in chosen {
                let sender = &senders[index];
                threads.spawn(move || sender.send(index));
            }
            let next = |_| select! { recv_any(&receivers[..]) -> (index, value) => (index, value.unwrap()) };
            let mut heard = chosen.map(next).map(Result::unwrap);
            heard.sort();
            assert_eq!(heard, [0, 1023, 1024, 2999].map(|index| (index, index)));
        });
        Ok(())
    });
}

#[test]
fn a_list_is_fair_unless_it_is_biased() {
    on_virtual_time(|| {
        let (_, gone) = channel::unbounded::<()>();
        let (list, mut wins) = ([&gone; 3], [0; 3]);
        for _ in 0..300 {
            select! { recv_any(list) -> (index, _) => wins[index] += 1 }?;
            let first = select! { biased; recv_any(list) -> found => found }?;
            assert_eq!(first, (0, Err(RecvError::Disconnected)));
        }
        assert!(wins.iter().all(|&wins| wins > 60), "{wins:?}");
        Ok(())
    });
}

#[test]
fn one_loop_serves_a_listener_a_child_and_an_interval() {
    on_real_time(|| {
        let (listener, mut beat) = (TcpListener::bind("127.0.0.1:0")?, Interval::new(MILLISECOND));
        let mut child = tool("cat").stdin(Stdio::piped()).spawn()?;
        let (mut client, mut ticks, trace) = (None, 0, Trace::default());
        loop {
            select! {
                tick(beat), if ticks < 5 => ticks += 1,
                sleep(MILLISECOND), if ticks == 5 && client.is_none() => {
                    trace.note("ticked");
                    client = Some(TcpStream::connect(listener.local_addr()?)?);
                }
                accept(listener) -> accepted => {
                    assert_eq!(accepted?.1, client.as_ref().unwrap().local_addr()?);
                    trace.note("accepted");
                    child.stdin = None;
                }
                exited(child) -> status => break trace.note(status?.success()),
            }?;
        }
        assert_eq!(trace.text(), "ticked accepted true");
        Ok(())
    });
}

#[test]
fn a_tick_that_loses_is_kept() {
    on_virtual_time(|| {
        let (start, mut beat) = (time::now(), Interval::new(2 * SECOND));
        assert!(select! { tick(beat) => false, sleep(SECOND) => true }?);
        sleep(SECOND)?;
        assert!(select! { biased; sleep_until(start) => true, tick(beat) => false }?);
        assert_eq!(
            select! { tick(beat) -> at => Some(at - start), default => None }?,
            Some(2 * SECOND)
        );
        assert_eq!(beat.due() - start, 4 * SECOND);
        Ok(())
    });
}

#[test]
fn standard_input_gives_whole_lines_and_sees_its_own_buffer() {
    isolated(|| {
        let (reader, mut writer) = pipe().unwrap();
        set_stdin(&reader);
        on_virtual_time(|| {
            let next_line = || {
                let mut line = String::new();
                select! { read_line(stdin(), &mut line) -> count => count.map(|_| line), sleep(HOUR) => Ok("late".into()) }?
            };
            let is_readable = || select! { readable(stdin()) => true, default => false };
            assert!(!is_readable()?);
            writer.write_all(b"on")?;
            assert_eq!(next_line()?, "late");
            writer.write_all(b"e\ntwo\nthr")?;
            assert_eq!((&*next_line()?, is_readable()?, &*next_line()?), ("one\n", true, "two\n"));
            // An arm queues behind a reader who came first.
            scope(|scope| {
                let first = scope.spawn(|| stdin().lines().next().unwrap());
                let second = scope.spawn(next_line);
                settle();
                writer.write_all(b"ee\nfour")?;
                drop(writer);
                assert_eq!((&*first.join()??, &*second.join()??), ("three", "four"));
                io::Result::Ok(())
            })?;
            assert_eq!((is_readable()?, &*next_line()?, stdin().read(&mut [0])?), (true, "", 0));
            Ok(())
        });
    });
}

#[cfg(unix)] // Windows has no /dev/zero.
#[test]
fn a_line_that_never_ends_keeps_no_other_arm_from_winning() {
    isolated(|| {
        set_stdin(std::fs::File::open("/dev/zero").unwrap());
        on_real_time(|| {
            let mut line = String::new();
            assert!(
                select! { read_line(stdin(), &mut line) => false, sleep(MILLISECOND) => true }?
            );
            Ok(())
        });
    });
}

#[cfg(feature = "tls")]
mod tls {
    use std::io::ErrorKind;

    use turnwise::tls::{TlsStream, Transport};

    use super::*;
    use crate::tls::secure;

    fn assert_tracks_plaintext<S: Transport>(
        (near, far): (TlsStream<S>, TlsStream<S>),
    ) -> io::Result<()> {
        let is_readable = || select! { readable(near) -> ready => ready.map(|()| true), sleep(HOUR) => Ok(false) }?;
        // The server's tickets are on their way, and are no plaintext.
        assert!(!is_readable()?);
        scope(|scope| {
            scope.spawn(|| sleep(SECOND).and_then(|()| (&far).write_all(b"ab")));
            is_readable().map(|it| assert!(it))
        })?;
        for byte in b"ab" {
            let mut buffer = [0];
            assert_eq!((is_readable()?, near.try_read(&mut buffer)?, buffer[0]), (true, 1, *byte));
        }
        assert_kind(near.try_read(&mut [0]), ErrorKind::WouldBlock);

        let is_writable = || select! { writable(near) -> ready => ready.map(|()| true), sleep(HOUR) => Ok(false) }?;
        let mut sent = 0;
        while is_writable()? {
            sent += turnwise::timeout(SECOND, || (&near).write(&[1; 16_000]))?;
        }
        scope(|scope| {
            let reader = scope.spawn(|| (&far).read_exact(&mut vec![0; sent]));
            near.writable().and(reader.join()?)
        })?;

        far.shutdown()?;
        assert_eq!((is_readable()?, near.try_read(&mut [0])?), (true, 0));
        Ok(())
    }

    #[test]
    fn a_stream_is_ready_by_its_plaintext_over_any_transport() {
        on_virtual_time(|| {
            assert_tracks_plaintext(secure(local_pair()?)?)?;
            assert_tracks_plaintext(secure(secure(local_pair()?)?)?)?;
            let (there, back) = (pipe()?, pipe()?);
            assert_tracks_plaintext(secure(((back.0, there.1), (there.0, back.1)))?)
        });
    }

    #[test]
    fn a_part_of_a_record_is_not_ready_and_is_not_lost() {
        on_virtual_time(|| {
            let (near, far) = secure(local_pair()?)?;
            (&near).write_all(b"whole")?;
            let mut record = [0; 256];
            let length = far.get_ref().try_read(&mut record)?;
            near.get_ref().try_write(&record[..9])?;
            assert!(select! { readable(far) => false, sleep(HOUR) => true }?);
            near.get_ref().try_write(&record[9..length])?;
            far.readable()?;
            assert_eq!(far.try_read(&mut record)?, 5);
            Ok(())
        });
    }
}
