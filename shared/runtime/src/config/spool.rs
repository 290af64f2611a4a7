use std::path::PathBuf;

use bytesize::ByteSize;
use culvert_model::Fault;
use serde::Deserialize;

use super::Broker;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spool {
    dir: Option<PathBuf>,
    /// For each source.
    pub max_size: ByteSize,
    pub overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overflow {
    /// Acknowledge nothing more, and so leave it to the broker's queue.
    Wait,
    DropOldest,
    DropNewest,
}

impl Default for Spool {
    fn default() -> Self {
        Spool { dir: None, max_size: ByteSize::gib(1), overflow: Overflow::Wait }
    }
}

impl Spool {
    /// Never the working directory, which may be another at the next start.
    pub(crate) fn directory(&self) -> Result<PathBuf, Fault> {
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("culvert"));
        self.dir.clone().or_else(usual).ok_or_else(|| {
            Fault::fatal("there is no home directory for the spool", "Set spool.dir")
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edge {
    pub id: String,
    pub upstream: Broker,
}

impl Edge {
    pub fn client_id(&self) -> String {
        format!("culvert-edge-{}", self.id)
    }
}
