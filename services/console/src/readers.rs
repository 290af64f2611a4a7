//! A few connections, so that a slow export holds up no map.

use std::time::Duration;

use culvert_model::Fault;
use culvert_store::Layers;
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};

const CONNECTIONS: usize = 8;

pub(crate) struct Readers(Pool<Url>);

pub(crate) type Reader = Object<Url>;

pub(crate) struct Url(String);

impl Readers {
    pub(crate) fn new(url: &str) -> Readers {
        let pool = Pool::builder(Url(url.to_owned())).max_size(CONNECTIONS);
        let pool =
            pool.wait_timeout(Some(Duration::from_secs(10))).runtime(deadpool::Runtime::Tokio1);
        Readers(pool.build().expect("it has a runtime for its timeout"))
    }

    pub(crate) async fn get(&self) -> Result<Reader, Fault> {
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(fault) => fault,
            _ => Fault::waiting_for("the database", "all the console's connections are busy"),
        })
    }
}

impl Manager for Url {
    type Type = Layers;
    type Error = Fault;

    async fn create(&self) -> Result<Layers, Fault> {
        Layers::connect(&self.0).await
    }

    async fn recycle(&self, layers: &mut Layers, _: &Metrics) -> RecycleResult<Fault> {
        if layers.is_closed() { Err(RecycleError::message("closed")) } else { Ok(()) }
    }
}
