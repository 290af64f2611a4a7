//! Who is let in, and what a browser may do with the answer.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use culvert_model::Fault;
use culvert_runtime::config::Console as Settings;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt, Host};
use sha2::{Digest, Sha256};

use crate::failure::Failure;
use crate::{Console, Shared};

const PAUSE_AFTER_WRONG_PASSWORD: Duration = Duration::from_millis(500);

/// Unnamed only on loopback, where nobody signs in.
#[derive(Clone)]
pub(crate) struct User(pub(crate) Option<String>);

pub fn check_settings(settings: &Settings) -> Result<(), Fault> {
    let (address, has_password) =
        (settings.address(), settings.password.as_ref().is_some_and(|it| !it.is_empty()));
    if settings.user_header.is_some() == settings.trusted_proxies.is_empty() {
        Err(Fault::fatal(
            "a sign-on proxy is half set up",
            "Set both console.user_header and console.trusted_proxies",
        ))
    } else if !address.ip().is_loopback() && !has_password && settings.user_header.is_none() {
        let cause = format_args!("the console will not listen on {address} without authentication");
        Err(Fault::fatal(cause, "Set console.password, or console.user_header for a sign-on proxy"))
    } else {
        Ok(())
    }
}

pub(crate) async fn admit(
    State(console): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let user = identify(&console, peer.ip().to_canonical(), request.headers()).await;
    let is_reading = [Method::GET, Method::HEAD].contains(request.method());
    let mut response = match user {
        Err(failure) => failure.into_response(),
        Ok(_) if !is_reading && is_cross_site(request.headers()) => {
            Failure::forbidden("the request came from another site").into_response()
        }
        Ok(_) if request.uri().query().is_some_and(|query| query.contains("%00")) => {
            Failure::bad_request("no text holds a NUL").into_response()
        }
        Ok(user) => {
            request.extensions_mut().insert(user);
            next.run(request).await
        }
    };
    let fixed = HeaderValue::from_static;
    let is_challenge = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    if is_challenge {
        headers
            .insert(header::WWW_AUTHENTICATE, fixed(r#"Basic realm="Culvert", charset="UTF-8""#));
    }
    headers
        .insert(header::CONTENT_SECURITY_POLICY, content_policy(&console.service.config.console));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, fixed("nosniff"));
    headers.insert(header::REFERRER_POLICY, fixed("strict-origin"));
    headers.insert(header::CACHE_CONTROL, fixed("no-store"));
    response
}

async fn identify(console: &Console, peer: IpAddr, headers: &HeaderMap) -> Result<User, Failure> {
    let settings = &console.service.config.console;
    let vouched = settings
        .user_header
        .as_ref()
        .filter(|_| settings.trusts(peer))
        .and_then(|name| headers.get(name));
    if let Some(name) = vouched.filter(|name| !name.is_empty()) {
        return Ok(User(Some(String::from_utf8_lossy(name.as_bytes()).into_owned())));
    }
    let Some(password) = settings.password.as_ref().filter(|it| !it.is_empty()) else {
        return match settings.user_header {
            Some(_) => Err(Failure::forbidden("come through the sign-on proxy")),
            None if names_this_machine(headers) => Ok(User(None)),
            None => Err(Failure::forbidden(
                "without authentication, the console answers only to localhost",
            )),
        };
    };
    if let Some(login) = headers.typed_get::<Authorization<Basic>>() {
        // Comparing digests shows nothing of the password by the time that it takes.
        if Sha256::digest(login.password()) == Sha256::digest(password)
            && !login.username().trim().is_empty()
        {
            return Ok(User(Some(login.username().to_owned())));
        }
        console.service.metrics.authentication_failures.add(1);
        tokio::time::sleep(PAUSE_AFTER_WRONG_PASSWORD).await;
    }
    Err(Failure(
        StatusCode::UNAUTHORIZED,
        "sign in with your name and the console's password".to_owned(),
    ))
}

/// Another site can point a name of its own at 127.0.0.1, and then read the answers.
fn names_this_machine(headers: &HeaderMap) -> bool {
    !headers.contains_key(header::HOST)
        || headers.typed_get::<Host>().is_some_and(|host| {
            let name = host.hostname().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        })
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and to loopback.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host)
                != text("x-forwarded-host").or(text("host"))
        }
        (None, None) => false,
    }
}

fn content_policy(settings: &Settings) -> HeaderValue {
    let tiles = settings.tiles.as_deref().filter(|url| url.contains("://")).unwrap_or_default();
    let server = Vec::from_iter(tiles.split('/').take(3)).join("/").replace("{s}", "*");
    let policy = format!(
        "default-src 'self'; img-src 'self' data: {server}; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
    );
    policy.try_into().unwrap_or(HeaderValue::from_static("default-src 'self'"))
}
