//! Lets an idle GPU stay at its idle clock while this process has a context on it.
#![allow(unsafe_code)]

/// Without this, a context alone raises the GPU to its full clock, and its power by tens of watts.
const NO_BOOST_VARIABLE: &str = "CUDA_DISABLE_PERF_BOOST";
/// The first driver that reads that variable is 580.105.08.
pub const FIRST_DRIVER_WITHOUT_BOOST: [u32; 2] = [580, 105];

/// A job on the GPU still gets its clocks. If the user has set the variable, that value stands.
///
/// # Safety
/// No other thread may be running, since it changes the environment.
pub unsafe fn leave_idle_gpus_idle() {
    if std::env::var_os(NO_BOOST_VARIABLE).is_none() {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(NO_BOOST_VARIABLE, "1") };
    }
}
