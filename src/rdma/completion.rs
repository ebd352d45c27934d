//! Completion statuses, as verbs numbers them and as an mlx5 CQE does.

use crate::base::error::{ErrorKind, Fault};

/// How a request ended.
pub type Completion = Result<(), Failure>;

/// A request that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: ErrorKind,
    /// The vendor's more detailed error code.
    pub vendor: u32,
}

/// Each kind with its `ibv_wc_status` and its CQE syndrome.
pub const STATUSES: [(ErrorKind, u32, u8); 13] = [
    (ErrorKind::LocalLength, 1, 0x01),
    (ErrorKind::LocalQpOperation, 2, 0x02),
    (ErrorKind::LocalProtection, 4, 0x04),
    (ErrorKind::Flushed, 5, 0x05),
    (ErrorKind::MemoryWindowBind, 6, 0x06),
    (ErrorKind::BadResponse, 7, 0x10),
    (ErrorKind::LocalAccess, 8, 0x11),
    (ErrorKind::RemoteInvalidRequest, 9, 0x12),
    (ErrorKind::RemoteAccess, 10, 0x13),
    (ErrorKind::RemoteOperation, 11, 0x14),
    (ErrorKind::RetryExceeded, 12, 0x15),
    (ErrorKind::RnrRetryExceeded, 13, 0x16),
    (ErrorKind::RemoteAbort, 16, 0x22),
];
const UNKNOWN_SYNDROME: u8 = 0xff;

impl Failure {
    /// From a verbs work completion.
    pub fn from_status(status: u32, vendor: u32) -> Self {
        let row = STATUSES.iter().find(|row| row.1 == status);
        Self { kind: row.map_or(ErrorKind::Other, |row| row.0), vendor }
    }

    /// From an error CQE.
    pub fn from_syndrome(syndrome: u8, vendor: u32) -> Self {
        let row = STATUSES.iter().find(|row| row.2 == syndrome);
        Self { kind: row.map_or(ErrorKind::Other, |row| row.0), vendor }
    }

    /// The syndrome that a ConnectX would write.
    pub fn syndrome(self) -> u8 {
        STATUSES.iter().find(|row| row.0 == self.kind).map_or(UNKNOWN_SYNDROME, |row| row.2)
    }
}

impl From<ErrorKind> for Failure {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, vendor: 0 }
    }
}

impl From<Failure> for Fault {
    fn from(Failure { kind, vendor }: Failure) -> Self {
        let hint = match kind {
            ErrorKind::LocalProtection => {
                "; the fault is on this host: with GPU memory, turn PCIe ACS off and set iommu=pt"
            }
            ErrorKind::RetryExceeded => "; check the link, the route, the partition and the MTU along the path",
            ErrorKind::RemoteAccess => "; the peer may have exited",
            _ => "",
        };
        let status = <&str>::from(kind).replace('_', " ");
        kind.because(format!("a request failed with the status \"{status}\" (vendor code {vendor:#x}){hint}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_syndrome_and_a_status_of_one_cause_give_one_kind() {
        assert_eq!(Failure::from_syndrome(0x15, 0), Failure::from_status(12, 0));
        assert_eq!(Failure::from_syndrome(0x13, 0).kind, ErrorKind::RemoteAccess);
        for syndrome in 0..=u8::MAX {
            let failure = Failure::from_syndrome(syndrome, 0);
            assert_eq!(Failure::from_syndrome(failure.syndrome(), 0), failure);
        }
        assert_eq!(Failure::from_status(21, 0).kind, ErrorKind::Other);
    }

    #[test]
    fn a_protection_error_is_local_and_points_at_acs() {
        let fault = Fault::from(Failure::from_status(4, 0x51));
        assert_eq!((fault.kind, fault.kind.is_path_error()), (ErrorKind::LocalProtection, false));
        assert!(fault.message.contains("0x51") && fault.message.contains("ACS"), "{fault}");
    }
}
