use super::*;

#[test]
fn only_a_read_after_a_full_one_gets_more_room() {
    let (mut incoming, mut rooms) = (Incoming::new(), Vec::new());
    for came in [Some(RECORD), Some(BULK), Some(RECORD), Some(RECORD), None, Some(1)] {
        let _ = incoming.fill_with(|room| {
            rooms.push(room.len());
            came.ok_or(ErrorKind::WouldBlock.into())
        });
    }
    assert_eq!(rooms, [RECORD, BULK, BULK, RECORD, BULK, RECORD]);
}
