//! Making a TCP connection: to one address, or to the quickest of several (RFC 8305).

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use socket2::Domain;

use super::address::{first_that_works, no_address};
use super::methods::CONNECTION;
use crate::io::operation::Effect;
use crate::io::source::Source;
use crate::scheduler::{Arm, GaveUp, SYSTEM_CALL, Select, checkpoint, in_task, wait_within};
use crate::sys::descriptor::Direction;
use crate::sys::socket::{self, connect_outcome};

/// The head start of each attempt, as the RFC recommends.
const STAGGER: Duration = Duration::from_millis(250);

const LABEL: &str = "a connection to be made";

type Attempt = Source<TcpStream>;

#[track_caller]
pub(super) fn to_any(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<Attempt> {
    if !in_task() {
        return first_that_works(addresses, |address| to_one(address, None));
    }
    let addresses = Vec::from_iter(addresses);
    if let [address] = addresses[..] {
        return to_one(address, None);
    }
    checkpoint(SYSTEM_CALL)?;
    let mut untried = alternate_families(addresses);
    let (mut attempts, mut failure) = (Vec::new(), None);
    loop {
        match untried.pop_front().map(start) {
            Some(Ok(attempt)) => attempts.push(attempt),
            Some(Err(error)) => {
                failure = Some(error);
                continue;
            }
            None if attempts.is_empty() => return Err(failure.unwrap_or_else(no_address)),
            None => {}
        }
        match first_outcome(&attempts, (!untried.is_empty()).then_some(STAGGER)) {
            Ok((index, Ok(()))) => return Ok(attempts.remove(index)),
            Ok((index, Err(error))) => {
                attempts.remove(index);
                failure = Some(error);
            }
            Err(GaveUp::TimedOut) => {}
            Err(cancelled) => return Err(cancelled.into()),
        }
    }
}

#[track_caller]
pub(super) fn to_one(address: SocketAddr, limit: Option<Duration>) -> io::Result<Attempt> {
    checkpoint(SYSTEM_CALL)?;
    let attempt = start(address)?;
    let connected = attempt.operation(Direction::Write, Effect::Takes, connect_outcome);
    wait_within(&mut connected.labelled(LABEL), limit)??;
    Ok(attempt)
}

fn start(address: SocketAddr) -> io::Result<Attempt> {
    let stream = socket::stream(Domain::for_address(address))?;
    socket::start_connect(&stream, &address.into())?;
    Ok(Source::new(stream.into(), &CONNECTION))
}

#[track_caller]
fn first_outcome(
    attempts: &[Attempt],
    limit: Option<Duration>,
) -> Result<(usize, io::Result<()>), GaveUp> {
    let events = attempts
        .iter()
        .map(|attempt| attempt.operation(Direction::Write, Effect::Takes, connect_outcome));
    let mut events: Vec<_> = events.map(|event| Box::new(Arm::new(event))).collect();
    let index = wait_within(&mut Select::new(LABEL, &mut events), limit)?;
    Ok((
        index,
        events.swap_remove(index).into_output().expect("the event that happened has an output"),
    ))
}

/// Keeps the resolver's order within IPv4 and IPv6, but takes the two in turn, so that a family
/// which is down as a whole costs one delay.
fn alternate_families(addresses: Vec<SocketAddr>) -> VecDeque<SocketAddr> {
    let mut seen = [0, 0];
    let mut ranked = Vec::from_iter(addresses.iter().map(|&address| {
        let family = usize::from(address.is_ipv4() != addresses[0].is_ipv4());
        seen[family] += 1;
        ((seen[family], family), address)
    }));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests;
