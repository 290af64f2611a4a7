use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use culvert_decode::{Decoded, Decoder, Format, Memory, Message};
use culvert_model::{Flags, Metrics, Reading, Time};
use culvert_runtime::{Config, clock};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Use this format's usual topics, instead of the configured routes
    #[arg(long)]
    format: Option<Format>,
    /// JSON Lines of `topic`, `payload` or `payload_base64`, and `received_at` [default: standard input]
    file: Option<PathBuf>,
    /// Accepted for uniformity; the output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Deserialize)]
struct Input<'a> {
    #[serde(borrow, alias = "mqtt_topic")]
    topic: Cow<'a, str>,
    /// A string holds the payload. Any other JSON is the payload.
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    payload_base64: Option<String>,
    received_at: Option<String>,
    #[serde(default)]
    route: String,
    #[serde(default)]
    retained: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Readings(Vec<Printed>),
    Reject(String),
    Ignore(&'static str),
}

#[derive(Serialize)]
struct Printed {
    sensor_id: String,
    observed_at: String,
    time_source: &'static str,
    metrics: Metrics,
    #[serde(skip_serializing_if = "Flags::is_empty")]
    flags: Flags,
    #[serde(skip_serializing_if = "Option::is_none")]
    district: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<String>,
    #[serde(flatten)]
    degrees: Option<Degrees>,
    #[serde(flatten)]
    projected: Option<Projected>,
}

#[derive(Serialize)]
struct Degrees {
    lon: f64,
    lat: f64,
}

#[derive(Serialize)]
struct Projected {
    x: f64,
    y: f64,
}

pub(crate) fn execute(
    config: &Config,
    Arguments { format, file, .. }: Arguments,
) -> anyhow::Result<()> {
    let mut decoder =
        config.decoder(format.map(Format::usual_routes).as_ref().unwrap_or(&config.routes))?;
    let bytes: Box<dyn Read> = match file.filter(|file| file.as_os_str() != "-") {
        Some(file) => Box::new(File::open(&file).with_context(|| file.display().to_string())?),
        None => Box::new(std::io::stdin()),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut input, mut output) = (BufReader::new(text), BufWriter::new(std::io::stdout().lock()));
    let (mut line, mut unreadable, mut memory) = (Vec::new(), 0, Memory::default());
    for number in 1.. {
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
        if input.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        let outcome = decode_line(&mut decoder, &mut memory, &line).unwrap_or_else(|error| {
            unreadable += 1;
            Output::Reject(format!("input line {number}: {error:#}"))
        });
        serde_json::to_writer(&mut output, &outcome).map_err(std::io::Error::from)?;
        writeln!(output)?;
    }
    output.flush()?;
    if unreadable > 0 {
        bail!("{unreadable} input lines did not describe a message; see `culvert decode --help`");
    }
    Ok(())
}

fn decode_line(decoder: &mut Decoder, memory: &mut Memory, line: &[u8]) -> anyhow::Result<Output> {
    let Input { topic, payload, payload_base64, received_at, route, retained } =
        serde_json::from_slice(line)?;
    let payload = match (payload_base64, payload.map(RawValue::get)) {
        (Some(encoded), _) => BASE64_STANDARD.decode(encoded).context("payload_base64")?,
        (_, Some(quoted)) if quoted.starts_with('"') => {
            serde_json::from_str::<String>(quoted)?.into()
        }
        (_, Some(json)) => json.into(),
        (None, None) => bail!("it has neither payload nor payload_base64"),
    };
    let received_at = received_at
        .map_or_else(|| Ok(clock::stamp()), |text| text.parse::<Time>())
        .context("received_at")?;
    Ok(
        match decoder.decode(
            Message { topic: &topic, payload: &payload, received_at, retained, route: &route },
            memory,
        ) {
            Ok(Decoded { readings, ignored, .. }) if readings.is_empty() => Output::Ignore(ignored),
            Ok(Decoded { readings, .. }) => {
                Output::Readings(readings.into_iter().map(Printed::from).collect())
            }
            Err(reject) => Output::Reject(reject.reason),
        },
    )
}

impl From<Reading> for Printed {
    fn from(reading: Reading) -> Printed {
        Printed {
            sensor_id: reading.sensor_id.into(),
            observed_at: reading.observed_at.to_string(),
            time_source: reading.time_source.as_str(),
            metrics: reading.metrics,
            flags: reading.flags,
            district: reading.district.map(String::from),
            profile: reading.profile.map(String::from),
            degrees: reading.position.map(|at| Degrees { lon: at.lon, lat: at.lat }),
            projected: reading
                .position
                .and_then(|at| at.projected)
                .map(|at| Projected { x: at.x, y: at.y }),
        }
    }
}
