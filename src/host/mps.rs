//! The control daemon of NVIDIA's Multi-Process Service, whose clients run side by side on a GPU.

use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The variable that tells CUDA where to look for the control daemon.
pub const PIPE_VARIABLE: &str = "CUDA_MPS_PIPE_DIRECTORY";

/// The folder that this process's environment names.
pub fn pipe_directory() -> PathBuf {
    std::env::var_os(PIPE_VARIABLE).filter(|path| !path.is_empty()).map_or("/tmp/nvidia-mps".into(), Into::into)
}

/// A control daemon, as its socket shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ControlSocket {
    /// Its device and inode, which are the same in every container that mounts it.
    pub id: [u64; 2],
    /// When it was made, since a new socket may get the inode of the last.
    made: (i64, i64),
    pub user: u32,
}

impl ControlSocket {
    pub fn find(pipe_directory: &Path) -> Option<Self> {
        let found = pipe_directory.join("control").metadata().ok().filter(|it| it.file_type().is_socket())?;
        Some(Self { id: [found.dev(), found.ino()], made: (found.mtime(), found.mtime_nsec()), user: found.uid() })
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
    #[default]
    Auto,
    /// Any. This is for a control daemon that was started with `-multiuser-server`.
    Always,
    Never,
}

impl MpsPolicy {
    /// Why this process stays out of `control`, with the fix, if it does.
    pub fn objection(self, control: &ControlSocket) -> Option<String> {
        let (theirs, ours) = (control.user, rustix::process::geteuid().as_raw());
        match self {
            Self::Never => Some("gpu.mps is \"never\"; leave it out to join".into()),
            Self::Auto if theirs != ours => Some(format!(
                "it runs as user {theirs} and rdmapulse as {ours}, and one would keep the other's jobs waiting; run both as \
                 one user, or start it with -multiuser-server and set gpu.mps = \"always\""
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
        assert!(MpsPolicy::Auto.objection(&foreign).unwrap().contains("-multiuser-server"));
        assert_eq!((MpsPolicy::Always.objection(&foreign), MpsPolicy::Never.choose(directory.path())), (None, None));
        drop(socket);
        assert_eq!(MpsPolicy::Always.choose(directory.path()), None);
    }
}
