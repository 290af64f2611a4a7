use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;

use super::{Process, eventually, free_port, stack};

/// A real server of a test's own, which it can stop and start again on the same port and files.
pub(crate) struct Server {
    kind: &'static str,
    directory: PathBuf,
    options: Vec<String>,
    pub(crate) port: u16,
    pub(crate) process: Option<Process>,
}

impl Server {
    pub(crate) fn start(kind: &'static str, parent: &Path, options: &[&str]) -> Server {
        let port = free_port();
        let options = options.iter().map(|option| option.to_string()).collect();
        let mut server = Server {
            kind,
            directory: parent.join(format!("{kind}-{port}")),
            options,
            port,
            process: None,
        };
        server.restart();
        server
    }

    pub(crate) fn restart(&mut self) {
        self.stop();
        let mut serve = Command::new(format!("{}/serve", stack("SCRIPTS")));
        serve.arg(self.kind).arg(&self.directory).arg(self.port.to_string()).args(&self.options);
        let mut process =
            Process::spawn(&mut serve, self.directory.with_extension("log"), self.port);
        if self.kind == "postgres" {
            // A crash, as far as its data goes, but one that leaves no children behind.
            process.last_signal = Signal::SIGQUIT;
        }
        eventually(self.kind, || match self.kind {
            "postgres" => (Command::new("pg_isready").args([
                "-qh",
                "127.0.0.1",
                "-p",
                &self.port.to_string(),
            ]))
            .status()
            .unwrap()
            .success(),
            _ => TcpStream::connect(("127.0.0.1", self.port)).is_ok(),
        });
        self.process = Some(process);
    }

    /// Without warning.
    pub(crate) fn stop(&mut self) {
        self.process = None;
    }
}

/// Stands between a service and a server, so that a test can cut the line.
pub(crate) struct Proxy {
    pub(crate) port: u16,
    /// `None` while the line is cut.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Proxy {
    pub(crate) fn to(upstream: u16) -> Proxy {
        let proxy = Proxy { port: free_port(), open: Arc::new(Mutex::new(Some(Vec::new()))) };
        let (listener, open) =
            (TcpListener::bind(("127.0.0.1", proxy.port)).unwrap(), proxy.open.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(open) = &mut *open.lock().unwrap() else { continue };
                let Ok(server) = TcpStream::connect(("127.0.0.1", upstream)) else { continue };
                splice(&client, &server);
                open.extend([client, server]);
            }
        });
        proxy
    }

    pub(crate) fn cut(&self) {
        for stream in self.open.lock().unwrap().take().into_iter().flatten() {
            _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub(crate) fn mend(&self) {
        self.open.lock().unwrap().get_or_insert_default();
    }
}

/// Copies bytes both ways, until either side closes.
pub(crate) fn splice(client: &TcpStream, server: &TcpStream) {
    for (from, to) in [(client, server), (server, client)] {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        to.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
        });
    }
}
