use std::path::PathBuf;
use std::time::Duration;

use culvert_runtime::mqtt::Publisher;
use rdkafka::Message;

use crate::support::{Backfill, Process, SHIPPED_MOSQUITTO, Setup, Site, eventually, free_port};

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
        let kafka = cut_off(site);
        let ingress = subscribed(site.start("mqtt-ingress"));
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

/// Kafka is out of reach until the returned address is set again.
fn cut_off(site: &mut Site) -> String {
    site.set("KAFKA__BROKERS", format!("127.0.0.1:{}", free_port()));
    site.kafka_brokers()
}

fn subscribed(ingress: Process) -> Process {
    eventually("a subscription", || ingress.log().contains("subscribed to"));
    ingress
}

fn spool_file(site: &Site) -> PathBuf {
    site.path(&format!("spool/mqtt.{}-ingress.redb", site.name))
}

#[test]
fn a_torn_write_loses_nothing_acknowledged_and_a_ruined_file_is_set_aside() {
    let site = &mut Site::new();
    let kafka = cut_off(site);
    let ingress = subscribed(site.start("mqtt-ingress"));
    site.publish(Backfill::messages(0..2));
    eventually("the first writes", || spooled(&ingress) == 760);
    let before = std::fs::read(spool_file(site)).unwrap();
    site.report("MH-1", [vec![b' '; 20_000]]);
    eventually("one more write", || spooled(&ingress) == 761);
    drop(ingress);
    let after = std::fs::read(spool_file(site)).unwrap();

    // The power failed with only some of that write's sectors on disk. The first holds the header.
    for seed in 0..8_usize {
        let mut torn = after.clone();
        let sectors = torn.chunks_mut(512).zip(before.chunks(512)).filter(|(new, old)| new != old);
        for (index, (new, old)) in sectors.enumerate() {
            if seed >> (index % 3) & 1 == 0 {
                new.copy_from_slice(old);
            }
        }
        std::fs::write(spool_file(site), torn).unwrap();
        let ingress = site.start("mqtt-ingress");
        eventually("the spool to open", || {
            ingress.get("/metrics").contains("culvert_spool_messages")
        });
        assert_eq!(spooled(&ingress), if seed == 7 { 761 } else { 760 }, "seed {seed}");
    }
    subscribed(site.start("mqtt-ingress")).terminate();
    let mut rotten = std::fs::read(spool_file(site)).unwrap();
    let places = Vec::from_iter((0..rotten.len()).filter(|at| rotten[*at..].starts_with(b"3.61")));
    places.into_iter().for_each(|at| rotten[at] = b'9');
    site.set("KAFKA__BROKERS", kafka);
    let culvert = site.run("all");
    site.expect_readings(760);
    culvert.terminate();

    std::fs::write(spool_file(site), rotten).unwrap();
    let culvert = site.run("all");
    site.publish(Backfill::messages(2..3));
    site.expect_readings(3 * 380);
    assert_eq!(culvert.metric("culvert_spool_damaged_files"), 1.0);
    assert!(spool_file(site).with_extension("damaged-1").exists());
    eventually("status to say so", || {
        site.command("status --json").contains(r#""damaged_spools":1"#)
    });
}

#[test]
fn a_full_disk_loses_nothing_and_the_connection_outlasts_it() {
    let site = &mut Site::with(Setup {
        mosquitto: Some(format!("{SHIPPED_MOSQUITTO}\nmax_keepalive 10")),
        ..Setup::DEFAULT
    });
    let kafka = cut_off(site);
    // Past this limit a write fails as it does on a full disk.
    let ingress = subscribed(site.start_under(
        &["sh", "-c", r#"trap "" XFSZ; exec prlimit --fsize=2500000 "$@""#, "sh"],
        "mqtt-ingress",
    ));
    site.runtime.block_on(async {
        // In MQTT 5, since this broker refuses 3.1.1's longer keep-alive.
        let mut publisher = Publisher::connect(&site.broker()).await.unwrap();
        for (topic, payload) in Backfill::messages(0..80) {
            publisher.publish(&topic, payload).await.unwrap();
        }
        publisher.close().await.unwrap();
    });
    ingress.waits_for("File too large");
    assert!((1..80 * 380).contains(&spooled(&ingress)));
    // The broker hangs up after one and a half keep-alives.
    std::thread::sleep(Duration::from_secs(16));
    assert_eq!(ingress.metric("culvert_mqtt_connections_total"), 1.0);

    drop(ingress);
    site.set("KAFKA__BROKERS", kafka);
    let _culvert = site.run("all");
    site.expect_readings(80 * 380);
}

#[test]
fn a_spool_under_an_earlier_client_id_is_sent_on() {
    let site = &mut Site::new();
    let ingress = site.run("mqtt-ingress");
    eventually("its filters on record", || {
        site.records("layout").iter().any(|it| it.key().unwrap().starts_with(b"granted"))
    });
    ingress.terminate();
    let kafka = cut_off(site);
    let ingress = subscribed(site.start("mqtt-ingress"));
    site.publish(Backfill::messages(0..1));
    eventually("the spool to hold them", || spooled(&ingress) == 380);
    ingress.terminate();

    site.set("KAFKA__BROKERS", kafka);
    site.set("MQTT__CLIENT_ID", "renamed");
    site.run("mqtt-ingress").terminate();
    let _culvert = site.run("all");
    site.expect_readings(380);
}
