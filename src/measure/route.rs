//! The switches that a path crosses.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::fields::{Fields, ROUTES};
use super::schedule::timetable::stable_hash;
use crate::base::text::printable;

/// No fabric has more switches on a path.
pub const MAX_HOPS: usize = 12;

/// One direction of a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Hops {
    /// The address with which each switch answered, in order.
    Hops(Vec<IpAddr>),
    /// Why they are not known.
    Unknown(String),
}

impl Hops {
    pub fn known(&self) -> Option<&[IpAddr]> {
        match self {
            Self::Hops(hops) => Some(hops),
            Self::Unknown(_) => None,
        }
    }

    /// The hops of a new trace, in which `None` is a switch that did not answer. A bad link loses traces too, so the
    /// old hops stand for as long as no answer contradicts them.
    pub fn after_trace(&self, answers: &[Option<IpAddr>]) -> Self {
        let agrees = |old: &[IpAddr]| {
            old.len() == answers.len() && old.iter().zip(answers).all(|(old, new)| new.is_none_or(|new| new == *old))
        };
        match answers.iter().position(Option::is_none) {
            None if answers.is_empty() => Self::Unknown("no router lies between the two ends".into()),
            None => Self::Hops(answers.iter().flatten().copied().collect()),
            Some(_) if self.known().is_some_and(agrees) => self.clone(),
            Some(silent) => Self::Unknown(format!("the switch at hop {} does not answer", silent + 1)),
        }
    }

    /// Hops that a peer has sent, cut to a size that may be kept and shown.
    pub fn sanitised(self) -> Self {
        match self {
            Self::Hops(hops) if hops.len() <= MAX_HOPS => Self::Hops(hops),
            Self::Hops(_) => Self::Unknown("the peer sent too many hops".into()),
            Self::Unknown(why) => Self::Unknown(printable(&why)),
        }
    }

    pub fn text(&self) -> Option<String> {
        Some(Vec::from_iter(self.known()?.iter().map(IpAddr::to_string)).join(" > "))
    }
}

/// Both directions of one path. Each end traces its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct PathRoute {
    pub flow_label: u32,
    pub out: Hops,
    pub back: Hops,
}

impl PathRoute {
    pub fn unknown(flow_label: u32, why: &str) -> Self {
        Self { flow_label, out: Hops::Unknown(why.into()), back: Hops::Unknown(why.into()) }
    }

    pub fn known(&self) -> Option<[&[IpAddr]; 2]> {
        Some([self.out.known()?, self.back.known()?])
    }

    fn texts(&self) -> [Option<String>; 2] {
        [self.out.text(), self.back.text()]
    }

    /// A field for each direction that is known.
    pub fn fields(&self) -> Fields {
        ROUTES.into_iter().zip(self.texts()).filter_map(|(name, text)| Some((name.into(), text?))).collect()
    }
}

/// A field for each direction in which all of a pair's paths are known. Several paths are given by a digest.
pub fn fields_of_pair(routes: &[PathRoute]) -> Fields {
    if let [only] = routes {
        return only.fields();
    }
    let digest = |direction: usize| {
        let texts: Vec<_> = routes.iter().map(|route| route.texts()[direction].clone()).collect::<Option<_>>()?;
        Some(format!("{:08x} ({} paths)", stable_hash(&[&texts.join(",")]) as u32, routes.len()))
    };
    ROUTES.into_iter().zip([0, 1].map(digest)).filter_map(|(name, text)| Some((name.into(), text?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_hop_is_unknown_unless_every_answer_fits_the_old_route() {
        let [a, b, c] = [1, 2, 3].map(|host| Some(IpAddr::from([192, 0, 2, host])));
        let unknown = Hops::Unknown(String::new());
        let old = unknown.after_trace(&[a, b]);
        assert_eq!((old.text().unwrap(), old.after_trace(&[a, None])), ("192.0.2.1 > 192.0.2.2".into(), old.clone()));
        assert_eq!(old.after_trace(&[a, c]).text().unwrap(), "192.0.2.1 > 192.0.2.3");
        for hops in [old.after_trace(&[c, None]), old.after_trace(&[a, None, None]), unknown.after_trace(&[a, None])] {
            assert_eq!(hops, Hops::Unknown("the switch at hop 2 does not answer".into()));
        }
    }
}
