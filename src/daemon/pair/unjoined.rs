//! Tells two ports that no cable or switch joins from a pair that is down.

use std::time::Duration;

use crate::base::error::{ErrorKind, Fault, Refusal};

/// How long a new pair gives its port to reach another peer. It is less than the shortest probe on demand.
const PATIENCE: Duration = Duration::from_secs(4);

const NO_SUCH_PORT: &str = "the peer has no port of this name or subnet that can be reached from this one";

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

/// Adds to a fault of a path's set-up what the choice of the two ports says of it. `lack` is the responder's word on a
/// port that it has only guessed.
pub(super) fn explain(fault: Fault, lack: Option<Refusal>, is_on_one_rail: bool) -> Fault {
    let is_unreachable = matches!(fault.refusal, Some(Refusal::NoRoute | Refusal::NoAnswer));
    match lack {
        _ if !is_unreachable => fault,
        Some(Refusal::MissingPort) => Refusal::MissingPort.because(NO_SUCH_PORT),
        Some(_) => Fault { refusal: Some(Refusal::GuessFailed), ..fault },
        // Ports of one subnet or of one named rail are meant to reach each other.
        None if is_on_one_rail => Fault { refusal: None, ..fault },
        None => fault,
    }
}

/// The fault to record for `fault`, which is of the kind `Unsupported` if the ports are no pair. It is `None` while that
/// cannot be told.
pub(super) fn interpret(fault: Fault, History { has_worked, reaches_another, age }: History) -> Option<Fault> {
    let is_guess = fault.refusal == Some(Refusal::GuessFailed);
    if fault.refusal == Some(Refusal::MissingPort) || has_worked && fault.refusal == Some(Refusal::NoSuchPort) {
        Some(Refusal::MissingPort.because(format!("{fault}, though it once had one")))
    } else if has_worked || !is_sign_of_no_link(&fault) && !is_guess {
        Some(fault)
    } else if reaches_another && is_guess {
        Some(Fault { kind: ErrorKind::Unsupported, ..Refusal::NoSuchPort.because(NO_SUCH_PORT) })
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
        for refusal in [Refusal::NoSuchPort, Refusal::NoRoute, Refusal::GuessFailed] {
            assert_eq!(is_no_pair(refusal, sound), Some(true));
            assert_eq!(is_no_pair(refusal, History { has_worked: true, ..sound }), Some(false));
            assert_eq!(is_no_pair(refusal, History { reaches_another: false, ..sound }), None);
            assert_eq!(is_no_pair(refusal, History { reaches_another: false, age: PATIENCE, ..sound }), Some(false));
        }
        assert_eq!([Refusal::MissingPort, Refusal::NoAnswer].map(|it| is_no_pair(it, sound)), [Some(false); 2]);
    }

    #[test]
    fn ports_that_are_meant_to_reach_each_other_keep_their_fault() {
        let sound = History { has_worked: false, reaches_another: true, age: Duration::ZERO };
        let no_route = Refusal::NoRoute.because("no route");
        assert_eq!(interpret(explain(no_route.clone(), None, true), sound).unwrap().kind, no_route.kind);
        let guessed = explain(no_route, Some(Refusal::NoSuchPort), false);
        assert_eq!(interpret(guessed, History { has_worked: true, ..sound }).unwrap().message, "no route");
    }
}
