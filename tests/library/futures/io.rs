//! What is particular to `Io`. The stream suite tries it on each kind of stream.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Instant;

use futures_lite::future::{or, poll_once};
use turnwise::future::{self, Io, Readable};
use turnwise::io::{pipe, stderr, stdin, stdout};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{Builder, RunError, block_on, inspect, run, scope, shield, sleep, spawn, timeout};

use super::Stranger;
use crate::support::*;

/// Leaves a waker with the stream, as a library does that stops polling it.
fn leave_read_pending(stream: &mut Io<impl Readable>) -> io::Result<()> {
    let read = block_on(poll_once(poll_fn(|context| stream.poll_read(context, &mut [0]))))?;
    assert!(read.is_none() && inspect::stats().descriptor_waits == 1);
    Ok(())
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    let (mut stream, mut buffer) = (Io::new(stream), [0; 64]);
    loop {
        match stream.read(&mut buffer).await? {
            0 => return Ok(()),
            count => stream.write_all(&buffer[..count]).await?,
        }
    }
}

#[test]
fn hundreds_of_connections_are_served_with_no_stack_beside_a_task_that_never_pauses() {
    in_both_idle_modes(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let connect = |_| {
            let client = TcpStream::connect(listener.local_addr()?)?;
            Ok((client, future::spawn(echo(listener.accept()?.0))))
        };
        let pairs = (0..200).map(connect).collect::<io::Result<Vec<_>>>()?;
        turnwise::yield_now()?;
        assert_eq!((inspect::stats().descriptor_waits, inspect::stats().stacks), (200, 1));
        let busy = spawn(|| while turnwise::yield_now().is_ok() {});
        for word in [b"one", b"two"] {
            pairs.iter().try_for_each(|(client, _)| (&*client).write_all(word))?;
            for (client, _) in &pairs {
                let mut heard = [0; 3];
                (&*client).read_exact(&mut heard).map(|()| assert_eq!(&heard, word))?;
            }
        }
        busy.cancel();
        pairs.into_iter().try_for_each(|(client, server)| (drop(client), server.join()??).1)
    });
}

#[test]
fn a_stream_that_is_always_ready_lets_others_run_but_never_in_mid_poll() {
    on_real_time(|| {
        let (near, mut far) = local_pair()?;
        far.write_all(&[0; 1000])?;
        let (mut near, bystander) = (Io::new(near), spawn(|| ()));
        let mut reads = 0;
        block_on(poll_fn(|context| {
            let resumes = inspect::stats().resumes;
            while reads < 1000 && near.poll_read(context, &mut [0]).is_ready() {
                reads += 1;
            }
            assert_eq!(inspect::stats().resumes, resumes);
            if bystander.is_finished() { Poll::Ready(()) } else { Poll::Pending }
        }))?;
        assert!(reads < 100, "{reads}");
        Ok(())
    });
}

fn beats_a_busy_stream<T>(rival: impl Future<Output = T>) -> io::Result<()> {
    let (near, far) = local_pair()?;
    let drain = spawn(move || io::copy(&mut &far, &mut io::sink()));
    let (mut near, start) = (Io::new(near), Instant::now());
    let busy = async move {
        while start.elapsed() < 60 * SECOND {
            near.write(b"x").await.unwrap();
        }
        panic!("the rival starved")
    };
    block_on(or(busy, rival))?;
    drain.join()?.map(drop)
}

#[test]
fn a_busy_stream_starves_no_future_that_is_polled_after_it() {
    on_real_time(|| {
        beats_a_busy_stream(future::sleep(5 * MILLISECOND))?;
        beats_a_busy_stream(future::sleep_until(Instant::now()))?;
        beats_a_busy_stream(spawn(|| ()).into_future())?;
        let (near, mut far) = tcp_pair()?;
        far.write_all(b"x")?;
        beats_a_busy_stream(Io::new(near).read(&mut [0]))?;
        Ok(())
    });
}

#[test]
fn a_call_that_is_dropped_leaves_no_wait_to_hide_a_deadlock() {
    let outcome = Builder::new().virtual_time().run(|| {
        let (near, _far) = local_pair()?;
        let mut near = Io::new(near);
        assert_kind(timeout(SECOND, || block_on(near.read(&mut [0]))?), ErrorKind::TimedOut);
        assert_kind(
            timeout(SECOND, || block_on(near.write_all(&vec![0; 8 << 20]))?),
            ErrorKind::TimedOut,
        );
        assert_eq!(inspect::stats().descriptor_waits, 0);
        block_on(std::future::pending::<()>())
    });
    assert!(matches!(outcome, Err(RunError::Deadlock(_))));
}

#[test]
fn only_the_latest_waker_is_woken_and_only_once() {
    on_virtual_time(|| {
        let ((near, mut far), [first, second]) =
            (local_pair()?, [(); 2].map(|()| Arc::new(Stranger::default())));
        let mut near = Io::new(near);
        let mut read = poll_fn(|context| near.poll_read(context, &mut [0]));
        assert!([&first, &first, &second].iter().all(|it| it.poll(&mut read).is_pending()));
        far.write_all(b"x")?;
        sleep(HOUR)?;
        assert_eq!((first.wake_ups(), second.wake_ups()), (0, 1));
        Ok(())
    });
}

#[test]
fn a_read_that_was_given_up_makes_no_spin_when_data_comes() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        let mut near = Io::new(near);
        leave_read_pending(&mut near)?;
        far.write_all(b"x")?;
        let before = inspect::stats().poller_waits;
        sleep(30 * MILLISECOND)?;
        assert!(inspect::stats().poller_waits - before < 10);
        near.into_inner().read_exact(&mut [0])
    });
}

#[test]
fn blocking_calls_and_polls_take_turns_on_one_stream() {
    in_both_idle_modes(|| {
        let (mut near, mut far) = tcp_pair()?;
        let echo = spawn(move || io::copy(&mut &far.try_clone()?, &mut far));
        for _ in 0..20 {
            near.write_all(b"ab")?;
            near.read_exact(&mut [0])?;
            let mut polled = Io::new(near);
            block_on(async {
                assert_eq!(polled.read(&mut [0; 8]).await?, 1);
                polled.write_all(b"c").await?;
                assert_eq!(polled.read(&mut [0; 8]).await?, 1);
                io::Result::Ok(())
            })??;
            assert!(block_on(poll_once(polled.read(&mut [0])))?.is_none());
            near = polled.into_inner();
        }
        drop(near);
        echo.join()?.map(|count| assert_eq!(count, 60))
    });
}

#[test]
fn the_streams_own_timeout_does_not_apply_but_one_round_block_on_does() {
    on_virtual_time(|| {
        let ((near, _far), start) = (tcp_pair()?, turnwise::time::now());
        near.set_read_timeout(Some(SECOND))?;
        let mut near = Io::new(near);
        assert_kind(timeout(HOUR, || block_on(near.read(&mut [0]))?), ErrorKind::TimedOut);
        assert_eq!(turnwise::time::now() - start, HOUR);
        Ok(())
    });
}

#[test]
fn it_moves_to_another_run_while_a_read_is_pending() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        let mut near = Io::new(near);
        leave_read_pending(&mut near)?;
        let other = thread::spawn(move || run(|| block_on(near.read(&mut [0; 8]))?));
        eventually(|| inspect::stats().descriptor_waits == 0);
        far.write_all(b"hi")?;
        other.join().unwrap().map(|count| assert_eq!(count, 2))
    });
}

#[test]
fn one_that_is_dropped_on_another_thread_leaves_no_wait_and_harms_no_successor() {
    in_both_idle_modes(|| {
        let (near, _far) = local_pair()?;
        let mut near = Io::new(near);
        leave_read_pending(&mut near)?;
        thread::spawn(|| drop(near)).join().unwrap();
        let (near, mut far) = local_pair()?;
        spawn(move || sleep(5 * MILLISECOND).and_then(|()| far.write_all(b"x")));
        block_on(Io::new(near).read(&mut [0]))?.map(|count| assert_eq!(count, 1))
    });
}

#[test]
fn outside_a_run_it_says_so_once_it_has_to_wait() {
    let (near, mut far) = local_pair().unwrap();
    far.write_all(b"x").unwrap();
    let (mut near, context) = (Io::new(near), &mut Context::from_waker(Waker::noop()));
    assert!(matches!(near.poll_read(context, &mut [0]), Poll::Ready(Ok(1))));
    assert_has(panic_of(|| near.poll_read(context, &mut [0])), "turnwise::run");
}

#[test]
fn standard_input_is_copied_to_standard_output_in_order() {
    isolated(|| {
        let ((input, mut keyboard), (mut screen, output)) = (pipe().unwrap(), pipe().unwrap());
        set_stdin(input);
        set_stdout(output);
        let (sent, mut seen) = (noise(1, 1 << 20), vec![0; 1 << 20]);
        on_real_time(|| {
            let mut terminal = Io::new((stdin(), stdout()));
            let too_soon = timeout(5 * MILLISECOND, || block_on(terminal.read(&mut [0]))?);
            assert_kind(too_soon, ErrorKind::TimedOut);
            scope(|scope| {
                scope.spawn(|| (keyboard.write_all(&sent).unwrap(), drop(keyboard)));
                scope.spawn(|| screen.read_exact(&mut seen).unwrap());
                let copy = async move {
                    let mut buffer = vec![0; 100_000];
                    while let count @ 1.. = terminal.read(&mut buffer).await? {
                        terminal.write_all(&buffer[..count]).await?;
                    }
                    Ok(())
                };
                scope.spawn_future(copy).join()??
            })
        });
        assert!(seen == sent);
        std::mem::forget(screen);
    });
}

#[test]
fn a_shielded_write_to_standard_error_is_made_while_the_run_ends() {
    let errors = isolated(|| {
        let farewell = || {
            assert_cancelled(sleep(HOUR));
            shield(|| block_on(Io::new(stderr()).write_all(b"last words\n"))?).unwrap();
        };
        run(|| turnwise::task::Builder::new().daemon(true).spawn(farewell)).unwrap();
    });
    assert_has(errors, "last words");
}

#[cfg(feature = "futures-io")]
#[test]
fn it_has_the_traits_of_futures_io() {
    use futures_lite::io::{AsyncReadExt, AsyncWriteExt, copy, split};
    in_both_idle_modes(|| {
        let ((near, far), sent, mut heard) = (tcp_pair()?, noise(1, 8 << 20), Vec::new());
        let ((mut input, mut output), (theirs, back)) = (split(Io::new(near)), split(Io::new(far)));
        scope(|scope| {
            scope.spawn_future(async { copy(theirs, back).await.unwrap() });
            scope.spawn_future(async {
                let halves = [io::IoSlice::new(&sent[..3]), io::IoSlice::new(&sent[3..9])];
                let count = output.write_vectored(&halves).await.unwrap();
                output.write_all(&sent[count..]).await.and(output.close().await).unwrap();
            });
            block_on(input.read_to_end(&mut heard))?
        })?;
        assert!(heard == sent);
        Ok(())
    });
}

#[cfg(feature = "tokio")]
#[test]
fn it_has_the_traits_of_tokio_with_no_runtime() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
    in_both_idle_modes(|| {
        let ((near, far), sent, mut heard) = (tcp_pair()?, noise(1, 8 << 20), Vec::new());
        let ((mut input, mut output), (mut theirs, mut back)) =
            (split(Io::new(near)), split(Io::new(far)));
        scope(|scope| {
            scope.spawn_future(async move { copy(&mut theirs, &mut back).await.unwrap() });
            scope.spawn_future(async {
                let halves = [io::IoSlice::new(&sent[..3]), io::IoSlice::new(&sent[3..9])];
                assert_eq!(output.write_vectored(&halves).await.unwrap(), 9);
                output.write_all(&sent[9..]).await.and(output.shutdown().await).unwrap();
            });
            block_on(input.read_to_end(&mut heard))?
        })?;
        assert!(heard == sent && tokio::runtime::Handle::try_current().is_err());
        Ok(())
    });
}

#[cfg(feature = "tls")]
mod tls {
    use super::*;

    #[test]
    fn a_busy_stream_starves_neither_a_read_nor_a_write() {
        on_real_time(|| {
            let (near, mut far) = crate::tls::secure(tcp_pair()?)?;
            far.write_all(b"x")?;
            beats_a_busy_stream(Io::new(near).read(&mut [0]))?;
            beats_a_busy_stream(Io::new(far).write_all(b"x"))
        });
    }

    #[test]
    fn one_future_rests_on_more_idle_streams_than_its_budget_would_pay_for() {
        on_virtual_time(|| {
            let pairs = (0..140).map(|_| crate::tls::secure(local_pair()?));
            let (near, far): (Vec<_>, Vec<_>) = pairs.collect::<io::Result<_>>()?;
            let mut near = Vec::from_iter(near.into_iter().map(Io::new));
            let mut polls = 0;
            let any = poll_fn(|context| {
                polls += 1;
                assert!(polls < 30, "it spins");
                let ready =
                    near.iter_mut().position(|it| it.poll_read(context, &mut [0]).is_ready());
                ready.map_or(Poll::Pending, Poll::Ready)
            });
            scope(|scope| {
                scope.spawn(|| sleep(HOUR).and_then(|()| (&far[139]).write_all(b"x")));
                block_on(any).map(|ready| assert_eq!(ready, 139))
            })
        });
    }
}
