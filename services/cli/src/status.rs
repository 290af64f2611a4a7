use culvert_runtime::Service;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn execute(service: &Service, Arguments { json }: Arguments) -> anyhow::Result<()> {
    crate::output::report(culvert_desk::status(service)?, json)
}
