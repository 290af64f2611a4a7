//! `culvert assets`.

mod diff;
mod import;

use anyhow::anyhow;
use culvert_assets::{Calibration, Target};
use culvert_desk::publish;
use culvert_model::{Entry, Registration, Time};
use culvert_runtime::kafka::{self, Cluster};
use culvert_runtime::{Service, clock};
use culvert_store::{Batch, Registered};
use serde_json::json;

use crate::arguments;
use crate::output::{self, plain};

/// As many as the sink takes at once.
const ENTRIES_PER_WRITE: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Show what would change, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add and update assets from CSV, GeoJSON or a PostGIS table; nothing is ever removed
    Import(Box<import::Arguments>),
    /// Put a device in an asset, or recalibrate it where it is
    Move {
        device: String,
        #[arg(long, value_name = "ASSET")]
        to: String,
        /// A time, or how long ago [default: now, or the beginning for a first installation]
        #[arg(long, value_parser = arguments::past)]
        at: Option<Time>,
        /// Of the sensor above the invert, which turns a distance into a water depth
        #[arg(long)]
        height_mm: Option<f64>,
        /// Of the chamber, in place of the asset's
        #[arg(long)]
        depth_mm: Option<f64>,
        /// An alarm threshold for this installation
        #[arg(long, value_name = "NAME=NUMBER", value_parser = arguments::threshold)]
        set: Vec<(String, f64)>,
    },
    /// Take an asset, or a device, out of use
    Retire {
        id: String,
        /// The device, where an asset has the same id
        #[arg(long)]
        device: bool,
        /// A time, or how long ago [default: now]
        #[arg(long, value_parser = arguments::past)]
        at: Option<Time>,
    },
    /// Undo the retirement of an asset
    Restore { asset: String },
    /// Learn the resting angle anew, for a device or all in an asset
    Rezero {
        id: String,
        /// A time, or how long ago [default: now]
        #[arg(long, value_parser = arguments::past)]
        at: Option<Time>,
    },
    /// Show every asset and installation
    List,
    /// Show the sensors that have been heard and are in no asset
    Unassigned,
}

pub(crate) fn execute(
    service: &Service,
    Arguments { command, dry_run, json }: Arguments,
) -> anyhow::Result<()> {
    if let Command::Unassigned = command {
        return unassigned(service, json);
    }
    // A file's own faults are reported without waiting for any server.
    let sheet = if let Command::Import(arguments) = &command {
        Some(import::read(service, arguments)?)
    } else {
        None
    };
    let cluster = Cluster::open(service)?;
    let register = cluster.register()?;

    let now = clock::now();
    let planned = match command {
        Command::Import(arguments) => Ok(import::plan(
            service,
            *arguments,
            &sheet.expect("it was read above"),
            &register,
            json,
        )?),
        Command::Move { device, to, at, height_mm, depth_mm, set } => {
            let calibration =
                Calibration { height_mm, depth_mm, thresholds: set.into_iter().collect() };
            culvert_assets::install(&register, &device, &to, at, now, &calibration)
        }
        Command::Retire { id, device, at } => culvert_assets::retire(
            &register,
            &id,
            if device { Target::Device } else { Target::Either },
            at.unwrap_or(now),
        ),
        Command::Restore { asset } => culvert_assets::restore(&register, &asset),
        Command::Rezero { id, at } => culvert_assets::rezero(&register, &id, at.unwrap_or(now)),
        Command::List | Command::Unassigned => {
            return output::lines(diff::listing(&register, json));
        }
    };
    let changes = planned.map_err(|why| anyhow!(why))?;
    if !dry_run {
        store(service, &cluster, &changes, now.0.max(register.revision() + 1))?;
    }
    output::lines(diff::report(&register, &changes, dry_run, json))
}

fn store(
    service: &Service,
    cluster: &Cluster,
    changes: &[Entry],
    revision: i64,
) -> anyhow::Result<()> {
    let registrations: Vec<_> =
        changes.iter().map(|entry| Registration { revision, entry: entry.clone() }).collect();
    publish::to_table(service, cluster, kafka::ASSETS, &registrations, |it| it.entry.key().into())?;
    let mut projector = service.config.projector()?;
    let mut registered = registrations
        .into_iter()
        .map(|it| Registered { projected: projector.place(&it.entry), registration: it })
        .peekable();
    publish::to_database(service, async |database| {
        while registered.peek().is_some() {
            let batch = Batch {
                registered: registered.by_ref().take(ENTRIES_PER_WRITE).collect(),
                ..Batch::default()
            };
            database.write(&[batch], &[]).await?;
        }
        if changes.len() >= ENTRIES_PER_WRITE / 10 {
            database.analyze_assets().await
        } else {
            Ok(())
        }
    });
    Ok(())
}

fn unassigned(service: &Service, json: bool) -> anyhow::Result<()> {
    let sensors =
        service.block_on(async { service.config.connect_database().await?.unassigned().await })?;
    output::lines(sensors.into_iter().map(|it| {
        let (first, last) = (it.first_seen_at.to_string(), it.last_seen_at.to_string());
        if json {
            let object = json!({
                "sensor_id": it.sensor_id,
                "first_seen_at": first,
                "last_seen_at": last,
                "sample": it.sample,
            });
            return object.to_string();
        }
        plain(&format!("{}  heard {first} to {last}  {}", it.sensor_id, it.sample))
    }))
}
