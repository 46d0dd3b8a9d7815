//! Makes a system call fail, as an old kernel or an exhausted machine would.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// From now on `call` gives `errno` in this thread and its descendants; zero feigns success. With
/// `third_argument`, only calls that have it are affected. It is safe between fork and exec.
pub fn fail(call: libc::c_long, third_argument: Option<u32>, errno: i32) {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let (load, test, verdict) = (BPF_LD | BPF_W | BPF_ABS, BPF_JMP | BPF_JEQ | BPF_K, BPF_RET);
    let mut filter = [
        step(load, 0, 0),
        step(test, call as u32, 3),
        step(load, 32, 0),
        step(test, third_argument.unwrap_or(0), third_argument.is_some().into()),
        step(verdict, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        step(verdict, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program outlives the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}
