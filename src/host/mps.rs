//! The control daemon of NVIDIA's Multi-Process Service, whose clients run side by side on a GPU.

use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::error::Problem;

/// The variable that tells CUDA where to look for the control daemon.
pub const PIPE_VARIABLE: &str = "CUDA_MPS_PIPE_DIRECTORY";
const DEFAULT_PIPE_DIRECTORY: &str = "/tmp/nvidia-mps";

/// The folder that this process's environment names.
pub fn pipe_directory() -> PathBuf {
    std::env::var_os(PIPE_VARIABLE).filter(|path| !path.is_empty()).map_or(DEFAULT_PIPE_DIRECTORY.into(), Into::into)
}

/// A control daemon, as its socket shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ControlSocket {
    /// Its device and inode, which are the same in every container that mounts it.
    pub id: [u64; 2],
    /// When it was made, since a new socket may get the inode of the last.
    made: (i64, i64),
    pub user: u32,
    /// It is in the default folder, where the CUDA programs of every user find it unasked.
    is_host_wide: bool,
}

impl ControlSocket {
    pub fn find(pipe_directory: &Path) -> Option<Self> {
        let found = pipe_directory.join("control").metadata().ok().filter(|it| it.file_type().is_socket())?;
        let (id, made) = ([found.dev(), found.ino()], (found.mtime(), found.mtime_nsec()));
        Some(Self { id, made, user: found.uid(), is_host_wide: pipe_directory == Path::new(DEFAULT_PIPE_DIRECTORY) })
    }
}

/// A control daemon leaves its socket behind. One that is alive has a socket of another type than this call asks for, so
/// the call fails in another way, and the control daemon never hears of it.
pub fn is_listening(pipe_directory: &Path) -> bool {
    !UnixStream::connect(pipe_directory.join("control"))
        .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// The key `gpu.mps`: which control daemons this process may become a client of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MpsPolicy {
    /// One of its own user. A server serves one user, and the jobs of any other would wait until this process left.
    /// Root's host-wide control daemon serves every user in turn, so root does not join that.
    #[default]
    Auto,
    /// Any. This is for a control daemon that was started with `-multiuser-server`.
    Always,
    Never,
}

impl MpsPolicy {
    /// Why this process stays out of `control`, with the fix, if it does.
    pub fn objection(self, control: &ControlSocket) -> Option<Problem> {
        self.objection_as(rustix::process::geteuid().as_raw(), control)
    }

    fn objection_as(self, ours: u32, control: &ControlSocket) -> Option<Problem> {
        let theirs = control.user;
        match self {
            Self::Never => Some(Problem::new("gpu.mps is \"never\"", "leave it out to join")),
            Self::Auto if theirs != ours => Some(Problem::new(
                format!(
                    "it runs as user {theirs} and rdmapulse as {ours}, and one would keep the other's jobs waiting"
                ),
                "run both as one user, or start it with -multiuser-server and set gpu.mps = \"always\"",
            )),
            Self::Auto if ours == 0 && control.is_host_wide => Some(Problem::new(
                "it serves every user of this host in turn, so their jobs would wait for rdmapulse",
                "if it has -multiuser-server, or all its clients are root, set gpu.mps = \"always\"",
            )),
            _ => None,
        }
    }

    /// The control daemon to join now, if there is one.
    pub fn choose(self, pipe_directory: &Path) -> Option<ControlSocket> {
        ControlSocket::find(pipe_directory)
            .filter(|control| self.objection(control).is_none() && is_listening(pipe_directory))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_only_a_control_daemon_of_the_same_user_is_joined() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(MpsPolicy::Always.choose(directory.path()), None);
        let socket = std::os::unix::net::UnixListener::bind(directory.path().join("control")).unwrap();
        let own = MpsPolicy::Auto.choose(directory.path()).unwrap();
        let foreign = ControlSocket { user: own.user + 1, ..own };
        assert!(MpsPolicy::Auto.objection(&foreign).unwrap().fix.contains("-multiuser-server"));
        assert_eq!((MpsPolicy::Always.objection(&foreign), MpsPolicy::Never.choose(directory.path())), (None, None));
        let joins = |user, is_host_wide| {
            MpsPolicy::Auto.objection_as(user, &ControlSocket { user, is_host_wide, ..own }).is_none()
        };
        assert_eq!([joins(0, true), joins(0, false), joins(1000, true)], [false, true, true]);
        drop(socket);
        assert_eq!(MpsPolicy::Always.choose(directory.path()), None);
    }
}
