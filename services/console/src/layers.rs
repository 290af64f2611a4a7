//! The layers, as GeoJSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use culvert_model::Fault;
use culvert_store::{Layer, Selection};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Shared;
use crate::failure::Failure;
use crate::guard::User;
use crate::readers::Reader;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    bbox: Option<String>,
    district: Option<String>,
    asset: Option<String>,
    q: Option<String>,
    limit: Option<u32>,
    #[serde(default)]
    offset: u32,
    /// The side of a cluster, in degrees of longitude.
    cell: Option<f64>,
}

impl Parameters {
    fn selection(&self) -> Result<Selection, Failure> {
        let corners = |text: &str| {
            let numbers: Vec<f64> =
                text.split(',').map(|it| it.trim().parse().ok()).collect::<Option<_>>()?;
            matches!(numbers[..], [west, south, east, north] if west <= east && south <= north)
                .then_some(numbers)
        };
        let refusal = || Failure::bad_request("bbox is WEST,SOUTH,EAST,NORTH in degrees");
        Ok(Selection {
            bbox: self.bbox.as_deref().map(|text| corners(text).ok_or_else(refusal)).transpose()?,
            district: self.district.clone(),
            asset_id: self.asset.clone(),
            text: self.q.clone(),
        })
    }
}

/// It answers while the database is down, so that the page can say so.
pub(crate) async fn site(
    State(console): Shared,
    Extension(User(user)): Extension<User>,
) -> Json<Value> {
    let extent = async { console.readers.get().await?.extent().await }.await;
    let mut site = extent.unwrap_or_else(|fault| json!({"error": fault.to_string()}));
    let settings = &console.service.config.console;
    (site["user"], site["tiles"], site["attribution"]) =
        (json!(user), json!(settings.tiles), json!(settings.attribution));
    Json(site)
}

pub(crate) async fn features(
    State(console): Shared,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Failure> {
    let layer = match name.as_str() {
        "assets" => Layer::Assets,
        "alarms" => Layer::Alarms,
        "alarm-history" => Layer::AlarmHistory,
        "maintenance" => Layer::Maintenance,
        _ => return Err(Failure::not_found("layer")),
    };
    let Query(parameters) = parameters?;
    let (selection, Parameters { limit, offset, .. }) = (parameters.selection()?, parameters);
    let reader = console.readers.get().await?;
    let features = reader.features(layer, &selection, limit.map(i64::from), offset.into()).await?;
    let next_page = move |count: u32| {
        let others =
            query.iter().flat_map(|query| query.split('&')).filter(|it| !it.starts_with("offset="));
        let href = format!(
            "{name}?{}&offset={}",
            Vec::from_iter(others).join("&"),
            offset.saturating_add(count)
        );
        (count > 0 && Some(count) == limit).then(|| json!({"rel": "next", "href": href}))
    };
    collection(reader, features, next_page).await
}

pub(crate) async fn clusters(
    State(console): Shared,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Failure> {
    let Query(parameters) = parameters?;
    let cell = parameters.cell.filter(|cell| (1e-6..=360.0).contains(cell));
    let cell = cell.ok_or_else(|| {
        Failure::bad_request("cell is a cluster's side, from 0.000001 to 360 degrees")
    })?;
    let (selection, reader) = (parameters.selection()?, console.readers.get().await?);
    let clusters = reader.clusters(&selection, cell).await?;
    collection(reader, clusters, |_| None).await
}

async fn collection(
    reader: Reader,
    features: impl Stream<Item = Result<String, Fault>> + Send + 'static,
    next_page: impl FnOnce(u32) -> Option<Value> + Send + 'static,
) -> Result<Response, Failure> {
    let (count, head) =
        (Arc::new(AtomicU32::new(0)), r#"{"type":"FeatureCollection","features":["#);
    let so_far = count.clone();
    let features = features.map_ok(move |feature| {
        if so_far.fetch_add(1, Relaxed) == 0 { feature } else { format!(",\n{feature}") }
    });
    let tail = stream::once(async move {
        let count = count.load(Relaxed);
        Ok(format!(
            r#"],"numberReturned":{count},"links":{}}}"#,
            json!(next_page(count).as_slice())
        ))
    });
    let body = streamed(reader, head.to_owned(), features.chain(tail)).await?;
    Ok(([(header::CONTENT_TYPE, "application/geo+json")], body).into_response())
}

/// Any length takes the same memory. It waits for the first part, since a query mostly fails there.
pub(crate) async fn streamed(
    reader: Reader,
    head: String,
    parts: impl Stream<Item = Result<String, Fault>> + Send + 'static,
) -> Result<Body, Fault> {
    let mut parts = Box::pin(parts.fuse());
    let first = head + &parts.try_next().await?.unwrap_or_default();
    let rest = parts.ready_chunks(256).map(move |chunk| {
        let _in_use = &reader;
        chunk.into_iter().collect::<Result<String, Fault>>()
    });
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}
