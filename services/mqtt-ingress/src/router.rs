use culvert_decode::Route;
use culvert_model::raw::{RECEIPT_HEADER, Receipt, TOPIC_HEADER};
use culvert_model::{Arrival, Fault, Filter, Parcel};
use culvert_runtime::Service;
use culvert_runtime::kafka::{self, Cluster, Confirmation, Producer, Topic};
use culvert_runtime::mqtt::Source;
use culvert_runtime::spool::Onward;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

const RAW: usize = 0;

/// Decides which Kafka topics get a message. Each gets it once, by the first route that names it.
pub(crate) struct Router<'a> {
    client_id: String,
    producer: Producer,
    /// The raw topic first.
    topics: Vec<Topic>,
    routes: Vec<(&'a Route, Vec<usize>)>,
    subscriptions: Vec<Filter>,
    key: String,
    header: String,
}

/// One arrival, on its way to its topics.
struct Sending<'a> {
    arrival: &'a Arrival,
    topic: &'a str,
    ingress: &'a str,
    is_oversize: bool,
}

/// Where one message goes, and by which routes.
#[derive(Default)]
struct Plan<'a> {
    raw: Option<&'a Route>,
    /// The other topics, by their places in the router's list.
    copies: Vec<(usize, &'a Route)>,
}

impl<'a> Router<'a> {
    pub(crate) fn new(
        service: &'a Service,
        cluster: &Cluster,
        source: &Source<'_>,
    ) -> Result<Self, Fault> {
        let mut topics = vec![cluster.log(kafka::RAW)?];
        let mut resolved = Vec::new();
        for route in service.config.routes.iter().filter(|route| route.broker == source.name) {
            let mut destinations = Vec::from_iter(route.is_decoded().then_some(RAW));
            for name in &route.kafka_topics {
                let known = topics.iter().position(|topic| *topic.name == **name);
                destinations.push(known.unwrap_or(topics.len()));
                if known.is_none() {
                    let is_for_tables = !service.config.tables.is_empty()
                        && *name == service.config.kafka.name(kafka::TABLES);
                    topics.push(if is_for_tables {
                        cluster.single_log(kafka::TABLES)?
                    } else {
                        cluster.foreign_log(name)?
                    });
                }
            }
            resolved.push((route, destinations));
        }
        Ok(Router {
            client_id: source.client_id.clone(),
            producer: Producer::new(service, &topics)?,
            topics,
            subscriptions: Filter::disjoint(resolved.iter().map(|(route, _)| &route.filter)),
            routes: resolved,
            key: String::new(),
            header: String::new(),
        })
    }

    fn route(&mut self, sending: &mut Sending<'_>, plan: &Plan<'_>) -> Result<(), Fault> {
        for &(destination, route) in &plan.copies {
            self.produce(sending, destination, Some(route))?;
        }
        // The raw topic comes last, and says whether the message fitted the others.
        match (plan.raw, plan.copies.first()) {
            (Some(route), _) => self.produce(sending, RAW, Some(route)),
            (None, Some(&(_, route))) if sending.is_oversize => {
                self.produce(sending, RAW, Some(route))
            }
            (None, None) if !self.is_unasked(sending) => self.produce(sending, RAW, None),
            _ => Ok(()),
        }
    }

    /// What only a widened subscription matches was never asked for. Anything else that has no
    /// route is an edge's, or the backlog of a filter since removed, and is kept.
    fn is_unasked(&self, sending: &Sending<'_>) -> bool {
        sending.ingress == self.client_id
            && self.subscriptions.iter().any(|filter| filter.matches(sending.topic))
    }

    /// To every partition of the raw topic, unless this source only feeds the user's own topics.
    fn tick(&mut self, sending: &Sending<'_>) -> Result<(), Fault> {
        if !self.routes.iter().any(|(route, _)| route.is_decoded()) {
            return Ok(());
        }
        let receipt = Receipt {
            received_at: sending.arrival.received_at,
            tick: true,
            ingress: sending.ingress,
            ..Receipt::default()
        };
        let raw = &self.topics[RAW];
        for partition in 0..raw.partitions {
            let record = BaseRecord::to(&raw.name);
            let headers = headers(b"", receipt, &mut self.header);
            self.producer.send(record.partition(partition).headers(headers))?;
        }
        Ok(())
    }

    /// It fills the last message's plan again, so as to allocate nothing.
    fn plan(&self, topic: &str, plan: &mut Plan<'a>) {
        plan.raw = None;
        plan.copies.clear();
        let matching = self.routes.iter().filter(|(route, _)| route.filter.matches(topic));
        for (route, destinations) in matching {
            for &destination in destinations {
                if destination == RAW {
                    plan.raw = plan.raw.or(Some(*route));
                } else if plan.copies.iter().all(|(planned, _)| *planned != destination) {
                    plan.copies.push((destination, *route));
                }
            }
        }
    }

    fn produce(
        &mut self,
        sending: &mut Sending<'_>,
        destination: usize,
        route: Option<&Route>,
    ) -> Result<(), Fault> {
        let Sending { arrival, ingress, .. } = *sending;
        self.key.clear();
        match route {
            Some(route) => route.write_key(sending.topic, &mut self.key),
            None => self.key.push_str(sending.topic),
        }
        let route = route.map_or("", |route| &route.name);
        let around_payload = self.key.len() + arrival.topic.len() + ingress.len() + route.len();
        let room = self.topics[destination].max_record_bytes.saturating_sub(around_payload);
        if arrival.payload.len() > room {
            sending.is_oversize = true;
            if destination != RAW {
                return Ok(());
            }
        }
        let receipt = Receipt {
            received_at: arrival.received_at,
            qos: u8::from(arrival.qos != 0),
            duplicate: arrival.duplicate,
            retained: arrival.retained,
            oversize: sending.is_oversize && destination == RAW,
            tick: false,
            size: arrival.payload.len(),
            ingress,
            route,
        };
        let headers = headers(&arrival.topic, receipt, &mut self.header);
        let record = BaseRecord::to(&self.topics[destination].name);
        let payload = &arrival.payload[..arrival.payload.len().min(room)];
        self.producer.send(record.key(self.key.as_bytes()).payload(payload).headers(headers))
    }
}

impl Onward for Router<'_> {
    const NAME: &'static str = "Kafka";
    const LOAD_BYTES: usize = 1 << 20;
    const LOADS_IN_FLIGHT: usize = 1;

    fn send(&mut self, load: &[&Parcel]) -> Result<Confirmation, Fault> {
        let mut plan = Plan::default();
        for Parcel { ingress, arrivals } in load {
            for arrival in arrivals {
                let topic = &str::from_utf8(&arrival.topic)
                    .map_or_else(|_| String::from_utf8_lossy(&arrival.topic), Into::into);
                let mut sending = Sending { arrival, topic, ingress, is_oversize: false };
                if arrival.tick {
                    self.tick(&sending)?;
                } else {
                    self.plan(sending.topic, &mut plan);
                    self.route(&mut sending, &plan)?;
                }
            }
        }
        Ok(self.producer.confirmation())
    }
}

fn headers(topic: &[u8], receipt: Receipt<'_>, scratch: &mut String) -> OwnedHeaders {
    scratch.clear();
    receipt.write(scratch);
    OwnedHeaders::new_with_capacity(2)
        .insert(Header { key: TOPIC_HEADER, value: Some(topic) })
        .insert(Header { key: RECEIPT_HEADER, value: Some(&*scratch) })
}
