use std::time::Instant;

use super::NodeKind::*;
use super::*;
use crate::scheduler::base::Timers;

/// Nodes that each hang under the one before.
struct Chain(Vec<Rc<Node>>);

impl Chain {
    fn new(kinds: impl IntoIterator<Item = NodeKind>) -> Chain {
        let mut nodes = Vec::<Rc<Node>>::new();
        for kind in kinds {
            let node = Rc::<Node>::default();
            node.enter(kind, nodes.last().cloned());
            nodes.push(node);
        }
        Chain(nodes)
    }

    /// One character for each node: `x` where the test holds.
    fn show(&self, test: impl Fn(&Rc<Node>) -> bool) -> String {
        self.0.iter().map(|node| if test(node) { 'x' } else { '.' }).collect()
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|node| drop(node.leave()));
    }
}

#[test]
fn a_cancel_goes_down_as_far_as_a_shield_and_names_the_tasks_that_it_reaches() {
    let chain = Chain::new([Task, Plain, Scope, Task, Shield, Plain]);
    for (slot, index) in [(7, 3), (8, 5)] {
        Position::default().move_to(Slot::new(slot), Some(chain.0[index].clone()));
    }
    assert_eq!(chain.0[1].cancel(), [(Slot::new(7), true)]);
    assert_eq!(chain.show(|node| node.is_cancelled()), ".xxx..");
    assert_eq!(chain.0[0].cancel(), []);
    assert_eq!(chain.0[4].cancel(), [(Slot::new(8), true)]);
}

#[test]
fn a_node_that_enters_late_inherits_and_one_that_has_left_does_not() {
    let chain = Chain::new([Scope]);
    let [first, middle, last] = [(); 3].map(|()| Rc::<Node>::default());
    first.enter(Task, Some(chain.0[0].clone()));
    middle.enter(Task, Some(chain.0[0].clone()));
    first.leave();
    let _ = chain.0[0].cancel();
    last.enter(Task, Some(chain.0[0].clone()));
    assert_eq!([&first, &middle, &last].map(|node| node.is_cancelled()), [false, true, true]);
    drop([middle, last].map(|node| node.leave()));
    assert_eq!(Rc::strong_count(&chain.0[0]), 1);
}

#[test]
fn a_coroutine_sheds_its_resumers_cancellation_but_its_scopes_keep_it() {
    let (resumer, coroutine) = (Chain::new([Task]), Chain::new([Coroutine, Plain, Scope, Task]));
    let _ = (resumer.0[0].cancel(), coroutine.0[0].move_under(Some(resumer.0[0].clone())));
    assert_eq!(coroutine.show(|node| node.is_cancelled()), "xxxx");
    let _ = coroutine.0[0].move_under(None);
    assert_eq!(coroutine.show(|node| node.is_cancelled()), "..xx");
}

#[test]
fn blame_goes_to_the_outermost_cause_at_the_time() {
    let chain = Chain::new([Task, Shield, Plain, Plain, Plain, Plain, Plain]);
    for (cancelled, blamed) in [(3, "...x..."), (0, "...x..."), (2, "..xx...")] {
        let _ = chain.0[cancelled].cancel();
        chain.0[6].blame();
        assert_eq!(chain.show(|node| node.is_blamed()), blamed);
    }
}

#[test]
fn blame_takes_no_shortcut_to_a_coroutines_former_resumer() {
    let resumer = Chain::new([Task, Plain, Plain]);
    let coroutine = Chain::new([Coroutine, Plain, Plain, Plain]);
    let _ = (resumer.0[0].cancel(), coroutine.0[0].move_under(Some(resumer.0[2].clone())));
    (0..3).for_each(|_| coroutine.0[3].blame());
    let _ = (coroutine.0[0].move_under(None), coroutine.0[1].cancel());
    coroutine.0[3].blame();
    assert_eq!([&resumer, &coroutine].map(|it| it.show(|it| it.is_blamed())), ["x..", ".x.."]);
}

#[test]
fn a_deadline_and_a_shield_count_for_what_is_below_them() {
    let chain = Chain::new([Task, Plain, Scope, Task, Shield, Scope, Task]);
    chain.0[1].set_timer(Some(Timers::default().set(Instant::now(), ())));
    assert_eq!(chain.show(|node| node.has_deadline(1)), ".xxx...");
    chain.0[1].set_timer(None);
    assert_eq!(chain.show(|node| node.has_deadline(2)), ".......");
    assert_eq!([3, 6].map(|index| chain.0[index].is_shielded_from_shutdown()), [false, true]);
}

/// A walk to the top from each of these nodes would take hours.
#[test]
fn a_very_deep_chain_is_walked_neither_by_recursion_nor_again_and_again() {
    let chain = Chain::new([Shield].into_iter().chain(std::iter::repeat_n(Plain, 500_000)));
    assert!(chain.0.iter().all(|node| node.is_shielded_from_shutdown()));
    assert!(!chain.0.iter().rev().any(|node| node.has_deadline(1)));
    let _ = chain.0[1].cancel();
    chain.0[1..].iter().rev().for_each(|node| node.blame());
    assert_eq!(chain.0.iter().rposition(|node| node.is_blamed()), Some(1));
}
