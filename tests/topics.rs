use rdkafka::admin::{AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use crate::support::{Backfill, Setup, Site, eventually};

#[test]
fn topics_are_created_for_35_days_of_append_time() {
    let site = Site::new();
    let _culvert = site.run("all");
    let described =
        site.kafka_tool("TopicCommand", &format!("--describe --topic {}", site.topic(".*")));
    let summary = |suffix| {
        let heading = format!("Topic: {}\t", site.topic(suffix));
        described.lines().find(|line| line.starts_with(&heading)).unwrap()
    };
    for suffix in ["raw", "readings", "rejects", "alerts"] {
        for setting in
            ["PartitionCount: 6", "retention.ms=3024000000", "message.timestamp.type=LogAppendTime"]
        {
            assert!(summary(suffix).contains(setting), "{}", summary(suffix));
        }
    }
    assert!(summary("alerts.state").contains("cleanup.policy=compact"));
}

#[test]
fn more_partitions_stop_the_services_that_depend_on_the_order() {
    let site = Site::new();
    let (ingress, mut alerts) = (site.run("mqtt-ingress"), site.run("alerts"));
    let readings = site.topic("readings");
    let more = NewPartitions::new(&readings, 7);
    site.runtime.block_on(site.admin().create_partitions([&more], &AdminOptions::new())).unwrap();
    for stopped in [&mut alerts, &mut site.start("normaliser")] {
        assert!(!stopped.exit().success());
        assert!(stopped.log().contains("went from 6 to 7 partitions"));
        assert!(stopped.log().contains("new kafka.prefix"));
    }
    ingress.ready().terminate();
}

#[test]
fn a_topic_created_again_stops_the_sink_and_a_new_prefix_recovers() {
    let mut site = Site::new();
    site.set("MQTT__CLIENT_ID", "ingress");
    let mut culvert = site.run("all");
    site.publish(Backfill::messages(0..1));
    site.expect_readings(380);
    let (admin, readings) = (site.admin(), site.topic("readings"));
    site.runtime.block_on(admin.delete_topics(&[&readings], &AdminOptions::new())).unwrap();
    let again = NewTopic::new(&readings, 6, TopicReplication::Fixed(1));
    eventually("the topic", || {
        site.runtime.block_on(admin.create_topics([&again], &AdminOptions::new())).unwrap()[0]
            .is_ok()
    });
    assert!(!culvert.exit().success());
    assert!(culvert.log().contains("was deleted and created again"));

    site.publish(Backfill::messages(1..2));
    site.set("KAFKA__PREFIX", site.topic("2"));
    let _culvert = site.start("all");
    site.expect_readings(760);
}

#[test]
fn offsets_from_another_cluster_stop_the_sink() {
    let site = Site::new();
    let culvert = site.run("all");
    site.publish(Backfill::messages(0..1));
    site.expect_readings(380);
    culvert.terminate();
    site.sql("UPDATE culvert.offsets SET topic_id = gen_random_uuid()");
    let mut sink = site.start("postgis-sink");
    assert!(!sink.exit().success());
    assert!(sink.log().contains("DELETE FROM culvert.offsets"));
}

#[test]
fn records_that_retention_removed_unread_are_counted_exactly() {
    let site = Site::new();
    let _others = site.run("mqtt-ingress normaliser");
    let sink = site.run("postgis-sink");
    site.report("abc", ["0"]);
    site.expect_readings(1);
    sink.terminate();
    site.report("abc", (1..=10).map(|value| value.to_string()));
    eventually("the backlog", || site.record_count("readings") == 11);
    let mut expired = TopicPartitionList::new();
    expired.add_partition_offset(&site.topic("readings"), 3, Offset::Offset(8)).unwrap();
    site.runtime.block_on(site.admin().delete_records(&expired, &AdminOptions::new())).unwrap();

    let sink = site.run("postgis-sink");
    site.expect(
        "SELECT string_agg(value::text, ' ' ORDER BY time) FROM culvert.readings",
        "0 8 9 10",
    );
    assert_eq!(sink.metric("culvert_records_expired_total"), 7.0);
    assert!(sink.log().contains("offsets 1 to 7"));
}

#[test]
fn a_hanging_transaction_is_named_and_nothing_is_skipped_when_it_is_aborted() {
    let site = Site::new();
    let _others = site.run("mqtt-ingress normaliser postgis-sink");
    site.report("MH-7", [r#"{"cover_open":true}"#]);
    site.expect_readings(1);
    let hanging = site.hang_transaction("alerts", "readings");
    let alerts = site.start("alerts");
    alerts.waits_for("transaction is still open");
    hanging.abort_transaction(None).unwrap();
    site.expect("SELECT kind, sensor_id FROM culvert.alerts", "cover_tripped|MH-7");
}

/// The steps of docs/recovery.md.
#[test]
fn a_lost_cluster_is_replaced_and_the_spool_is_sent_on() {
    const LIST: &str = "id,x,y\nMH-7,565000,5934000\n";
    let mut site = Site::with(Setup { own_kafka: true, ..Setup::DEFAULT });
    let culvert = site.run("all");
    site.import(LIST, "");
    site.publish(Backfill::messages(99..100));
    site.expect_readings(380);
    site.kafka = None;
    site.publish(Backfill::messages(100..101));
    eventually("the spool", || culvert.metric("culvert_spool_messages") == 380.0);
    drop(culvert);

    site.set("MQTT__CLIENT_ID", format!("{}-ingress", site.name));
    site.set("KAFKA__BROKERS", site.kafka_brokers());
    site.set("KAFKA__PREFIX", site.topic("2"));
    let _culvert = site.run("all");
    site.import(LIST, "");
    site.expect_readings(760);
    site.expect("SELECT asset_id, state FROM gis.asset_status", "MH-7|alarm");
    assert!(site.command("assets list").contains("MH-7"));
}
