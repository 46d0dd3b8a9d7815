use std::io::{IoSlice, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::*;
use crate::sys::descriptor::{AsFd, AsRawFd};

/// Both ends block. The test gets the owner of the first.
fn with_pair(test: impl FnOnce(Owner, &TcpStream, &TcpStream)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    // SAFETY: no test lets the owner outlive the call.
    let owner = unsafe { Owner::new(near.as_fd().as_raw_fd()) };
    test(owner, &near, &listener.accept().unwrap().0);
}

fn queue(owner: &Owner, bytes: &[u8]) -> bool {
    owner.queue((&[IoSlice::new(bytes)], bytes.len()), 8, Waker::noop(), |_| true)
}

#[test]
fn what_is_read_ahead_is_given_in_pieces_and_an_old_wait_reads_nothing() {
    with_pair(|mut owner, _, mut far| {
        far.write_all(b"abc").unwrap();
        let (reader, mut room, mut piece) = (owner.allow_read_ahead(), [0; 8], [0; 2]);
        let mut input = reader.input().unwrap();
        let result = socket::receive(input.socket(), &mut room);
        input.note_read(&room, result);
        drop(input);
        assert!(matches!(owner.take(&mut piece[..]), Some((Ok(2), true))) && piece == *b"ab");
        assert!(reader.input().is_none());
        assert!(matches!(owner.take(&mut piece[..]), Some((Ok(1), false))) && piece[0] == b'c');
        assert!(owner.take(&mut piece[..]).is_none());

        let reader = owner.allow_read_ahead();
        reader.input().unwrap().note_read(&[], Err(ErrorKind::ConnectionReset.into()));
        assert!(matches!(owner.take(&mut piece[..]), Some((Err(_), false))));
        let reader = owner.allow_read_ahead();
        drop(owner);
        assert!(reader.input().is_none());
    });
}

#[test]
fn the_rest_of_a_short_send_goes_before_any_later_bytes_and_a_drop_sends_what_is_queued() {
    with_pair(|owner, near, mut far| {
        assert!(queue(&owner, b"-abc") && queue(&owner, b"de") && !queue(&owner, b"fgh"));
        let mut output = owner.listed_output().unwrap();
        owner.note_sent(&mut output, Ok(1));
        assert!(output.take_writer_if_stuck().is_some());
        drop(output);
        assert!(!queue(&owner, b"f") && owner.listed_output().is_none());
        owner.send_backlog().unwrap();
        assert!(queue(&owner, b"f"));
        let buffers = Arc::clone(&owner);
        drop(owner);
        assert!(buffers.listed_output().is_none());
        near.shutdown(Shutdown::Write).unwrap();
        let mut heard = String::new();
        far.read_to_string(&mut heard).unwrap();
        assert_eq!(heard, "abcdef");
    });
}

#[test]
fn a_failed_send_is_reported_to_the_owner_and_nothing_is_queued_behind_it() {
    with_pair(|owner, near, _| {
        assert!(queue(&owner, b"a"));
        let failure = Err(ErrorKind::ConnectionReset.into());
        owner.note_sent(&mut owner.listed_output().unwrap(), failure);
        near.shutdown(Shutdown::Write).unwrap();
        assert_eq!(owner.send_backlog().unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert!(!queue(&owner, b"b") && owner.send_backlog().is_err());
    });
}
