use super::*;

#[test]
fn the_timer_is_set_only_for_a_sooner_limit_or_once_it_has_run_out() {
    const HOUR: Duration = Duration::from_secs(3600);
    let poller = Poller::new().unwrap();
    let notifier = Notifier::new(&poller).unwrap();
    let due_after = |limit, is_notified: bool| {
        if is_notified {
            notifier.notify(&poller).unwrap();
        }
        notifier.wait(&poller, &mut Found::default(), 4, Some(limit)).unwrap();
        lock(&notifier.timer).as_ref().and_then(|timer| timer.due).unwrap()
    };
    let first = due_after(2 * HOUR, true);
    assert_eq!([due_after(2 * HOUR, true), due_after(3 * HOUR, true)], [first; 2]);
    assert_eq!(due_after(Duration::ZERO, false), first);
    assert!(due_after(HOUR, true) < first);
    let short = due_after(Duration::from_micros(100), false);
    assert!(short <= Instant::now() && due_after(HOUR, true) > short);
    drop(poller);
}
