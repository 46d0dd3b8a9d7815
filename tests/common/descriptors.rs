//! How many descriptors the process has open.

/// Wine's `GetProcessHandleCount` always gives zero, so this tries each number that a handle could have. Events do not
/// count: Wine keeps one for each thread that has used a socket, and the pools' threads outlive a round.
#[cfg(windows)]
pub fn open_descriptors() -> usize {
    use windows_sys::Win32::Foundation::{GetHandleInformation, HANDLE};

    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        fn NtQueryEvent(
            event: HANDLE,
            class: u32,
            state: *mut u64,
            size: u32,
            written: *mut u32,
        ) -> i32;
    }
    // SAFETY: each call writes only to the numbers that it is given, and refuses any other kind of handle.
    let counts = |&number: &usize| unsafe {
        GetHandleInformation(number as _, &mut 0) != 0
            && NtQueryEvent(number as _, 0, &mut 0, 8, &mut 0) != 0
    };
    (4..4096).step_by(4).filter(counts).count()
}

#[cfg(unix)]
pub fn open_descriptors() -> usize {
    std::fs::read_dir("/dev/fd").unwrap().count()
}
