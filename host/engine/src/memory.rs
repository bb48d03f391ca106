//! Gives freed memory back to the system.

/// glibc keeps what a compilation or a burst has freed, which would stay in the pod's RSS.
pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "malloc_trim has no precondition")]
    unsafe {
        libc::malloc_trim(0);
    }
}
