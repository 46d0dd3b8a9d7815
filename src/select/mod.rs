//! `select!`: the one wait primitive, on several events.

pub mod arms;
mod syntax;

/// Waits for the first of several events, and runs its arm. Exactly one arm takes effect.
///
/// | Arm | Ready when | The pattern gets |
/// |---|---|---|
/// | `recv(receiver) -> p` | a value or disconnection comes | `Result<T, RecvError>` |
/// | `recv(signals) -> p` | a signal comes | `io::Result<Signal>` |
/// | `recv(latch) -> p` | the latch is set | `io::Result<()>` |
/// | `recv_any(receivers) -> p` | any one of a slice, a `Vec` or the like is ready | its index, and what `recv` gets |
/// | `send(sender, value) -> p` | the value is sent, or cannot ever be | `Result<(), SendError<T>>` |
/// | `send_from(sender, &mut option) -> p` | the same | the same |
/// | `accept(listener) -> p` | a client comes | what the listener's `accept` gives |
/// | `readable(stream) -> p`, `writable(stream) -> p` | a call on a socket, a pipe, TLS or `stdin()` would not wait | `io::Result<()>` |
/// | `read_line(stdin, &mut line) -> p` | a whole line has come, or the end | `io::Result<usize>` |
/// | `exited(child) -> p` | the process has ended; unlike `wait`, this leaves its input open | `io::Result<ExitStatus>` |
/// | `finished(handle)` | the task has ended | |
/// | `future(&mut pinned) -> p` | the future is ready | its output |
/// | `sleep(duration)`, `sleep_until(instant)` | the time has come | |
/// | `tick(interval) -> p` | the next tick is due | the `Instant` it was planned for |
/// | `default` | no other arm is ready at once | |
///
/// A guard, as in `recv(receiver), if is_open -> p`, turns its arm off when it is false. That arm's arguments are then
/// not evaluated.
///
/// The other arms' arguments are evaluated first, once. So `send` drops its value if another arm wins;
/// `send_from` leaves it in the `Option`, which must not be empty. A body runs after the wait is over,
/// and may wait, `break` or `return`.
///
/// In the same way, a future that loses is dropped if the arm was given it, and kept if it was only lent. Polling it
/// may have had effects. Once it has won, do not lend it again.
///
/// An arm queues behind tasks that already wait for the same thing, so it is not ready while they do.
///
/// A `sleep` arm counts from each `select!` anew, so beside a busy arm it may never be ready. For a
/// deadline or a steady beat in a loop, use `sleep_until` or `tick`.
///
/// Among arms that are ready together the choice is random, but the same in each run of the program.
/// Start with `biased;` to prefer them in the order written. No task is spawned.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{channel, select};
///
/// let heard = turnwise::run(|| {
///     let (sender, receiver) = channel::unbounded();
///     turnwise::spawn(move || sender.send("hello"));
///     select! {
///         recv(receiver) -> message => message.ok(),
///         sleep(Duration::from_secs(60)) => None,
///     }
/// })?;
/// assert_eq!(heard, Some("hello"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// A channel that is disconnected is always ready, so take it out of a list, or turn its arm off:
///
/// ```
/// use turnwise::{channel, select};
///
/// let sum = turnwise::run(|| {
///     let (senders, mut receivers): (Vec<_>, Vec<_>) = (0..3).map(|_| channel::unbounded()).unzip();
///     turnwise::spawn(move || senders.iter().try_for_each(|sender| sender.send(2)));
///     let mut sum = 0;
///     while !receivers.is_empty() {
///         select! {
///             recv_any(receivers) -> (index, number) => match number {
///                 Ok(number) => sum += number,
///                 Err(_disconnected) => drop(receivers.swap_remove(index)),
///             },
///             sleep(std::time::Duration::from_secs(60)), if sum == 0 => break,
///         }?;
///     }
///     Ok::<_, std::io::Error>(sum)
/// })?;
/// assert_eq!(sum, 6);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// The whole is an `io::Result` of the arms' type. It fails only on
/// [cancellation](crate#cancellation), and then no arm has taken effect.
///
/// # Panics
///
/// If it has to wait outside a task, or if there is no `default` and every arm is turned off or has an empty list.
#[macro_export]
macro_rules! select {
    (biased; $($arms:tt)*) => { $crate::__select_arms!([true] [] [] $($arms)*) };
    ($($arms:tt)*) => { $crate::__select_arms!([false] [] [] $($arms)*) };
}
