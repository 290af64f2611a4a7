use culvert_model::{Text, Time};

use crate::json::Json;
use crate::mapping::Path;
use crate::route::Mappings;
use crate::{Mapping, Message, Route, time};

/// What a format knows beside the payload.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) message: Message<'a>,
    pub(crate) route: &'a Route,
    pub(crate) mappings: &'a Mappings,
    /// What a LoRaWAN server says that the device is.
    pub(crate) model: Option<&'a str>,
    /// The whole payload, for paths that lead outside the part with the measurements.
    pub(crate) root: Option<&'a Json<'a>>,
}

impl<'a> Context<'a> {
    /// The id in the topic.
    pub(crate) fn sensor_id(&self) -> Option<&'a str> {
        self.route.sensor_id(self.message.topic)
    }

    pub(crate) fn level(&self, name: &str) -> Option<&'a str> {
        self.route.level(self.message.topic, name)
    }

    pub(crate) fn mapping(&self, sensor_id: &Option<Text>) -> &'a Mapping {
        self.mappings.of(|| [sensor_id.as_deref().or(self.sensor_id()), self.model])
    }

    /// The id that the mapping says where to find, if it does.
    pub(crate) fn mapped_id(&self, path: &Path) -> Option<Text> {
        match path {
            Path::Level(name) => self.level(name).map(Text::from),
            Path::Field(_) => path.find(self.root?)?.as_id(),
        }
    }

    pub(crate) fn is_possible(&self, time: Time) -> bool {
        time::is_possible(time, self.message.received_at)
    }
}
