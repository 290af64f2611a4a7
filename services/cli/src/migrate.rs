use culvert_runtime::Config;
use culvert_store::{Database, WhenAbsent};

pub(crate) async fn execute(config: &Config) -> anyhow::Result<()> {
    let database = Database::connect(config.database_url()?).await?;
    let applied = database.migrate(config.gis.srid.0, WhenAbsent::Create).await?;
    database.grant_access().await?;
    println!("The schema is up to date ({applied} applied).");
    Ok(())
}
