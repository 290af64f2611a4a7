use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::{
    Backfill, Process, Proxy, SHIPPED_MOSQUITTO, Server, Setup, Site, eventually, output_of,
};

/// Behind the shipped ACL, where each user's password is its name.
fn central(config: &'static str) -> Site {
    let mut site = Site::with(Setup { config, ..Setup::DEFAULT });
    let (passwords, acl) = (site.path("passwords"), site.path("acl"));
    std::fs::write(&acl, include_str!("../compose/mosquitto/acl")).unwrap();
    let users = ["culvert", "edge-north", "site-north", "MH-1"];
    std::fs::write(&passwords, users.map(|user| format!("{user}:{user}\n")).concat()).unwrap();
    output_of(Command::new("mosquitto_passwd").arg("-U").arg(&passwords));
    let access = format!(
        "allow_anonymous false\npassword_file {}\nacl_file {}",
        passwords.display(),
        acl.display()
    );
    site.mosquitto = Server::start("mosquitto", &site.path(""), &[SHIPPED_MOSQUITTO, &access]);
    site.set("MQTT__URL", format!("mqtt://culvert:culvert@127.0.0.1:{}", site.mosquitto.port));
    site
}

/// From now on the test publishes to a broker of the site's. Returns the central one.
fn move_to_the_site(site: &mut Site, settings: &[&str]) -> Server {
    let local = Server::start("mosquitto", &site.path(""), settings);
    std::mem::replace(&mut site.mosquitto, local)
}

#[test]
fn four_hours_wait_at_an_edge_that_is_killed_meanwhile() {
    let mut site = central("mqtt.edges = true");
    let culvert = site.run("all");
    let backhaul = Proxy::to(site.mosquitto.port);
    let _central = move_to_the_site(&mut site, &[SHIPPED_MOSQUITTO]);
    site.set("MQTT__URL", site.broker().url);
    site.set("EDGE__ID", "north");
    site.set(
        "EDGE__UPSTREAM__URL",
        format!("mqtt://edge-north:edge-north@127.0.0.1:{}", backhaul.port),
    );
    let checks = output_of(site.culvert().env_remove("CULVERT_DATABASE__URL").arg("check"));
    assert!(checks.contains("ok    upstream") && !checks.contains("kafka"), "{checks}");
    assert!(site.command("check").contains("ok    database"), "central services share the file");
    let edge = site.run("edge");
    let spooled = |edge: &Process| edge.metric("culvert_spool_messages") as usize;

    backhaul.cut();
    let publishing = Backfill::publish_slowly(&site, Backfill::MINUTES);
    eventually("part of it on disk", || spooled(&edge) > 20_000);
    drop(edge);
    let edge = site.start("edge");
    publishing.join().unwrap();
    eventually("the backfill on disk", || spooled(&edge) >= Backfill::READINGS);
    let mended_at = site.sql("SELECT now()");

    backhaul.mend();
    site.await_at_least(10_000);
    backhaul.cut();
    backhaul.mend();
    Backfill::expect_whole(&site);
    eventually("receipts for all", || spooled(&edge) == 0);
    assert_eq!(
        site.sql(&format!("SELECT max(received_at) < '{mended_at}' FROM culvert.observations")),
        "t"
    );

    // The central broker acknowledges, but only ingress's receipt counts.
    culvert.signal(Signal::SIGSTOP);
    site.report("clockless", [r#"{"water_mm":7}"#]);
    eventually("it to be kept", || spooled(&edge) == 1);
    let resumed_at = site.sql("SELECT now()");
    culvert.signal(Signal::SIGCONT);
    site.expect(
        &format!(
            "SELECT observed_at < '{resumed_at}' FROM culvert.latest WHERE sensor_id = 'clockless'"
        ),
        "t",
    );
    eventually("its receipt", || spooled(&edge) == 0);
}

#[test]
fn the_shipped_bridge_waits_out_an_outage_and_the_acl_lets_nobody_speak_for_another() {
    let mut site = central("");
    let _culvert = site.run("all");
    for cover in ["MH-2", "MH-1"] {
        let topic = format!(
            "mqtt://MH-1:MH-1@127.0.0.1:{}/city/manholes/south/{cover}/telemetry",
            site.mosquitto.port
        );
        output_of(Command::new("mosquitto_pub").args([
            "-q",
            "1",
            "-m",
            r#"{"a":1}"#,
            "-L",
            &topic,
        ]));
    }
    site.expect("SELECT sensor_id FROM culvert.observations", "MH-1");

    let backhaul = Proxy::to(site.mosquitto.port);
    let bridge = include_str!("../compose/mosquitto/site-bridge.conf")
        .replace("central.example.org:1883", &format!("127.0.0.1:{}", backhaul.port));
    let settings = [&bridge, "remote_username site-north\nremote_password site-north"];
    let _central = move_to_the_site(&mut site, &settings);
    site.publish(Backfill::messages(0..1));
    site.expect_readings(1 + 380);
    backhaul.cut();
    site.publish(Backfill::messages(1..10));
    site.publish([("city/manholes/south/MH-3/telemetry", "1")]);
    site.publish(Backfill::messages(10..11));
    backhaul.mend();
    site.expect_readings(1 + 11 * 380);
}

#[test]
fn an_edge_shows_in_status_gives_up_old_filters_and_keeps_what_has_no_route() {
    let mut site = central("mqtt.edges = true");
    let _culvert = site.run("all");
    let upstream = move_to_the_site(&mut site, &[SHIPPED_MOSQUITTO]);
    site.set("MQTT__URL", site.broker().url);
    site.set("EDGE__ID", "north");
    site.set(
        "EDGE__UPSTREAM__URL",
        format!("mqtt://edge-north:edge-north@127.0.0.1:{}", upstream.port),
    );
    site.configure(r#"routes = [{ filter = "old/+" }]"#);
    site.run("edge").terminate();
    site.configure("routes = [{ filter = 'new/+', replica = 1 }]\ningress.replicas = 2");
    let _edge = site.run("edge");
    site.publish([("old/1", "1"), ("new/1", "1")]);
    site.expect("SELECT code, mqtt_topic FROM culvert.rejects", "no_route|new/1");

    site.mosquitto.restart();
    eventually("its lost session to show", || {
        let status: serde_json::Value =
            serde_json::from_str(&site.command("status --json")).unwrap();
        status["ingress"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["client_id"] == "edge:north" && it["sessions_lost"] == 1)
    });
}
