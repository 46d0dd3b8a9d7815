//! The public types and methods that local and shared channels have in common.

/// Defines the constructors, `Sender`, `Receiver` and its iterators over one kind of channel.
macro_rules! ends {
    ($($pointer:ident)::+ < $module:ident :: Channel >) => {
        use std::time::Duration;
        use std::{fmt, io};

        use $crate::cancel::CancelOnce;
        use $crate::scheduler::{Event, wait_within};
        use $crate::select::arms::{RecvArm, SendArm};

        /// A channel that holds up to `capacity` values. At 0, each send waits for a receiver.
        pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
            with_capacity(Some(capacity))
        }

        /// A channel whose senders never wait.
        pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
            with_capacity(None)
        }

        fn with_capacity<T>(capacity: Option<usize>) -> (Sender<T>, Receiver<T>) {
            let channel = $($pointer)::+::new($module::Channel::new(capacity));
            (Sender(channel.clone()), Receiver(channel))
        }

        /// The sending end of a channel.
        pub struct Sender<T>($($pointer)::+<$module::Channel<T>>);

        /// The receiving end of a channel. Each value goes to one receiver.
        pub struct Receiver<T>($($pointer)::+<$module::Channel<T>>);

        impl<T> Sender<T> {
            /// Sends `value`, and waits for room if need be.
            ///
            /// # Errors
            ///
            /// If every receiver is gone, or on [cancellation](crate#cancellation). The error gives
            /// the value back.
            #[inline(always)]
            #[track_caller]
            pub fn send(&self, value: T) -> Result<(), SendError<T>> {
                self.send_within(value, None)
            }

            /// As [`Sender::send`], but gives `TimedOut` after `limit`.
            #[inline(always)]
            #[track_caller]
            pub fn send_timeout(&self, value: T, limit: Duration) -> Result<(), SendError<T>> {
                self.send_within(value, Some(limit))
            }

            #[inline(always)]
            #[track_caller]
            fn send_within(&self, value: T, limit: Option<Duration>) -> Result<(), SendError<T>> {
                let mut value = Some(value);
                match wait_within(&mut self.0.sending(&mut value), limit) {
                    Ok(sent) => sent,
                    Err(cause) => Err(SendError::new(cause, value.expect("it was not sent"))),
                }
            }

            /// Sends `value` if that needs no waiting. It never switches tasks.
            #[inline]
            pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
                self.0.try_send(value)
            }
        }

        impl<T> Receiver<T> {
            /// Takes the next value, and waits for one if need be.
            ///
            /// # Errors
            ///
            /// If the channel is empty and every sender is gone, or on
            /// [cancellation](crate#cancellation), which takes no value.
            #[inline(always)]
            #[track_caller]
            pub fn recv(&self) -> Result<T, RecvError> {
                wait_within(&mut self.0.receiving(), None).map_err(RecvError::new)?
            }

            /// As [`Receiver::recv`], but gives `TimedOut` after `limit`.
            #[inline(always)]
            #[track_caller]
            pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvError> {
                wait_within(&mut self.0.receiving(), Some(limit)).map_err(RecvError::new)?
            }

            /// Takes the next value if that needs no waiting. It never switches tasks.
            #[inline]
            pub fn try_recv(&self) -> Result<T, TryRecvError> {
                self.0.try_recv()
            }

            /// Receives until the channel is disconnected.
            ///
            /// A [cancellation](crate#cancellation) is one `Err`, and then the end. Outside that cancellation the
            /// iterator goes on, and has missed nothing.
            pub fn iter(&self) -> Iter<'_, T> {
                Iter(self, CancelOnce::default())
            }

            #[inline(always)]
            #[track_caller]
            fn next_item(&self, cancel: &mut CancelOnce) -> Option<io::Result<T>> {
                match self.recv() {
                    Err(RecvError::Disconnected) => None,
                    item => cancel.pass_on(item.map_err(io::Error::from)),
                }
            }

            /// Receives for as long as that needs no waiting.
            pub fn try_iter(&self) -> TryIter<'_, T> {
                TryIter(self)
            }
        }

        impl<T> SendArm for Sender<T> {
            type Value = T;

            #[track_caller]
            fn event<'a>(&'a self, value: &'a mut Option<T>) -> impl Event<Output = Result<(), SendError<T>>> {
                assert!(value.is_some(), "the `Option` of a `send_from` arm is empty");
                self.0.sending(value)
            }
        }

        impl<T> RecvArm for Receiver<T> {
            type Output = Result<T, RecvError>;

            fn event(&self) -> impl Event<Output = Self::Output> {
                self.0.receiving()
            }
        }

        /// The values of a borrowed receiver. See [`Receiver::iter`].
        #[derive(Debug)]
        pub struct Iter<'a, T>(&'a Receiver<T>, CancelOnce);

        /// The values of an owned receiver. See [`Receiver::iter`].
        #[derive(Debug)]
        pub struct IntoIter<T>(Receiver<T>, CancelOnce);

        /// The values that need no waiting. See [`Receiver::try_iter`].
        #[derive(Debug)]
        pub struct TryIter<'a, T>(&'a Receiver<T>);

        impl<T> Iterator for TryIter<'_, T> {
            type Item = T;

            fn next(&mut self) -> Option<T> {
                self.0.try_recv().ok()
            }
        }

        impl<T> Iterator for Iter<'_, T> {
            type Item = io::Result<T>;

            #[inline(always)]
            #[track_caller]
            fn next(&mut self) -> Option<io::Result<T>> {
                self.0.next_item(&mut self.1)
            }
        }

        impl<T> Iterator for IntoIter<T> {
            type Item = io::Result<T>;

            #[inline(always)]
            #[track_caller]
            fn next(&mut self) -> Option<io::Result<T>> {
                self.0.next_item(&mut self.1)
            }
        }

        impl<'a, T> IntoIterator for &'a Receiver<T> {
            type Item = io::Result<T>;
            type IntoIter = Iter<'a, T>;

            fn into_iter(self) -> Iter<'a, T> {
                self.iter()
            }
        }

        impl<T> IntoIterator for Receiver<T> {
            type Item = io::Result<T>;
            type IntoIter = IntoIter<T>;

            fn into_iter(self) -> IntoIter<T> {
                IntoIter(self, CancelOnce::default())
            }
        }

        $crate::channel::ends::ends!(@either Sender, Sending);
        $crate::channel::ends::ends!(@either Receiver, Receiving);
    };

    (@either $end:ident, $side:ident) => {
        impl<T> $end<T> {
            /// How many values are queued.
            pub fn len(&self) -> usize {
                self.0.len()
            }

            /// Whether no value is queued.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                self.0.add_end(Side::$side);
                $end(self.0.clone())
            }
        }

        impl<T> Drop for $end<T> {
            fn drop(&mut self) {
                self.0.drop_end(Side::$side);
            }
        }

        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    };
}

pub(super) use ends;
