use std::{env, panic::Location, process::Command};

use super::*;
use crate::sys::stack::StackPool;

#[test]
fn a_suspender_cannot_outlive_its_fibre() {
    const NAME: &str = "sys::stack::fibre::tests::a_suspender_cannot_outlive_its_fibre";
    if env::var_os(NAME).is_some() {
        let (pool, site) = (StackPool::current(), Location::caller());
        let (stack, owner) =
            (pool.take(pool.reserve(1).unwrap()), Owner { kind: &"", name: None, site });
        Fibre::<(), (), _>::new(stack, owner, |suspender, ()| suspender).resume(());
    } else {
        let child = Command::new(env::current_exe().unwrap())
            .args([NAME, "--exact"])
            .env(NAME, "")
            .output();
        let child = child.unwrap();
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&child.status),
            Some(libc::SIGABRT)
        );
        // The code of a fail-fast, which is how std aborts.
        #[cfg(windows)]
        assert_eq!(child.status.code(), Some(0xC000_0409_u32 as i32));
    }
}
