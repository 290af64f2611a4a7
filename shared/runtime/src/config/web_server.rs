use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_model::{Fault, OrWait};
use culvert_tls::Files;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Client, ClientBuilder, redirect};
use serde::Deserialize;
use url::Url;

/// An HTTP server that Culvert calls, if it has a URL.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebServer {
    url: Option<Url>,
    username: Option<String>,
    password: Option<String>,
    token: Option<String>,
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

impl WebServer {
    /// With no slash at its end, and no credentials, since errors quote it.
    pub fn base(&self) -> Option<String> {
        let mut bare = self.url.clone()?;
        _ = bare.set_username("").and(bare.set_password(None));
        Some(bare.as_str().trim_end_matches('/').to_owned())
    }

    fn tls_files(&self) -> Files<'_> {
        Files {
            ca: self.ca_file.as_deref(),
            certificate: self.cert_file.as_deref(),
            key: self.key_file.as_deref(),
        }
    }

    pub fn client(&self) -> Result<ClientBuilder, Fault> {
        let tls = self.tls_files().connector()?.build().or_wait_for("TLS")?;
        let mut headers = HeaderMap::new();
        if let Some(authorization) = self.authorization() {
            let mut value = HeaderValue::from_str(&authorization).or_wait_for("a usable token")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        // A redirect would turn a POST into a GET that seems to succeed.
        Ok(Client::builder()
            .tls_backend_preconfigured(tls)
            .default_headers(headers)
            .redirect(redirect::Policy::none()))
    }

    fn authorization(&self) -> Option<String> {
        if let Some(token) = &self.token {
            return Some(format!("Bearer {token}"));
        }
        let url = self.url.as_ref()?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username = self.username.clone().unwrap_or_else(|| decoded(url.username()));
        let password = self.password.clone().or_else(|| url.password().map(decoded))?;
        Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        self.tls_files().validate()?;
        match self.url.as_ref().map(Url::scheme) {
            None | Some("https") => Ok(()),
            Some("http") if !self.tls_files().are_given() => Ok(()),
            Some("http") => {
                Err("it would be plain text, though a TLS file is given; write https://".to_owned())
            }
            Some(_) => Err("it must begin http:// or https://".to_owned()),
        }
    }
}
