//! Decodes raw messages into Avro readings, and sets aside those that it cannot read.

mod frames;
mod rebirth;

use culvert_decode::{Decoded, Decoder, Memory, Message, sparkplug};
use culvert_model::raw::Receipt;
use culvert_model::{Body, Event, Fault, Reject, Rejected, Tick};
use culvert_runtime::Service;
use culvert_runtime::consumer::{self, Offsets, Stage};
use culvert_runtime::kafka::{self, Cluster, Confirmation, Outbox, Output, Record};

use frames::Frames;
use rebirth::Rebirths;

pub fn run(service: &Service) -> Result<(), Fault> {
    let decoder = service.config.decoder(&service.config.routes)?;
    let cluster = Cluster::open(service)?;
    let inputs = [cluster.log(kafka::RAW)?];
    let mut outbox = Outbox::new(service);
    let readings = outbox.output(cluster.log(kafka::READINGS)?)?;
    let rejects = outbox.output(cluster.log(kafka::REJECTS)?)?;
    let (rebirths, raw_partitions) = (Rebirths::new(service), inputs[0].partitions);
    consumer::run(
        &cluster,
        &inputs,
        Normaliser {
            service,
            decoder,
            frames: Frames::default(),
            rebirths,
            raw_partitions,
            outbox,
            readings,
            rejects,
        },
    )
}

struct Normaliser<'a> {
    service: &'a Service,
    decoder: Decoder,
    frames: Frames,
    rebirths: Rebirths,
    raw_partitions: i32,
    outbox: Outbox,
    readings: Output<Event>,
    rejects: Output<Rejected>,
}

impl Stage for Normaliser<'_> {
    type State = sparkplug::Node;

    fn apply(&mut self, record: &Record<'_>, memory: &mut Memory) -> Result<(), Fault> {
        let (topic, receipt) = match record.raw_headers() {
            Ok(headers) => headers,
            Err(reject) => return self.set_aside(record.unreadable(reject)),
        };
        let done = if receipt.tick {
            let tick =
                Tick { raw_partition: record.partition(), raw_partitions: self.raw_partitions };
            self.outbox.push_to_every_partition(
                &self.readings,
                &Event { source: receipt.source(), body: Body::Tick(tick) },
            )
        } else {
            self.normalise(topic, receipt, record.value(), memory)
        };
        let Err(reject) = done else { return Ok(()) };
        self.set_aside(Rejected {
            route: receipt.route.to_owned(),
            mqtt_topic: String::from_utf8_lossy(topic).into_owned(),
            payload_size: receipt.size as i64,
            ..Rejected::new(receipt.source(), record.value(), reject)
        })
    }

    fn write(&mut self, _: &Offsets) -> Result<Confirmation, Fault> {
        self.outbox.write()
    }

    fn discard(&mut self) {
        self.outbox.discard();
    }

    fn is_full(&self) -> bool {
        self.outbox.is_full()
    }
}

impl Normaliser<'_> {
    fn normalise(
        &mut self,
        topic: &[u8],
        receipt: Receipt<'_>,
        payload: &[u8],
        memory: &mut Memory,
    ) -> Result<(), Reject> {
        let message = Message::of(topic, receipt, payload)?;
        let decoded = self.decoder.decode(message, memory);
        if let Some((route, node)) = self.decoder.out_of_step() {
            self.service.metrics.sequence_gaps.add(1);
            self.rebirths.ask(route, node, receipt.received_at);
        }
        let Decoded { readings, presence, .. } = decoded?;
        self.service.metrics.ignored.add(usize::from(readings.is_empty()));
        self.service.metrics.last_wills.add(presence.iter().filter(|it| !it.online).count());
        self.service
            .metrics
            .frames_missed
            .add(readings.iter().map(|it| self.frames.missed_before(it)).sum());
        for body in
            readings.into_iter().map(Body::Reading).chain(presence.into_iter().map(Body::Presence))
        {
            let event = Event { source: receipt.source(), body };
            self.outbox.push(&self.readings, event.body.sensor_id().map_or("", |id| id), &event)?;
        }
        Ok(())
    }

    /// Keeps as many of the bytes as the topic takes, so that no message can block its partition.
    fn set_aside(&mut self, mut rejected: Rejected) -> Result<(), Fault> {
        self.service.metrics.note_reject(&rejected);
        let key = rejected.key();
        let text = [&rejected.reason, &rejected.mqtt_topic, &rejected.route].map(String::len);
        let around_payload = 2 * key.len() + text.iter().sum::<usize>() + 128;
        rejected.payload.truncate(self.rejects.max_record_bytes.saturating_sub(around_payload));
        self.outbox.push_or_stop(&self.rejects, &key, &rejected)
    }
}
