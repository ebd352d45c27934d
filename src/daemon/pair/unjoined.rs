//! Tells two ports that no cable or switch joins from a pair that is down.

use std::time::Duration;

use crate::base::error::{ErrorKind, Fault, Refusal};

/// How long a new pair gives its port to reach another peer.
const PATIENCE: Duration = Duration::from_secs(10);

/// What else is known when a path cannot be set up.
#[derive(Clone, Copy)]
pub(super) struct History {
    /// Whether this port has ever reached this peer, even before a restart.
    pub(super) has_worked: bool,
    /// Whether the port reaches another peer now, or did when this pair was last tried.
    pub(super) reaches_another: bool,
    pub(super) age: Duration,
}

/// Whether `fault` is what two ports give that nothing joins.
pub(super) fn is_sign_of_no_link(fault: &Fault) -> bool {
    matches!(fault.refusal, Some(Refusal::NoSuchPort | Refusal::NoRoute))
}

/// The fault to record for `fault`, which is of the kind `Unsupported` if the ports are no pair. It is `None` while that
/// cannot be told.
pub(super) fn interpret(fault: Fault, History { has_worked, reaches_another, age }: History) -> Option<Fault> {
    if fault.refusal == Some(Refusal::MissingPort) || has_worked && fault.refusal == Some(Refusal::NoSuchPort) {
        Some(Refusal::MissingPort.because(format!("{fault}, though it once had one")))
    } else if has_worked || !is_sign_of_no_link(&fault) {
        Some(fault)
    } else if reaches_another {
        Some(Fault { kind: ErrorKind::Unsupported, ..fault })
    } else {
        (age >= PATIENCE).then(|| fault.prefixed("this port reaches none of its peers"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ports_that_never_worked_together_and_of_which_this_one_works_are_no_pair() {
        let sound = History { has_worked: false, reaches_another: true, age: Duration::ZERO };
        let is_no_pair = |refusal: Refusal, history| {
            interpret(refusal.because("why"), history).map(|fault| fault.kind == ErrorKind::Unsupported)
        };
        for refusal in [Refusal::NoSuchPort, Refusal::NoRoute] {
            assert_eq!(is_no_pair(refusal, sound), Some(true));
            assert_eq!(is_no_pair(refusal, History { has_worked: true, ..sound }), Some(false));
            assert_eq!(is_no_pair(refusal, History { reaches_another: false, ..sound }), None);
            assert_eq!(is_no_pair(refusal, History { reaches_another: false, age: PATIENCE, ..sound }), Some(false));
        }
        assert_eq!([Refusal::MissingPort, Refusal::NoAnswer].map(|it| is_no_pair(it, sound)), [Some(false); 2]);
    }
}
