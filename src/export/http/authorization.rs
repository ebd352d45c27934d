//! Who may use which route. `docs/reference/http.md` says the same in words.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::daemon::control::secrets::{Secrets, Token};
use crate::daemon::node::Node;

/// What a browser shows to a reader who has not given the token.
pub const ENTER_THE_TOKEN: &str =
    "This page needs the daemons' token. Reload it, and enter the token as the password. Any user name will do.\n";

/// What a route does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Permission {
    Read,
    /// Changes a demo's emulated NIC, as its own page may.
    Inject,
    Change,
}

/// A bearer token, or the password that a browser has asked for.
pub fn offered(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, text) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(text.trim().into()),
        "basic" => BASE64_STANDARD.decode(text.trim()).ok()?.splitn(2, |&byte| byte == b':').nth(1).map(Into::into),
        _ => None,
    }
}

/// Whether a browser sent the request for a page of another site.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_same = |origin: &str| origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"));
    text("sec-fetch-site").map_or(text("origin").is_some_and(|origin| !is_same(origin)), |site| site != "same-origin")
}

fn asks_for_a_page(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).is_some_and(|kinds| kinds.contains("text/html"))
}

/// Why a request may not go on, if it may not.
fn objection(
    permission: Permission,
    from: SocketAddr,
    headers: &HeaderMap,
    secrets: &Secrets,
    remote_admin: bool,
) -> Option<(StatusCode, &'static str)> {
    let offered = offered(headers).unwrap_or_default();
    let has = |token: &Option<Token>| token.as_ref().is_some_and(|token| token.is(&offered));
    let (is_admin, is_local) = (has(&secrets.admin_token), from.ip().to_canonical().is_loopback());
    let lacks_token = secrets.token.is_some() && !has(&secrets.token);
    let (unauthorized, forbidden) = (StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN);
    Some(match permission {
        Permission::Change if headers.contains_key(header::ORIGIN) => {
            (forbidden, "a web page may not do this; use curl\n")
        }
        Permission::Inject if is_cross_site(headers) => (forbidden, "only the demo's own page may do this\n"),
        _ if is_admin => return None,
        Permission::Change if secrets.admin_token.is_some() => (
            unauthorized,
            "this needs the token in http.admin_token_file; pass --token-file, or send it as a bearer token\n",
        ),
        _ if lacks_token && asks_for_a_page(headers) => (unauthorized, ENTER_THE_TOKEN),
        _ if lacks_token => {
            (unauthorized, "this needs the token in http.token_file; pass --token-file, or send it as a bearer token\n")
        }
        Permission::Change if !is_local && !remote_admin => {
            (forbidden, "only this host may do this; to allow others, set http.admin_token_file or http.remote_admin\n")
        }
        _ => return None,
    })
}

pub(super) async fn authorize(
    State((node, permission)): State<(Arc<Node>, Permission)>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    match objection(permission, from, request.headers(), &node.secrets(), node.config().http.remote_admin) {
        None => next.run(request).await,
        Some((StatusCode::UNAUTHORIZED, why)) => {
            let challenge = |scheme| (header::WWW_AUTHENTICATE, format!("{scheme} realm=\"rdmapulse\""));
            (StatusCode::UNAUTHORIZED, AppendHeaders(["Bearer", "Basic"].map(challenge)), why).into_response()
        }
        Some(refusal) => refusal.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::control::key::Keyring;

    const HERE: &str = "[::ffff:127.0.0.1]:1";
    const THERE: &str = "192.0.2.7:1";

    /// `tokens` has an r if there is one for reading, an a if there is one for changing, and a ! for `remote_admin`.
    fn status(permission: Permission, from: &str, headers: &[(&'static str, &str)], tokens: &str) -> u16 {
        let token = |letter: &str| Token::parse(&letter.repeat(16)).filter(|_| tokens.contains(letter));
        let secrets = Secrets { keys: Keyring::NONE, token: token("r"), admin_token: token("a"), tls: None };
        let headers = headers.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        objection(permission, from.parse().unwrap(), &headers, &secrets, tokens.contains('!'))
            .map_or(200, |it| it.0.as_u16())
    }

    #[test]
    fn each_token_opens_what_it_is_for_and_no_more() {
        let (reader, admin) = ("Bearer rrrrrrrrrrrrrrrr", "bearer aaaaaaaaaaaaaaaa");
        let browser = format!("Basic {}", BASE64_STANDARD.encode("anyone:rrrrrrrrrrrrrrrr"));
        for (tokens, from, offered, read, change) in [
            ("", HERE, "", 200, 200),
            ("", THERE, admin, 200, 403),
            ("!", THERE, "", 200, 200),
            ("r", HERE, "Bearer rrrrrrrrrrrrrrr", 401, 401),
            ("r", THERE, &browser, 200, 403),
            ("r!", THERE, reader, 200, 200),
            ("a!", HERE, "", 200, 401),
            ("ra!", HERE, reader, 200, 401),
            ("ra", THERE, admin, 200, 200),
        ] {
            let statuses = [Permission::Read, Permission::Change]
                .map(|permission| status(permission, from, &[("authorization", offered)], tokens));
            assert_eq!(statuses, [read, change], "{tokens} {from} {offered}");
        }
    }

    #[test]
    fn a_browser_is_told_of_the_password_and_a_program_of_the_flag() {
        let token = Token::parse(&"r".repeat(16));
        let secrets = Secrets { keys: Keyring::NONE, token, admin_token: None, tls: None };
        let [browser, program] = ["text/html,*/*;q=0.8", "*/*"].map(|kinds| {
            let headers = HeaderMap::from_iter([(header::ACCEPT, kinds.parse().unwrap())]);
            objection(Permission::Read, HERE.parse().unwrap(), &headers, &secrets, false).unwrap().1
        });
        assert!(browser.contains("as the password") && !browser.contains("--token-file"));
        assert!(program.contains("--token-file"));
    }

    #[test]
    fn no_web_page_changes_a_daemon_and_only_its_own_a_demo() {
        let page = |origin| [("origin", origin), ("host", "h:1"), ("authorization", "Bearer aaaaaaaaaaaaaaaa")];
        assert_eq!(status(Permission::Change, HERE, &page("http://h:1"), "a"), 403);
        assert_eq!(
            ["http://h:1", "http://other", "null"].map(|it| status(Permission::Inject, THERE, &page(it), "")),
            [200, 403, 403]
        );
    }
}
