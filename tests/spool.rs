use std::time::Duration;

use crate::support::{Backfill, Process, Setup, Site, eventually, free_port};

fn spooled(ingress: &Process) -> usize {
    ingress.metric("culvert_spool_messages") as usize
}

#[test]
fn kafka_is_down_for_a_whole_backfill_through_a_stock_mosquitto() {
    let stock =
        Setup { own_kafka: true, mosquitto: Some(String::new()), alone: true, ..Setup::DEFAULT };
    let mut site = Site::with(stock);
    let ingress = site.run("mqtt-ingress");
    site.kafka.as_mut().unwrap().stop();
    // 380 messages each: 5,000 a second.
    let pause = Duration::from_millis(72);
    Backfill::publish_paced(&site, 0..200, pause).join().unwrap();
    eventually("the spool to hold them", || spooled(&ingress) == 200 * 380);
    ingress.waits_for("Kafka");

    drop(ingress);
    let culvert = site.start("all");
    eventually("ingress to start without Kafka", || culvert.log().contains("subscribed to"));
    Backfill::publish_paced(&site, 200..240, pause).join().unwrap();
    eventually("the spool to hold all", || spooled(&culvert) == Backfill::READINGS);
    site.kafka.as_mut().unwrap().restart();
    Backfill::expect_whole(&site);
    eventually("the spool to empty", || spooled(&culvert) == 0);
    assert_eq!(site.record_count("raw"), Backfill::READINGS);
}

#[test]
fn a_full_spool_follows_its_policy_and_outlives_a_kill() {
    const MINUTES: usize = 20;
    for (index, overflow) in ["wait", "drop_oldest", "drop_newest"].into_iter().enumerate() {
        let site = &mut Site::new();
        site.set("SPOOL__OVERFLOW", overflow);
        site.set("SPOOL__MAX_SIZE", "200 KiB");
        let kafka = site.kafka_brokers();
        site.set("KAFKA__BROKERS", format!("127.0.0.1:{}", free_port()));
        let ingress = site.start("mqtt-ingress");
        eventually("a subscription", || ingress.log().contains("subscribed to"));
        Backfill::publish_slowly(site, 0..MINUTES).join().unwrap();
        let dropped = || ingress.metric("culvert_spool_dropped_total") as usize;
        match index {
            0 => ingress.waits_for("spool.max_size"),
            _ => eventually("all to be settled", || spooled(&ingress) + dropped() == MINUTES * 380),
        }
        let dropped = dropped();
        assert_eq!(dropped > 0, index > 0);

        drop(ingress);
        site.set("KAFKA__BROKERS", kafka);
        let _culvert = site.run("all");
        site.expect_readings(MINUTES * 380 - dropped);
        let ends = "SELECT min(observed_at) = '2026-03-10 02:00Z', max(observed_at) = '2026-03-10 02:19Z' FROM culvert.observations";
        assert_eq!(site.sql(ends), ["t|t", "f|t", "t|f"][index]);
    }
}
