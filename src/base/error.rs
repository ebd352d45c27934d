//! The kinds of error: a `Fault` of a device, a path or a peer, a `Problem` of a host, and `Invalid` input from the user.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};
use ts_rs::TS;

/// The `kind` label of `rdmapulse_errors_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumIter, IntoStaticStr, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorKind {
    /// The peer's control port could not be reached.
    Connect,
    /// The peer has another key or protocol, or refused the probe.
    Handshake,
    /// An established control connection closed or fell silent.
    Control,
    /// A port is down or unusable, or a verbs call failed.
    Device,
    /// A CUDA call failed, or the GPU may not be used.
    Cuda,
    /// A request neither completed nor failed in the time that its retries can take.
    Stalled,
    /// A payload was not what had been sent.
    Corruption,
    /// A NIC lacks what a probe asks for. It is reported, and never counted as an error.
    Unsupported,
    /// Completion: local length error.
    LocalLength,
    /// Completion: the NIC rejected the request or cannot send it.
    LocalQpOperation,
    /// Completion: the NIC could not read the payload.
    LocalProtection,
    /// Completion: local access error.
    LocalAccess,
    /// Completion: flushed, because the queue pair had already failed.
    Flushed,
    /// Completion: memory window bind error.
    MemoryWindowBind,
    /// Completion: an unexpected response.
    BadResponse,
    /// Completion: the peer's NIC found the request invalid.
    RemoteInvalidRequest,
    /// Completion: wrong key or range at the peer.
    RemoteAccess,
    /// Completion: the peer's NIC could not carry the request out.
    RemoteOperation,
    /// Completion: no acknowledgement after every retry.
    RetryExceeded,
    /// Completion: the receiver was never ready.
    RnrRetryExceeded,
    /// Completion: the peer aborted.
    RemoteAbort,
    /// Any other completion status, or a kind that only a newer peer knows.
    #[serde(other)]
    Other,
}

/// An error with its kind, and a message that gives the cause and, where known, the fix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, TS)]
#[error("{message}")]
pub struct Fault {
    pub kind: ErrorKind,
    pub message: String,
    /// Why a path could not be set up, where a decision depends on that.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(skip)]
    pub refusal: Option<Refusal>,
}

/// Why a path that is in order could not be set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// It would pass the peer's `[limits]`.
    OverLimits,
    /// The benchmark has more pings than the peer allows.
    TooManyPings,
    /// The peer has no port on this rail.
    NoSuchPort,
    /// A host lacks a port that it should have.
    MissingPort,
    /// The peer's address cannot be resolved from this port.
    NoRoute,
    /// Not even a small WRITE was acknowledged.
    NoAnswer,
    /// The peer has offered a port that only chance puts on this rail, and that port cannot be reached.
    GuessFailed,
    /// A reason that only a newer peer knows.
    #[serde(other)]
    Other,
}

impl Refusal {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { refusal: Some(self), ..ErrorKind::Handshake.because(message) }
    }
}

impl Fault {
    /// The same fault, with the place where it happened before its message.
    pub fn prefixed(self, prefix: impl std::fmt::Display) -> Self {
        Self { message: format!("{prefix}: {}", self.message), ..self }
    }
}

impl ErrorKind {
    /// Whether the error concerns the path between two queue pairs, and not a host, a device or the control channel.
    pub fn is_path_error(self) -> bool {
        use ErrorKind::{Connect, Control, Cuda, Device, Handshake, LocalProtection, Unsupported};
        !matches!(self, Connect | Handshake | Control | Device | Cuda | Unsupported | LocalProtection)
    }

    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into(), refusal: None }
    }
}

/// Why something on a host cannot be used, and what to do about it. In JSON it is one text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize)]
#[error("{cause}; {fix}")]
#[serde(into = "String")]
pub struct Problem {
    pub cause: String,
    pub fix: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        problem.to_string()
    }
}

/// The cause and the fix, if `error` means that this process may open no more files.
pub fn lack_of_descriptors(error: &std::io::Error) -> Option<Problem> {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
        .then(|| Problem::new(error.to_string(), "raise the limit on open files, as with LimitNOFILE"))
}

/// The result of anything that touches a device or a peer.
pub type Result<T> = std::result::Result<T, Fault>;

/// A config or input file that cannot be used. The message names the place and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);
