use std::sync::Arc;

use super::*;

#[test]
fn values_keep_their_order_and_none_is_hidden_while_they_spill_and_move_on() {
    loom::model(|| {
        let buffer = Arc::new(Unbounded::new());
        (0..3).for_each(|value| buffer.push(value));
        let (sender, receiver) = (buffer.clone(), buffer.clone());
        let sender = loom::thread::spawn(move || sender.push(3));
        let receiver = loom::thread::spawn(move || receiver.pop().unwrap());
        let mut mine = Vec::from_iter((0..2).map(|_| buffer.pop().unwrap()));
        let (theirs, ()) = (receiver.join().unwrap(), sender.join().unwrap());
        mine.extend(std::iter::from_fn(|| buffer.pop()));
        assert!(mine.into_iter().eq((0..4).filter(|&value| value != theirs)));
    });
}
