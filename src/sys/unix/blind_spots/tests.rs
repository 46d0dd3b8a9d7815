use std::os::fd::AsRawFd;

use super::*;

#[test]
fn select_sees_room_and_the_end_of_a_pipe() {
    let (reader, writer) = io::pipe().unwrap();
    let is_ready = |fd, direction| select(fd, direction, Some(Duration::ZERO)).unwrap();
    assert!(is_ready(writer.as_raw_fd(), Direction::Write));
    assert!(!is_ready(reader.as_raw_fd(), Direction::Read));
    drop(writer);
    assert!(select(reader.as_raw_fd(), Direction::Read, None).unwrap());
}
