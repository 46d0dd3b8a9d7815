use std::io::ErrorKind;
use std::time::Duration;

use turnwise::{Builder, block_on, future, spawn, timeout, yield_now};

use crate::{Outcome, setting};

/// What the server has at `/numbers`.
fn numbers() -> String {
    (1..=100_000).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_page_is_fetched_and_a_missing_one_is_an_error() {
    let site = setting("HTTP");
    assert!(ecosystem::reqwest::fetch(&format!("{site}/numbers")).unwrap() == numbers());
    let error = ecosystem::reqwest::fetch(&format!("{site}/missing")).unwrap_err();
    assert!(error.to_string().contains("404"), "{error}");
}

#[test]
#[should_panic = "there is no reactor running"]
fn without_a_runtime_it_panics_as_the_manual_says() {
    turnwise::run(|| drop(block_on(reqwest::get(setting("HTTP")))));
}

#[test]
fn many_tasks_share_a_client_and_timeouts_of_both_kinds_strike() -> Outcome {
    let (runtime, site, client) =
        (tokio::runtime::Runtime::new()?, setting("HTTP"), reqwest::Client::new());
    let text = |request: reqwest::RequestBuilder| async { request.send().await?.text().await };
    Builder::new().tokio(runtime.handle().clone()).run(|| {
        let busy = spawn(|| while yield_now().is_ok() {});
        let get = |_| future::spawn(text(client.get(format!("{site}/numbers"))));
        let (tasks, expected) = (Vec::from_iter((0..100).map(get)), numbers());
        assert!(tasks.into_iter().all(|task| task.join().unwrap().unwrap().unwrap() == expected));
        busy.cancel();

        let (slow, limit) =
            (|| client.get(format!("{site}/slow/numbers")), Duration::from_millis(50));
        assert_eq!(
            timeout(limit, || block_on(text(slow()))).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert!(block_on(text(slow().timeout(limit)))?.unwrap_err().is_timeout());
        Ok(())
    })?
}

#[test]
fn inside_a_current_thread_runtime_it_needs_no_other() -> Outcome {
    let (runtime, site) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, setting("HTTP"));
    assert!(
        runtime.block_on(ecosystem::inside_tokio::fetch(format!("{site}/numbers")))? == numbers()
    );

    runtime.block_on(async {
        let (dispatcher, client) = (Builder::new().build()?, reqwest::Client::new());
        let get = |path: &str| {
            let request = client.get(format!("{site}{path}"));
            move || block_on(async { request.send().await?.text().await })
        };
        let tasks = Vec::from_iter((0..100).map(|_| spawn(get("/numbers"))));
        let (slow, busy) = (get("/slow/numbers"), spawn(|| while yield_now().is_ok() {}));
        let main = dispatcher.spawn(move || {
            let expected = numbers();
            let are_whole =
                tasks.into_iter().all(|task| task.join().unwrap().unwrap().unwrap() == expected);
            busy.cancel();
            (are_whole, timeout(Duration::from_millis(50), slow).unwrap_err().kind())
        })?;
        dispatcher.finish().await;
        assert_eq!(main.join()?, (true, ErrorKind::TimedOut));
        Ok(())
    })
}
