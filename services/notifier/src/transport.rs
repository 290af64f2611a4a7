//! Getting one notice to its destination.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_model::{AlertKind, Episode, Fault, Filter, Metrics, OrWait};
use culvert_runtime::config::{Channel, Destination};
use culvert_runtime::mqtt::Publisher;
use culvert_runtime::{Config, clock};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, redirect};
use sha2::Sha256;

use crate::notice::{Notice, Occasion};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Transport<'a> {
    pub(crate) destination: Destination<'a>,
    http: Client,
}

pub(crate) fn http_client() -> Result<Client, Fault> {
    // A redirect would turn a POST into a GET that seems to succeed.
    Client::builder()
        .timeout(TIMEOUT)
        .redirect(redirect::Policy::none())
        .build()
        .or_wait_for("an HTTP client")
}

/// Errors leave out the URL, whose path is often a secret.
pub(crate) async fn request(request: RequestBuilder, what: &str) -> Result<(), Fault> {
    match request.send().await.map_err(reqwest::Error::without_url).or_wait_for(what)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(Fault::waiting_for(what, format_args!("it answered {status}"))),
    }
}

impl<'a> Transport<'a> {
    pub(crate) fn new(config: &'a Config, channel: &'a Channel) -> Result<Transport<'a>, Fault> {
        let destination =
            channel.destination(config).map_err(|why| Fault::fatal(why, "See docs/alerts.md"))?;
        Ok(Transport { destination, http: http_client()? })
    }

    /// Succeeds only once the other side has accepted it.
    pub(crate) async fn send(&self, notice: &Notice<'_>) -> Result<(), Fault> {
        let post = |url: &str, body: String| {
            self.http.post(url).header(CONTENT_TYPE, "application/json").body(body)
        };
        match &self.destination {
            Destination::Webhook { url, key } => {
                let id = notice.id();
                let timestamp = (notice.now.0 / 1_000_000).to_string();
                let body = notice.message().to_string();
                let signer =
                    Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
                let signature = BASE64_STANDARD.encode(
                    signer.chain_update(format!("{id}.{timestamp}.{body}")).finalize().into_bytes(),
                );
                let signed = post(url.as_str(), body)
                    .header("webhook-id", id)
                    .header("webhook-timestamp", timestamp)
                    .header("webhook-signature", format!("v1,{signature}"));
                request(signed, "the webhook").await
            }
            Destination::Alertmanager(url) => {
                let base = url.as_str().trim_end_matches('/').trim_end_matches("/api/v2/alerts");
                request(
                    post(&format!("{base}/api/v2/alerts"), notice.for_alertmanager().to_string()),
                    "Alertmanager",
                )
                .await
            }
            Destination::Mqtt { broker, topic } => {
                let [kind, sensor] = [&notice.episode.kind, &notice.episode.sensor_id]
                    .map(|level| Filter::level_of(level));
                let mut publisher = Publisher::connect(broker).await?;
                publisher
                    .publish(&format!("{topic}/{kind}/{sensor}"), notice.message().to_string())
                    .await?;
                publisher.close().await
            }
        }
    }
}

/// Sends a notice that is plainly no alarm.
pub async fn send_trial(config: &Config, channel: &Channel) -> Result<(), Fault> {
    let now = clock::stamp();
    let episode = &Episode {
        id: AlertKind::CoverTripped.episode_id("trial", now),
        revision: 1,
        kind: "test".into(),
        sensor_id: "culvert-alerts-test".into(),
        district: None,
        raised_at: now,
        cleared_at: None,
        reported_at: now,
        evidence: Metrics::default(),
        withdrawn: false,
    };
    Transport::new(config, channel)?
        .send(&Notice { occasion: Occasion::Trial, episode, asset: None, now })
        .await
}
