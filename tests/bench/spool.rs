//! How fast ingress takes messages with Kafka there, and with only its spool.

use std::time::{Duration, Instant};

use culvert_model::Time;
use culvert_simulator::Fleet;

use crate::median;
use crate::support::{Site, eventually, free_port};

const MESSAGES: usize = 300_000;

pub(crate) fn run() {
    let (direct, mut cut_off) = (Site::new(), Site::new());
    cut_off.set("KAFKA__BROKERS", format!("127.0.0.1:{}", free_port()));
    let sides = [(&direct, "culvert_records_written_total"), (&cut_off, "culvert_spool_messages")]
        .map(|(site, metric)| {
            let ingress = site.start("mqtt-ingress");
            eventually("a subscription", || ingress.log().contains("subscribed to"));
            (site, ingress, metric)
        });
    let fleet = Fleet::new(1_000, 1);
    let sample = |index: usize| {
        fleet.sample(index % 1_000, Time(1_772_323_200_000_000) + Duration::from_secs(index as u64))
    };
    let messages: Vec<_> =
        (0..MESSAGES).map(sample).map(|it| (it.topic, bytes::Bytes::from(it.payload))).collect();
    let round = |round: usize| {
        sides.each_ref().map(|(site, ingress, metric)| {
            let started_at = Instant::now();
            site.publish(messages.iter().cloned());
            while ingress.metric(metric) < (MESSAGES * round) as f64 {
                assert!(started_at.elapsed() < Duration::from_secs(120), "ingress is stuck");
                std::thread::sleep(Duration::from_millis(10));
            }
            MESSAGES as f64 / started_at.elapsed().as_secs_f64()
        })
    };
    let rounds: Vec<_> = (1..=3).map(round).collect();
    let [direct, spooled] = [0, 1].map(|side| median(rounds.iter().map(|rates| rates[side])));
    println!(
        "to Kafka {direct:.0} messages/s, to the spool {spooled:.0} ({:.0}%)",
        100.0 * spooled / direct
    );
}
