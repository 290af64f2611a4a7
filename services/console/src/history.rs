//! One asset's readings, for a chart or a spreadsheet.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use culvert_model::Time;
use culvert_runtime::clock;
use culvert_store::CHARTED;
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::Value;

use crate::Shared;
use crate::failure::Failure;
use crate::layers::streamed;

const BEFORE_THE_CHARTED: [&str; 5] =
    ["asset_id", "sensor_id", "observed_at", "received_at", "cover_open"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    asset: String,
    since: Option<String>,
    until: Option<String>,
}

impl Parameters {
    /// The last day, unless it is given.
    fn range(&self) -> Result<(Time, Time), Failure> {
        let time = |text: &Option<String>| {
            // A `+` that was not escaped arrives as a space.
            let parsed = text
                .as_ref()
                .map(|text| text.parse().or_else(|_| text.replace(' ', "+").parse::<Time>()));
            parsed
                .transpose()
                .map_err(|_| Failure::bad_request("write since and until as 2026-03-10T02:00:00Z"))
        };
        let until = time(&self.until)?.unwrap_or_else(clock::now);
        let since = time(&self.since)?.unwrap_or(until - Duration::from_hours(24)).max(Time(0));
        if since < until {
            Ok((since, until))
        } else {
            Err(Failure::bad_request("since must be before until"))
        }
    }
}

pub(crate) async fn chart(
    State(console): Shared,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Json<Value>, Failure> {
    let Query(parameters) = parameters?;
    let (since, until) = parameters.range()?;
    Ok(Json(console.readers.get().await?.chart(&parameters.asset, since, until).await?))
}

pub(crate) async fn export(
    State(console): Shared,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<impl IntoResponse, Failure> {
    let Query(parameters) = parameters?;
    let ((since, until), reader) = (parameters.range()?, console.readers.get().await?);
    let columns = || BEFORE_THE_CHARTED.into_iter().chain(CHARTED);
    let rows = reader.readings(&parameters.asset, since, until).await?;
    let lines = rows.map_ok(move |row| line(columns().map(|name| cell(&row[name]))));
    // Without the mark, Excel reads UTF-8 as the machine's code page.
    let body = streamed(reader, format!("\u{feff}{}", line(columns())), lines).await?;
    let name = parameters.asset.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (kind, disposition) =
        ("text/csv; charset=utf-8".to_owned(), format!(r#"attachment; filename="{name:.80}.csv""#));
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, disposition)], body))
}

/// A spreadsheet must not take a device's id for a formula.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}

fn line(cells: impl Iterator<Item = impl AsRef<[u8]>>) -> String {
    let mut settings = csv::WriterBuilder::new();
    // Quoted, so that where `;` is the separator no text can begin a cell of its own.
    let mut writer = settings
        .quote_style(csv::QuoteStyle::NonNumeric)
        .buffer_capacity(256)
        .from_writer(Vec::new());
    writer.write_record(cells).expect("a Vec takes any bytes");
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
