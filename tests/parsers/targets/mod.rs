//! Each parser, with good input and what must hold of any.

mod baselines;
mod loops;
mod messages;
mod rings;
mod sysfs;
mod text;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold. Returns whether the input was accepted.
    pub check: fn(&[u8]) -> bool,
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 9] = [
    Target { name: "loops", check: loops::check, samples: loops::samples },
    Target { name: "messages", check: messages::check, samples: messages::samples },
    Target { name: "wqes", check: rings::check_wqe, samples: rings::wqes },
    Target { name: "cqes", check: rings::check_cqes, samples: rings::cqes },
    Target { name: "sysfs", check: sysfs::check, samples: sysfs::samples },
    Target { name: "hosts", check: text::check_hosts, samples: text::hosts },
    Target { name: "durations", check: text::check_duration, samples: text::durations },
    Target { name: "config", check: text::check_config, samples: text::configs },
    Target { name: "baselines", check: baselines::check, samples: baselines::samples },
];

fn lines(text: &str) -> Vec<Vec<u8>> {
    text.lines().map(Vec::from).collect()
}
