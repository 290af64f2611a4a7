//! The `culvert` command.

mod alerts;
mod arguments;
mod assets;
mod audit;
mod check;
mod decode;
mod explain;
mod gaps;
mod import;
mod migrate;
mod output;
mod rejects;
mod run;
mod simulate;
mod status;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use culvert_model::Fault;
use culvert_runtime::config::LogFormat;
use culvert_runtime::{Config, process, telemetry};

/// It serves librdkafka too, which frees on one thread what it allocated on another.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// With one arena, what a thread frees serves the others, and fewer pages are faulted in anew.
/// Threads keep small caches, since most of librdkafka's sleep on what they hold. Only the sizes of
/// a Kafka record need more.
#[expect(unsafe_code, reason = "jemalloc looks this symbol up by name")]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 106] = b"narenas:1,oversize_threshold:0,dirty_decay_ms:1000,\
    tcache_max:512,tcache_ncached_max:1-256:16|257-512:100\0";

/// Sensor telemetry from MQTT through Kafka into PostGIS, with alarms, losing nothing.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Settings; CULVERT_<SECTION>__<KEY> overrides them [default: culvert.toml, if it exists]
    #[arg(long, short, global = true, env = "CULVERT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run services until SIGTERM or Ctrl-C
    Run(run::Arguments),
    /// Validate the settings, and try each connection
    Check(check::Arguments),
    /// Create or upgrade the database schema
    Migrate,
    /// Decode messages offline, with the normaliser's own code
    Decode(decode::Arguments),
    /// Say where the manholes are, and which device is in which
    Assets(assets::Arguments),
    /// List, acknowledge and try out alarms
    Alerts(alerts::Arguments),
    /// Show how far behind each stage is, and what may have been lost upstream
    Status(status::Arguments),
    /// Account for every message and reading, between Kafka and the database
    Audit(audit::Audit),
    /// Show what never came, from frame counters or each sensor's cadence
    Gaps(gaps::Arguments),
    /// Show one sensor's last message, row, installation, alarms and rejects
    Explain(explain::Arguments),
    /// Refill the database from Kafka, or decode raw messages again
    Replay(audit::Replay),
    /// Look at the messages that were set aside
    #[command(subcommand)]
    Rejects(rejects::Command),
    /// Print a Cedalo kafka-bridge.json as Culvert's settings
    Import(import::Arguments),
    /// Publish the readings of a simulated fleet of manhole covers
    Simulate(simulate::Arguments),
}

fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let config = Config::load(config.as_deref());
    // Settings that cannot be read must still be reported in the form that was asked for.
    let wants_json = std::env::var("CULVERT_LOG__FORMAT").is_ok_and(|format| format == "json");
    let asked = if wants_json { LogFormat::Json } else { LogFormat::Text };
    let format = config.as_ref().map_or(asked, |config| config.log.format);
    telemetry::start_logging(format);
    match execute(config, command) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            match format {
                LogFormat::Text => eprintln!("culvert: {error:#}"),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            ExitCode::FAILURE
        }
    }
}

fn execute(config: Result<Config, Fault>, command: Command) -> anyhow::Result<()> {
    let runtime = process::runtime()?;
    runtime.block_on(async {
        match command {
            Command::Run(arguments) => run::execute(config?, arguments).await,
            Command::Check(arguments) => check::execute(config, arguments).await,
            Command::Rejects(command) => rejects::execute(&config?, command).await,
            Command::Assets(arguments) => {
                process::command(config?, |service| assets::execute(service, arguments))
            }
            Command::Alerts(arguments) => {
                process::command(config?, |service| alerts::execute(service, arguments))
            }
            Command::Status(arguments) => {
                process::command(config?, |service| status::execute(service, arguments))
            }
            Command::Audit(arguments) => {
                process::command(config?, |service| audit::audit(service, arguments))
            }
            Command::Replay(arguments) => {
                process::command(config?, |service| audit::replay(service, arguments))
            }
            Command::Explain(arguments) => {
                process::command(config?, |service| explain::execute(service, arguments))
            }
            Command::Gaps(arguments) => gaps::execute(&config?, arguments).await,
            Command::Import(arguments) => import::execute(arguments),
            Command::Migrate => migrate::execute(&config?).await,
            Command::Decode(arguments) => decode::execute(&config?, arguments),
            Command::Simulate(arguments) => simulate::execute(&config?, arguments).await,
        }
    })
}
