//! Tells when a ring has been put in `loop_dir`. A program's ring is gone as soon as the next program replaces it.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::base::runtime;

/// It has no descriptor if the host has run out of inotify instances. Rings are then found by the regular scans alone.
pub(crate) struct FolderWatch(Option<OwnedFd>);

impl FolderWatch {
    pub(crate) fn new() -> Self {
        Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok())
    }

    /// Watches `folder`, if it exists. Watching it again changes nothing.
    pub(crate) fn watch(&self, folder: &Path) {
        if let Some(events) = &self.0 {
            let _ = inotify::add_watch(events, folder, WatchFlags::MOVED_TO);
        }
    }

    /// Waits for a file to be moved into the folder, for `timeout` at most. Returns whether one was.
    pub(crate) fn wait(&self, timeout: Duration) -> bool {
        let Some(events) = &self.0 else {
            std::thread::sleep(timeout);
            return false;
        };
        runtime::current().wait_until_readable(events.as_fd(), timeout);
        rustix::io::read(events, &mut [0; 4096]).is_ok()
    }
}
