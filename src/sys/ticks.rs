//! The processor's tick counter. It is too rough to tell the time by, but reading it costs a third as
//! much as reading the clock.

/// A count that rises steadily. It may jump when the thread changes core.
#[inline]
pub(crate) fn now() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: Linux and macOS let programs read this register.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
        ticks
    }
}

/// Ticks in a second, within a factor of about two.
pub(crate) fn per_second() -> u64 {
    #[cfg(target_arch = "x86_64")]
    return 2_500_000_000;
    #[cfg(target_arch = "aarch64")]
    {
        let rate;
        // SAFETY: Linux and macOS let programs read this register.
        unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) rate, options(nomem, nostack)) };
        rate
    }
}
