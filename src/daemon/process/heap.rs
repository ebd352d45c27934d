//! Keeps the C library's heap from growing with the number of threads.
#![allow(unsafe_code)]

/// The timed loops do not allocate, so the other threads can share this many arenas.
const ARENAS: i32 = 2;

/// By default glibc gives threads up to eight arenas for each core, and each arena keeps what was freed in it. Making a
/// CUDA context leaves about 15 MiB there, so a daemon would grow whenever another thread made one.
///
/// # Safety
/// No other thread may be running, since glibc reads the setting without a lock.
pub(crate) unsafe fn limit_arenas() {
    // SAFETY: the caller's promise. The call takes two integers, and a refusal only leaves the default in force.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, ARENAS) };
}
