//! A file system whose server has stopped answering.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use turnwise::fs::{self, File};
use turnwise::{Builder, scope, sleep};

use super::on_disk;
use crate::support::*;

#[test]
#[ignore = "it needs the FUSE file system that .ci/files mounts"]
fn only_the_callers_wait_and_no_call_outlives_a_cancellation() {
    let here = PathBuf::from(env::var_os("FUSE_FOLDER").unwrap());
    let server = Pid::from_raw(env::var("FUSE_SERVER").unwrap().parse().unwrap()).unwrap();
    let builders = [
        Builder::new(),
        #[cfg(feature = "io-uring")]
        Builder::new().prefer_io_uring(),
    ];
    for builder in builders {
        check(builder, || {
            let (path, at) = (&here.join("file"), |name| here.join(name));
            fs::write(path, "text").and_then(|()| fs::read(path))?;
            let (mut reader, mut seeker) = (File::open(path)?, File::open(path)?);
            let mut writer = File::create(at("output"))?;
            let calls: [Box<dyn FnOnce() -> io::Result<()>>; _] = [
                Box::new(|| fs::read(path).map(drop)),
                Box::new(|| File::open(path).map(drop)),
                Box::new(|| fs::metadata(path).map(drop)),
                Box::new(|| fs::read_dir(&here).map(drop)),
                Box::new(|| reader.read_exact(&mut [0; 4])),
                Box::new(|| seeker.seek(SeekFrom::End(0)).map(drop)),
                Box::new(|| writer.write_all(b"late")),
                Box::new(|| fs::write(at("new"), "late")),
            ];

            kill_process(server, Signal::STOP)?;
            // If the scheduler's own thread hangs, this turns that into a failure.
            let (go_on, is_time) = mpsc::channel::<()>();
            thread::spawn(move || {
                (is_time.recv_timeout(20 * SECOND), kill_process(server, Signal::CONT))
            });
            sleep(100 * MILLISECOND)?;
            scope(|scope| {
                let tasks = calls.map(|call| scope.spawn(call));
                sleep(SECOND)?;
                // The eight calls that are stuck hold up none on another file system.
                let local = on_disk();
                fs::write(local.path().join("file"), "soon")?;
                scope.cancel();
                sleep(200 * MILLISECOND)?;
                assert_eq!(tasks.each_ref().map(|task| task.is_finished()), [false; _]);
                drop(go_on);
                let results = tasks.map(|task| task.join().unwrap());
                assert!(results[1..].iter().all(Result::is_ok), "{results:?}");
                io::Result::Ok(())
            })?;
            assert_eq!([fs::read(at("output"))?, fs::read(at("new"))?], [b"late"; 2]);
            Ok(())
        });
    }
}
