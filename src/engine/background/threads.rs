//! The threads of the background probe: one for each set of CPUs that ports are near to, which is one for each NUMA node.

use std::collections::BTreeMap;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::poller::Poller;
use super::reader::{Reader, Shared};
use super::reads::BackgroundReads;
use crate::base::clock::Pinned;
use crate::base::runtime;
use crate::base::sync::lock;
use crate::engine::link::ReadLink;
use crate::measure::ping::spec::Spec;

/// The CPUs that a thread runs on, and its rate in pings a second.
type ThreadKey = (Vec<usize>, u32);

/// Each thread that is running has an entry, with the readers that it has yet to take up.
#[derive(Clone, Default)]
pub struct BackgroundThreads(Arc<Mutex<BTreeMap<ThreadKey, Vec<Reader>>>>);

impl BackgroundThreads {
    /// Sends READs on `link` until the result is dropped.
    pub fn start(&self, link: ReadLink) -> BackgroundReads {
        let Spec { burst, interval, .. } = link.settings.spec;
        let key = (link.port_engine.cpus.clone(), (f64::from(burst) / interval.as_secs_f64()).ceil() as u32);
        let shared = Arc::<Shared>::default();
        let (returns, returned) = channel();
        let mut threads = lock(&self.0);
        if !threads.contains_key(&key) {
            let (threads, key) = (self.clone(), key.clone());
            runtime::current().spawn_blocking(Box::new(move || threads.run(&key)));
        }
        threads.entry(key).or_default().push(Reader::new(link, shared.clone(), returns));
        BackgroundReads::new(shared, returned)
    }

    /// Runs one thread until it has no reader left.
    fn run(&self, key: &ThreadKey) {
        let _pinned = Pinned::from(Instant::now(), &key.0);
        let mut poller = Poller::new(key.1);
        loop {
            poller.readers.extract_if(.., |reader| reader.is_closed()).for_each(Reader::close);
            let mut threads = lock(&self.0);
            poller.readers.extend(threads.get_mut(key).map(std::mem::take).unwrap_or_default());
            if poller.readers.is_empty() {
                threads.remove(key);
                return;
            }
            drop(threads);
            poller.turn();
        }
    }
}
