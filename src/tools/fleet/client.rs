//! Sends the same HTTP request to many daemons.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::Resource;
use ureq::http::{Response, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, RequestBuilder};

use crate::base::address::HTTP_PORT;
use crate::base::error::Invalid;
use crate::base::files::read_text;
use crate::base::host_ranges::expand;
use crate::base::resource_limit;
use crate::base::sync::lock;
use crate::base::text::escaped;

/// Where a daemon on this host listens unless told otherwise.
pub(crate) const THIS_HOST: &str = "127.0.0.1:9785";
/// This many hosts are waited for at once, so that those that never answer take one timeout together.
const MAX_PARALLEL_REQUESTS: usize = 4096;
/// Only this many answers are taken in at once, since each may have megabytes.
const MAX_PARALLEL_READS: usize = 16;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A pause is answered only once the GPU has been released.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);
/// An answer that has begun has this many timeouts to arrive, since it may have to wait for its turn.
const TIMEOUTS_FOR_A_BODY: u32 = 6;
const BUFFER_BYTES: usize = 16 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SECRET_BYTES: u64 = 1 << 20;
const MAX_SAMPLES_BYTES: u64 = 256 << 20;
/// The limit on any response other than samples. The rest is left unread.
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
/// How much of a response is shown to the user.
const MAX_EXCERPT_CHARS: usize = 300;

/// How daemons are reached.
#[derive(Clone, Debug)]
pub struct Access {
    /// The file with the token to send.
    pub token_file: Option<PathBuf>,
    /// The certificates to trust. With these, hosts that have no scheme are asked over HTTPS.
    pub ca_file: Option<PathBuf>,
    /// How long to wait for a host to begin its answer, in place of the defaults.
    pub timeout: Option<Duration>,
}

/// A list of daemons, and the HTTP client that reaches them.
#[derive(Clone)]
pub struct Fleet {
    /// The base URL of each daemon, without a trailing slash.
    hosts: Vec<String>,
    agent: Agent,
    get_timeout: Duration,
    post_timeout: Duration,
    /// How many answers are being taken in.
    reading: Arc<(Mutex<usize>, Condvar)>,
    authorization: Option<String>,
    /// Whether the user has asked for TLS: with `--ca-file`, or in the URL of a host.
    wants_tls: bool,
}

/// What a host answered, or why it did not.
pub(crate) type Answer<T> = Result<T, String>;

fn read_secret(flag: &str, path: &Path) -> Result<String, Invalid> {
    read_text(path, MAX_SECRET_BYTES)
        .map_err(|error| Invalid(format!("cannot read {flag} {}: {error}", path.display())))
}

fn authorization(path: &Path) -> Result<String, Invalid> {
    let text = read_secret("--token-file", path)?;
    let token = Some(text.trim()).filter(|token| !token.is_empty() && token.bytes().all(|it| it.is_ascii_graphic()));
    let refused = || Invalid(format!("--token-file {} must hold the daemons' token, and nothing else", path.display()));
    token.map(|token| format!("Bearer {token}")).ok_or_else(refused)
}

fn read_root_certs(path: &Path) -> Result<RootCerts, Invalid> {
    let text = read_secret("--ca-file", path)?;
    let items = parse_pem(text.as_bytes()).map_while(Result::ok);
    let found: Vec<_> =
        items.filter_map(|item| if let PemItem::Certificate(it) = item { Some(it) } else { None }).collect();
    if found.is_empty() {
        return Err(Invalid(format!("--ca-file {} holds no certificate; give a PEM file", path.display())));
    }
    Ok(found.into())
}

/// A bare host gets `scheme` and the daemon's port. A URL is taken as it is.
fn url_of(host: &str, scheme: &str) -> Result<String, String> {
    let url = match host {
        _ if host.contains("://") => host.trim_end_matches('/').into(),
        _ if host.parse::<Ipv6Addr>().is_ok() => format!("{scheme}://[{host}]:{HTTP_PORT}"),
        _ if host.contains(':') && !host.ends_with(']') => format!("{scheme}://{host}"),
        _ => format!("{scheme}://{host}:{HTTP_PORT}"),
    };
    let is_plain = |uri: Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|name| !name.is_empty())
            && (uri.port().is_some() || uri.host() == uri.authority().map(|it| it.as_str()))
            && (uri.path() == "/" || host.contains("://"))
    };
    match () {
        () if host.contains('@') => Err("a host must not hold a user or a password; give --token-file".into()),
        () if !host.contains(['?', '#']) && url.parse().is_ok_and(is_plain) => Ok(url),
        () => Err(format!("{host:?} is no host; write it like gpu-[001-128], gpu-001:9785 or https://gpu-001:9785")),
    }
}

pub(crate) fn has_tls(url: &str) -> bool {
    url.get(..8).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https://"))
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Access {
    /// For daemons on this host that need no token.
    pub(crate) fn local() -> Self {
        Self { token_file: None, ca_file: None, timeout: Some(CONNECT_TIMEOUT) }
    }

    /// Expands the host ranges in `lists`, and drops repeated hosts.
    pub(crate) fn fleet(&self, lists: &[String]) -> Result<Fleet, Invalid> {
        let scheme = if self.ca_file.is_some() { "https" } else { "http" };
        let names = expand(&lists.join(",")).map_err(Invalid)?;
        let mut hosts =
            names.iter().map(|host| url_of(host, scheme)).collect::<Result<Vec<_>, _>>().map_err(Invalid)?;
        let mut seen = BTreeSet::new();
        hosts.retain(|host| seen.insert(host.clone()));
        if hosts.is_empty() {
            return Err(Invalid("the list of hosts is empty; write it like gpu-[001-128]".into()));
        }
        let tls =
            TlsConfig::builder().root_certs(self.ca_file.as_deref().map_or(Ok(RootCerts::WebPki), read_root_certs)?);
        // A proxy or a redirect would take the token elsewhere.
        let config = Agent::config_builder().proxy(None).max_redirects(0).tls_config(tls.build());
        let config = config.input_buffer_size(BUFFER_BYTES).output_buffer_size(BUFFER_BYTES);
        let agent = config.http_status_as_error(false).max_idle_connections(0).build().into();
        Ok(Fleet {
            wants_tls: self.ca_file.is_some() || hosts.iter().any(|host| has_tls(host)),
            hosts,
            agent,
            get_timeout: self.timeout.unwrap_or(READ_TIMEOUT),
            post_timeout: self.timeout.unwrap_or(CHANGE_TIMEOUT),
            reading: Arc::default(),
            authorization: self.token_file.as_deref().map(authorization).transpose()?,
        })
    }
}

fn read_whole(body: Body) -> Answer<String> {
    let text = body.into_with_config().limit(MAX_SAMPLES_BYTES).read_to_string();
    text.map_err(|error| format!("its answer cannot be read: {error}"))
}

fn read_message(body: Body) -> String {
    let mut bytes = Vec::new();
    // The status code has told the outcome, so a message that breaks off is shown as far as it came.
    let _ = body.into_reader().take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into()
}

/// The body of a successful response. Any other response becomes an error with a hint.
fn body_of(response: Result<Response<Body>, ureq::Error>) -> Answer<Body> {
    let response = response.map_err(|error| match error {
        ureq::Error::Io(error) => format!("{error}; check that rdmapulse runs there, and its http.listen"),
        ureq::Error::Timeout(_) => "no answer in time".into(),
        other => other.to_string(),
    })?;
    let (status, body) = (response.status(), response.into_body());
    let hint = match status.as_u16() {
        200..300 => return Ok(body),
        404 => "; is it rdmapulse, and of this release?",
        _ => "",
    };
    Err(format!("{status}: {}{hint}", excerpt(&read_message(body))))
}

/// The start of an answer, escaped so that it stays on one line of a terminal.
pub(crate) fn excerpt(answer: &str) -> String {
    escaped(&answer.trim().chars().take(MAX_EXCERPT_CHARS).collect::<String>())
}

/// How many connections this process can have open, once it has raised its limit as far as it may. Looking up a name takes
/// a descriptor too.
fn most_connections() -> usize {
    resource_limit::raise(Resource::Nofile).map_or(usize::MAX, |limit| limit as usize / 3)
}

impl Fleet {
    fn with_query_and_token<B>(
        &self,
        request: RequestBuilder<B>,
        query: &[(&str, Option<String>)],
        timeout: Duration,
    ) -> RequestBuilder<B> {
        let config =
            request.config().timeout_resolve(Some(timeout)).timeout_connect(Some(timeout.min(CONNECT_TIMEOUT)));
        let config = config.timeout_per_write(Some(timeout)).timeout_per_read(Some(timeout));
        let request =
            config.timeout_recv_response(Some(timeout)).timeout_global(Some(TIMEOUTS_FOR_A_BODY * timeout)).build();
        let request = request.query_pairs(query.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
        self.authorization.iter().fold(request, |request, value| request.header("Authorization", value))
    }

    /// Sends a GET for `path` to one host, and hands the answer to `read`. A key of `query` with no value is left out.
    pub(crate) fn get<T>(
        &self,
        host: &str,
        path: &str,
        query: &[(&str, Option<String>)],
        read: impl FnOnce(&str) -> Answer<T>,
    ) -> Answer<T> {
        let body = body_of(
            self.with_query_and_token(self.agent.get(format!("{host}{path}")), query, self.get_timeout).call(),
        )?;
        let (count, one_ended) = &*self.reading;
        *one_ended
            .wait_while(lock(count), |count| *count >= MAX_PARALLEL_READS)
            .unwrap_or_else(PoisonError::into_inner) += 1;
        let answer = read_whole(body).and_then(|text| read(&text));
        *lock(count) -= 1;
        one_ended.notify_one();
        answer
    }

    /// Posts `request` to `path` of one host, as JSON.
    pub(crate) fn post_json(&self, host: &str, path: &str, request: &impl serde::Serialize) -> Answer<String> {
        let post = self
            .with_query_and_token(self.agent.post(format!("{host}{path}")), &[], self.post_timeout)
            .content_type("application/json");
        body_of(post.send(serde_json::json!(request).to_string())).and_then(read_whole)
    }

    pub(crate) fn hosts(&self) -> &[String] {
        &self.hosts
    }

    pub(crate) fn wants_tls(&self) -> bool {
        self.wants_tls
    }

    /// Refuses a URL at which a peer says that it serves, unless it is as safe as those that the user gave. A peer
    /// chooses its scheme and its port, and must not decide by them how or where the token travels.
    pub(crate) fn check_announced(&self, url: &str) -> Answer<()> {
        let announced: Uri = url.parse().map_err(|_| "that is no URL")?;
        if self.wants_tls && !has_tls(url) {
            return Err("it has no TLS, so it was not asked; give it http.tls_cert_file".into());
        }
        let given = Vec::from_iter(self.hosts.iter().filter_map(|host| host.parse::<Uri>().ok()));
        // On this host, only their ports tell daemons apart.
        let is_expected = match is_loopback(&announced) {
            true => given.iter().all(is_loopback),
            false => announced.port_u16() == Some(HTTP_PORT) || given.iter().any(|it| it.port() == announced.port()),
        };
        if self.authorization.is_some() && !is_expected {
            return Err("the token goes to no port that only a peer has named; give this URL to --against".into());
        }
        Ok(())
    }

    /// The same client for other base URLs. Each must be the user's own, or have passed [`Self::check_announced`].
    pub(crate) fn with_hosts(&self, hosts: Vec<String>) -> Self {
        Self { hosts, ..self.clone() }
    }

    /// The same client, with every wait changed by `change`.
    pub(crate) fn with_timeout(self, change: impl Fn(Duration) -> Duration) -> Self {
        Self { get_timeout: change(self.get_timeout), post_timeout: change(self.post_timeout), ..self }
    }

    /// The token that it sends, if there is one.
    pub(crate) fn token(&self) -> Option<&str> {
        self.authorization.as_ref()?.strip_prefix("Bearer ")
    }

    /// Sends an empty POST for `path` to one host. A key of `query` with no value is left out.
    pub(crate) fn post(&self, host: &str, path: &str, query: &[(&str, Option<String>)]) -> Answer<String> {
        body_of(
            self.with_query_and_token(self.agent.post(format!("{host}{path}")), query, self.post_timeout).send_empty(),
        )
        .map(read_message)
    }

    /// Runs `ask` for every host, many at a time. The results are in the order of the hosts.
    pub(crate) fn each<T: Send>(&self, ask: impl Fn(&str) -> T + Sync) -> Vec<(&str, T)> {
        self.each_up_to(MAX_PARALLEL_REQUESTS.min(most_connections()), ask)
    }

    /// Like [`Self::each`], with `at_once` hosts at a time.
    pub(crate) fn each_up_to<T: Send>(&self, at_once: usize, ask: impl Fn(&str) -> T + Sync) -> Vec<(&str, T)> {
        let (waiting, done) = (Mutex::new(self.hosts.iter().enumerate()), Mutex::new(Vec::new()));
        let work = || {
            for (index, host) in std::iter::from_fn(|| lock(&waiting).next()) {
                let answer = ask(host);
                lock(&done).push((index, (host.as_str(), answer)));
            }
        };
        std::thread::scope(|scope| {
            // If a thread cannot be spawned, the others and this one do its share.
            (1..self.hosts.len().min(at_once))
                .for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        let mut done = std::mem::take(&mut *lock(&done));
        done.sort_by_key(|(index, _)| *index);
        done.into_iter().map(|(_, answer)| answer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_host_gets_the_daemons_port_and_a_url_is_left_alone() {
        for (host, url) in [
            ("gpu-001", "http://gpu-001:9785"),
            ("gpu-001:80", "http://gpu-001:80"),
            ("::1", "http://[::1]:9785"),
            ("[::1]", "http://[::1]:9785"),
            ("https://gateway/gpu-001/", "https://gateway/gpu-001"),
        ] {
            assert_eq!(url_of(host, "http").as_deref(), Ok(url));
        }
        for host in ["ftp://a", "a:port", "a:99999", "a/b", "http://", "http://a?b", "user:secret@a"] {
            assert!(!url_of(host, "http").unwrap_err().contains("secret"), "{host}");
        }
    }

    #[test]
    fn a_peer_chooses_neither_how_nor_where_the_token_travels() {
        for (given, announced, is_asked) in [
            ("https://127.0.0.1:9785", "https://gpu-2:9785", true),
            ("https://127.0.0.1:9785", "http://gpu-2:9785", false),
            ("https://127.0.0.1:9785", "http://127.0.0.1:9786", false),
            ("https://127.0.0.1:9785", "https://gpu-2:443", false),
            ("https://gateway/gpu-1", "https://gpu-2:9785", true),
            ("gpu-1:8000", "http://gpu-2:8000", true),
            ("gpu-1:8000", "http://gpu-2:8001", false),
            ("gpu-1", "http://127.0.0.1:9785", false),
            ("localhost:8000", "http://[::1]:8001", true),
        ] {
            let fleet = Access::local().fleet(&[given.into()]).unwrap();
            let fleet = Fleet { authorization: Some("Bearer secret".into()), ..fleet };
            assert_eq!(fleet.check_announced(announced).is_ok(), is_asked, "{given} and {announced}");
        }
    }
}
