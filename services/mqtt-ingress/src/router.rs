use culvert_decode::Route;
use culvert_model::raw::{RECEIPT_HEADER, Receipt, TOPIC_HEADER};
use culvert_model::{Fault, Filter, Time};
use culvert_runtime::kafka::{self, Cluster, Confirmation, Delivery, Producer, Topic};
use culvert_runtime::mqtt::{Arrival, Source};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

const RAW: usize = 0;

/// Decides which Kafka topics get a message. Each gets it once, by the first route that names it.
pub(crate) struct Router<'a> {
    ingress: String,
    /// The raw topic first.
    topics: Vec<Topic>,
    routes: Vec<(&'a Route, Vec<usize>)>,
    subscriptions: Vec<Filter>,
    key: String,
    header: String,
}

impl<'a> Router<'a> {
    pub(crate) fn new(
        cluster: &Cluster,
        source: &Source<'_>,
        routes: &[&'a Route],
    ) -> Result<Self, Fault> {
        let mut topics = vec![cluster.log(kafka::RAW)?];
        let mut resolved = Vec::new();
        for &route in routes {
            let mut destinations = Vec::from_iter(route.is_decoded().then_some(RAW));
            for name in &route.kafka_topics {
                let known = topics.iter().position(|topic| *topic.name == **name);
                destinations.push(known.unwrap_or(topics.len()));
                if known.is_none() {
                    topics.push(cluster.foreign_log(name)?);
                }
            }
            resolved.push((route, destinations));
        }
        Ok(Router {
            ingress: source.client_id.clone(),
            topics,
            routes: resolved,
            subscriptions: source.filters.iter().filter_map(|filter| filter.parse().ok()).collect(),
            key: String::new(),
            header: String::new(),
        })
    }

    pub(crate) fn topics(&self) -> &[Topic] {
        &self.topics
    }

    pub(crate) fn deliver(
        &mut self,
        arrivals: &[Arrival],
        producer: &Producer,
    ) -> Result<Confirmation, Fault> {
        let (delivery, mut plan) = (Delivery::new(), Vec::new());
        for arrival in arrivals {
            let lossy;
            let topic = match str::from_utf8(&arrival.publish.topic) {
                Ok(topic) => topic,
                Err(_) => {
                    lossy = String::from_utf8_lossy(&arrival.publish.topic);
                    &lossy
                }
            };
            self.plan(topic, &mut plan);
            let mut sending =
                Sending { arrival, topic, producer, delivery: &delivery, is_oversize: false };
            // The raw topic comes last, and says whether the message fitted the others.
            for &(destination, route) in &plan {
                self.send(&mut sending, destination, route)?;
            }
            if sending.is_oversize
                && plan.last().is_some_and(|(destination, _)| *destination != RAW)
            {
                self.send(&mut sending, RAW, plan[0].1)?;
            }
        }
        Ok(delivery.confirmation())
    }

    /// To every partition of the raw topic, unless this source only feeds the user's own topics.
    pub(crate) fn tick(&mut self, at: Time, producer: &Producer) -> Result<Confirmation, Fault> {
        let (delivery, raw) = (Delivery::new(), &self.topics[RAW]);
        let receipt =
            Receipt { received_at: at, tick: true, ingress: &self.ingress, ..Receipt::default() };
        for partition in
            (0..raw.partitions).filter(|_| self.routes.iter().any(|(route, _)| route.is_decoded()))
        {
            let record =
                BaseRecord::with_opaque_to(&raw.name, delivery.ticket()).partition(partition);
            producer.send(record.headers(headers(b"", receipt, &mut self.header)))?;
        }
        Ok(delivery.confirmation())
    }

    fn plan(&self, topic: &str, plan: &mut Vec<(usize, Option<&'a Route>)>) {
        plan.clear();
        for (route, destinations) in
            self.routes.iter().filter(|(route, _)| route.filter.matches(topic))
        {
            for destination in destinations {
                if plan.iter().all(|(planned, _)| planned != destination) {
                    plan.push((*destination, Some(route)));
                }
            }
        }
        plan.sort_unstable_by_key(|(destination, _)| *destination == RAW);
        // What only a widened subscription matches was never asked for. Anything else that has no
        // route is the backlog of a filter since removed, and is kept.
        if plan.is_empty() && !self.subscriptions.iter().any(|filter| filter.matches(topic)) {
            plan.push((RAW, None));
        }
    }

    fn send(
        &mut self,
        sending: &mut Sending<'_>,
        destination: usize,
        route: Option<&Route>,
    ) -> Result<(), Fault> {
        let Arrival { publish, received_at } = sending.arrival;
        self.key.clear();
        match route {
            Some(route) => route.write_key(sending.topic, &mut self.key),
            None => self.key.push_str(sending.topic),
        }
        let route = route.map_or("", |route| &route.name);
        let around_payload =
            self.key.len() + publish.topic.len() + self.ingress.len() + route.len();
        let room = self.topics[destination].max_record_bytes.saturating_sub(around_payload);
        if publish.payload.len() > room {
            sending.is_oversize = true;
            if destination != RAW {
                return Ok(());
            }
        }
        let receipt = Receipt {
            received_at: *received_at,
            qos: u8::from(publish.id != 0),
            duplicate: publish.duplicate,
            retained: publish.retained,
            oversize: sending.is_oversize && destination == RAW,
            tick: false,
            size: publish.payload.len(),
            ingress: &self.ingress,
            route,
        };
        let headers = headers(&publish.topic, receipt, &mut self.header);
        let record =
            BaseRecord::with_opaque_to(&self.topics[destination].name, sending.delivery.ticket());
        let payload = &publish.payload[..publish.payload.len().min(room)];
        sending.producer.send(record.key(self.key.as_bytes()).payload(payload).headers(headers))
    }
}

fn headers(topic: &[u8], receipt: Receipt<'_>, scratch: &mut String) -> OwnedHeaders {
    scratch.clear();
    receipt.write(scratch);
    OwnedHeaders::new_with_capacity(2)
        .insert(Header { key: TOPIC_HEADER, value: Some(topic) })
        .insert(Header { key: RECEIPT_HEADER, value: Some(&*scratch) })
}

struct Sending<'a> {
    arrival: &'a Arrival,
    topic: &'a str,
    producer: &'a Producer,
    delivery: &'a Delivery,
    is_oversize: bool,
}
