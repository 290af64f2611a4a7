use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::PossibleValuesParser;
use culvert_assets::{ColumnNames, Import, LENGTHS, Sheet, millimetres_in};
use culvert_decode::Epsg;
use culvert_model::{Entry, Register};
use culvert_runtime::{Service, clock};
use culvert_store::Database;
use jiff::tz::TimeZone;

use crate::output::{self, plain};

const FILE_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// CSV or GeoJSON
    #[arg(required_unless_present = "table", conflicts_with = "table")]
    file: Option<PathBuf>,
    /// As in EPSG:25832. CSV needs it; GeoJSON and tables say their own
    #[arg(long)]
    crs: Option<Epsg>,
    /// Of a file with no byte-order mark
    #[arg(long, default_value = "UTF-8")]
    encoding: String,
    /// A table or view in the configured database
    #[arg(long)]
    table: Option<String>,
    /// Where the table has several
    #[arg(long, requires = "table", value_name = "NAME")]
    geometry_column: Option<String>,
    /// The table's database, if it is another
    #[arg(
        long,
        requires = "table",
        env = "CULVERT_IMPORT_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    from: Option<String>,
    #[arg(long, value_name = "NAME")]
    id_column: Option<String>,
    /// The easting or longitude
    #[arg(long, value_name = "NAME")]
    x_column: Option<String>,
    /// The northing or latitude
    #[arg(long, value_name = "NAME")]
    y_column: Option<String>,
    #[arg(long, value_name = "NAME")]
    name_column: Option<String>,
    #[arg(long, value_name = "NAME")]
    district_column: Option<String>,
    #[arg(long, value_name = "NAME")]
    device_column: Option<String>,
    #[arg(long, value_name = "NAME")]
    installed_column: Option<String>,
    /// The chamber's depth
    #[arg(long, value_name = "NAME")]
    depth_column: Option<String>,
    /// The sensor's height above the invert
    #[arg(long, value_name = "NAME")]
    height_column: Option<String>,
    /// Of depths and heights whose column names no unit
    #[arg(long, ignore_case = true, value_parser = length_units())]
    length_unit: Option<String>,
    /// Where dates could be read two ways, as in %d/%m/%Y
    #[arg(long)]
    date_format: Option<String>,
}

fn length_units() -> PossibleValuesParser {
    PossibleValuesParser::new(LENGTHS.map(|(unit, _)| unit))
}

impl Arguments {
    fn names(&self) -> ColumnNames {
        ColumnNames {
            id: self.id_column.clone(),
            x: self.x_column.clone(),
            y: self.y_column.clone(),
            name: self.name_column.clone(),
            district: self.district_column.clone(),
            device: self.device_column.clone(),
            installed_at: self.installed_column.clone(),
            depth: self.depth_column.clone(),
            height: self.height_column.clone(),
            length_unit_mm: self.length_unit.as_deref().and_then(millimetres_in),
        }
    }
}

pub(super) fn read(service: &Service, arguments: &Arguments) -> anyhow::Result<Sheet> {
    if let Some(file) = &arguments.file {
        let read = || {
            ensure!(
                std::fs::metadata(file)?.len() <= FILE_BYTES,
                "it is over 1 GiB; import it in parts"
            );
            Sheet::from_file(&std::fs::read(file)?, &arguments.encoding, &arguments.names())
                .map_err(|why| anyhow!(why))
        };
        return read().with_context(|| file.display().to_string());
    }
    let url = arguments.from.as_deref().map_or_else(|| service.config.database_url(), Ok)?;
    let (table, column) =
        (arguments.table.as_deref().unwrap_or_default(), arguments.geometry_column.as_deref());
    let (features, srid) =
        service.block_on(async { Database::connect(url).await?.features(table, column).await })?;
    ensure!(
        srid != 0 || arguments.crs.is_some(),
        "{table} has no SRID, and none is guessed; give --crs EPSG:N"
    );
    Ok(Sheet::from_features(features, (srid != 0).then_some(Epsg(srid))))
}

pub(super) fn plan(
    service: &Service,
    arguments: Arguments,
    sheet: &Sheet,
    register: &Register,
    json: bool,
) -> anyhow::Result<Vec<Entry>> {
    let (names, mut projector) = (arguments.names(), service.config.projector()?);
    let import = Import {
        crs: arguments.crs,
        names,
        date_format: arguments.date_format,
        time_zone: TimeZone::system(),
        now: clock::now(),
    };
    let plan = import.plan(sheet, register, &mut projector).map_err(|why| anyhow!(why))?;
    if !json {
        output::lines([plain(&format!("Columns: {}", plan.columns))])?;
    }
    if !plan.refusals.is_empty() {
        if json {
            output::lines(
                plan.refusals
                    .iter()
                    .map(|it| serde_json::json!({"row": it.row, "refused": it.why}).to_string()),
            )?;
        } else {
            plan.refusals.iter().for_each(|it| eprintln!("row {}: {}", it.row, plain(&it.why)));
        }
        bail!("nothing was imported; rows refused: {}", plan.refusals.len());
    }
    ensure!(plan.changes.len() + plan.unchanged_assets > 0, "there are no rows to import");
    if !json {
        let how = plan.changes.iter().find_map(|entry| {
            if let Entry::Asset(asset) = entry { projector.operation(asset.surveyed) } else { None }
        });
        let how = how.map(|how| format!(", to WGS 84 by {how}")).unwrap_or_default();
        output::lines([format!(
            "Read as EPSG:{}{how}. Assets unchanged: {}.",
            plan.crs.0, plan.unchanged_assets
        )])?;
    }
    Ok(plan.changes)
}
