use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::eventually;

/// The binary, with none of the settings of whoever runs the tests.
pub(crate) fn culvert() -> Command {
    culvert_under(&[])
}

pub(super) fn culvert_under(wrapper: &[&str]) -> Command {
    let words = [wrapper, &[env!("CARGO_BIN_EXE_culvert")]].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CULVERT_")) {
        command.env_remove(name);
    }
    command.current_dir("/");
    command
}

/// A child that is killed when dropped, and shows its log if the test is failing.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
    pub(crate) port: u16,
    /// Sent when it is dropped.
    pub(super) last_signal: Signal,
}

impl Process {
    pub(super) fn spawn(command: &mut Command, log: PathBuf, port: u16) -> Process {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        let command = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        Process { child: command.spawn().unwrap(), log, port, last_signal: Signal::SIGKILL }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn exit(&mut self) -> ExitStatus {
        eventually("a process to exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub(crate) fn terminate(mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.exit().success());
        assert!(!self.log().contains("undrained"));
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The whole HTTP response, or nothing if the process is not listening.
    pub(crate) fn get(&self, path: &str) -> String {
        let mut response = String::new();
        _ = TcpStream::connect(("127.0.0.1", self.port)).and_then(|mut stream| {
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            stream.read_to_string(&mut response)
        });
        response
    }

    #[track_caller]
    pub(crate) fn ready(mut self) -> Process {
        eventually("a service to be ready", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the service exited");
            self.get("/readyz").contains("200 OK")
        });
        self
    }

    #[track_caller]
    pub(crate) fn waits_for(&self, what: &str) {
        eventually(&format!("/readyz to name {what}"), || {
            let response = self.get("/readyz");
            response.contains("503") && response.contains(what)
        });
    }

    /// The sum of the samples whose name and labels begin with `prefix`.
    pub(crate) fn metric(&self, prefix: &str) -> f64 {
        (self.get("/metrics").lines().filter(|line| line.starts_with(prefix)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(self.last_signal);
            _ = self.child.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(30).collect();
            eprintln!("--- {}", self.log.display());
            tail.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
