//! turnwise's `Runtime` and tokio's multi-thread one, each with two threads, fed by a third on the same two cores.

use crate::cores::{self, Core};
use crate::rows::Workload;
use crate::workload::time_batches;

pub fn run(contestant: &str, workload: Workload) -> ! {
    cores::pin(Core::Both);
    match contestant {
        "turnwise" => {
            let runtime = turnwise::Builder::new().start(2).unwrap();
            let handle = runtime.handle();
            time_batches(workload, |batch, work| {
                let tasks = Vec::from_iter(batch.iter().map(|&it| handle.spawn(move || work(it))));
                tasks.into_iter().map(|task| task.unwrap().join().unwrap()).sum()
            })
        }
        "tokio" => {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(2).enable_all().build().unwrap();
            time_batches(workload, |batch, work| {
                let tasks =
                    Vec::from_iter(batch.iter().map(|&it| runtime.spawn(async move { work(it) })));
                runtime.block_on(async {
                    let mut sum = 0;
                    for task in tasks {
                        sum += task.await.unwrap();
                    }
                    sum
                })
            })
        }
        _ => panic!("{contestant} takes no part on two cores"),
    }
}
