//! The limits that the kernel holds this process to.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises a soft limit to its hard one, and returns the limit that is then in force. `None` is no limit.
pub fn raise(resource: Resource) -> Option<u64> {
    let Rlimit { maximum, .. } = getrlimit(resource);
    // If that is refused, the limit stays as it was.
    let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    getrlimit(resource).current
}
