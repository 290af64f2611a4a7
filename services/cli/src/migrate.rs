use culvert_runtime::Config;
use culvert_store::WhenAbsent;

pub(crate) async fn execute(config: &Config) -> anyhow::Result<()> {
    let database = config.connect_database().await?;
    let applied = database.migrate(config.gis.srid.0, WhenAbsent::Create).await?;
    database.grant_access().await?;
    crate::output::lines([format!("The schema is up to date ({applied} applied).")])?;
    Ok(())
}
